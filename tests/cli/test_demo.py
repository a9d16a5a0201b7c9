import re

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.fft import dctn
from skimage import data, metrics

from alista_fast import photographs
from alista_fast.cli import main


def test_a_photograph_is_recovered_and_shown(tmp_path, capsys):
    original = data.astronaut()[60:161, 150:280]
    Image.fromarray(original).save(tmp_path / "in.png")
    output = tmp_path / "out.png"
    assert main(["demo", str(tmp_path / "in.png"), "-o", str(output), "--steps", "40"]) == 0

    picture, printed = np.asarray(Image.open(output)), capsys.readouterr().out
    np.testing.assert_array_equal(picture[:, :130], original)
    psnr = metrics.peak_signal_noise_ratio(original, picture[:, -130:])
    assert psnr > 26
    assert float(re.search(r"PSNR +([\d.]+)", printed)[1]) == pytest.approx(psnr, abs=0.15)
    assert "fused kernels" in printed


def test_the_input_is_not_overwritten(tmp_path, capsys):
    path = tmp_path / "demo.png"
    Image.fromarray(data.coins()).save(path)
    assert main(["demo", str(path), "-o", str(path)]) == 1
    assert "overwrite" in capsys.readouterr().err
    np.testing.assert_array_equal(Image.open(path), data.coins())


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 32, 16), (1, 17, 50)])
def test_blocks_make_up_the_image(shape):
    image = torch.rand(shape, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(photographs.from_blocks(photographs.to_blocks(image), shape), image)


def test_the_basis_is_the_dct():
    block = np.random.default_rng(0).random((16, 16), dtype=np.float32)
    codes = block.ravel() @ photographs.dct_basis().numpy()
    np.testing.assert_allclose(codes, dctn(block, norm="ortho").ravel(), atol=1e-5)
