"""Fitting, solving, files and the command line on a GPU, against the same model on the CPU."""

import copy
import math

import numpy as np
import pytest
import torch
from skimage import data
from torch.testing import assert_close

import alista_fast as af
from alista_fast.cli import main
from bench.problems import gaussian_dictionary, measure, nmse_db, sparse_codes
from tests.ops.cases import as_operator

pytestmark = [pytest.mark.backends("cuda"), pytest.mark.filterwarnings("ignore::UserWarning")]

D, X = gaussian_dictionary(60, 120), sparse_codes(300, 120, 0.05)
STEPS = 30
FAMILIES = {
    "alista": af.ALISTA,
    "adaptive": af.AdaptiveALISTA,
    "operator": lambda D: af.AdaptiveALISTA(as_operator(D)),
    "lista": af.LISTA,
    "lista-cp": af.LISTACP,
    "lista-cpss": af.LISTACPSS,
    "tilista": af.TiLISTA,
    "robust": af.RobustALISTA,
}


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_fits_repeatably_and_recovers_codes(backend, family):
    def fitted():
        model = FAMILIES[family](D.to(backend.device))
        return af.fit(model, sparsity=0.05, snr_db=math.inf, steps=STEPS)

    state = torch.cuda.get_rng_state() if backend.name == "cuda" else None
    b = measure(X, D).to(backend.device)
    found = fitted()(b)
    assert nmse_db(found.cpu(), X) < -15
    assert torch.equal(fitted()(b), found)
    assert state is None or torch.equal(torch.cuda.get_rng_state(), state)


@pytest.mark.parametrize("given", ["nothing", "codes", "pairs", "signals"])
def test_examples_may_stay_on_the_host_and_the_file_opens_there(backend, tmp_path, given):
    b = measure(X, D, 30)
    examples = {"codes": X.numpy()} if given in ("codes", "pairs") else {}
    examples |= {"signals": b} if given in ("signals", "pairs") else {}
    model = af.fit(D.to(backend.device), **examples, steps=STEPS)
    x, info = model.solve(b.to(backend.device))
    assert nmse_db(x.cpu(), X) < -25
    assert info.converged.float().mean() > 0.9
    model.save(tmp_path / "decoder.safetensors")
    loaded = af.load(tmp_path / "decoder.safetensors")
    assert nmse_db(loaded(b), torch.from_numpy(model(b.numpy()))) < -70


def test_a_denoiser_fits_and_denoises_as_on_the_cpu(backend):
    clean = torch.from_numpy(data.camera()[::4, ::4] / 255).float()[None, None]
    noisy = clean + 0.08 * torch.randn(clean.shape, generator=torch.Generator().manual_seed(0))
    model = af.ConvALISTA(af.dct_filters(), learn_filters=True).to(backend.device)
    af.fit(model, images=[data.coins() / 255], noise_std=0.08, steps=10)
    found = model.denoise(noisy.to(backend.device)).cpu()
    assert nmse_db(found, clean) < nmse_db(noisy, clean) - 4
    assert_close(found, copy.deepcopy(model).cpu().denoise(noisy), rtol=0, atol=1e-4)


def test_the_command_line_fits_and_decodes(backend, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("D.npy", D.numpy())
    np.save("b.npy", measure(X, D).numpy())
    where = ["--device", backend.device.type]
    main(["fit", "D.npy", "-o", "decoder.safetensors", "--steps", str(STEPS), *where])
    main(["decode", "decoder.safetensors", "b.npy", "-o", "x.npy", *where])
    assert nmse_db(torch.from_numpy(np.load("x.npy")), X) < -50
