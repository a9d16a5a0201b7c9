"""Recover a photograph from half its measurements."""

import argparse
import math
import timeit
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from alista_fast import photographs
from alista_fast._ops.arrays import as_tensor
from alista_fast._ops.checks import expect_finite
from alista_fast._ops.native import backend_name, cuda_obstacle
from alista_fast.atomic import expect_writable, replacing
from alista_fast.cli.arrays.writing import expect_new
from alista_fast.models.base import Decoder
from alista_fast.training.fit import fit

_GAP = 8  # pixels between the two pictures


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("image", nargs="?", type=Path, help="default: one from scikit-image")
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("demo.png"), help="a PNG (default: demo.png)"
    )
    parser.add_argument("--steps", type=int, help="optimiser steps for the fit")


def run(arguments: argparse.Namespace) -> None:
    source, output = arguments.image, arguments.output
    if output.suffix.lower() != ".png":
        raise ValueError(f"the output is {output}, but its name must end in .png")
    expect_writable(output)
    expect_new(output, source)
    image = _read(source) if source else photographs.bundled_photograph(photographs.TEST_PHOTOGRAPH)

    device = torch.device("cuda" if torch.cuda.is_available() and not cuda_obstacle() else "cpu")
    sensing, basis = photographs.sensing_matrix().to(device), photographs.dct_basis().to(device)
    measurements = photographs.to_blocks(image).to(device) @ sensing.T
    print(
        f"Measured {len(measurements)} blocks of {sensing.shape[1]} pixels with "
        f"{sensing.shape[0]} numbers each. Fitting a decoder on other photographs.",
        flush=True,
    )
    codes = photographs.training_codes()
    decoder = fit(sensing @ basis, codes=codes, snr_db=math.inf, steps=arguments.steps)

    decoder.engine = "fused"
    with torch.no_grad():
        recovered = photographs.from_blocks((decoder(measurements) @ basis.T).cpu(), image.shape)
    ours = _seconds(decoder, measurements)
    decoder.engine = "reference"
    plain = _seconds(decoder, measurements)

    gap = image.new_ones(*image.shape[:2], _GAP)
    _write(output, torch.cat((image, gap, recovered), dim=2))
    print(f"PSNR     {photographs.psnr(recovered, image):.1f} dB")
    print(f"backend  {backend_name(device)}, fused kernels")
    print(f"time     {ours * 1e3:.1f} ms; plain torch {plain * 1e3:.1f} ms ({plain / ours:.1f}x)")
    print(f"picture  {output}: the original on the left, the recovery on the right")


@torch.no_grad()
def _seconds(decoder: Decoder, measurements: Tensor) -> float:
    def decode() -> None:
        decoder(measurements)[0, 0].item()  # Reading a value waits for a GPU.

    return min(timeit.repeat(decode, number=1, repeat=3))


def _read(path: Path) -> Tensor:
    """The colours, (C, H, W), in 0..1."""
    # The image libraries would slow the start of every other command.
    from alista_fast.cli.pictures import read_picture

    picture = read_picture(path)
    colours = picture.pixels[..., : picture.colours]
    image = as_tensor("the image", colours).permute(2, 0, 1).float()
    expect_finite(str(path), image)
    if colours.dtype.kind == "u":
        return image / np.iinfo(colours.dtype).max
    # Other types have no agreed black and white, so their own extremes stand in if need be.
    low, high = min(0.0, float(image.min())), max(1.0, float(image.max()))
    return (image - low) / (high - low)


def _write(path: Path, image: Tensor) -> None:
    from alista_fast.cli.pictures import Picture, write_picture

    with replacing(path) as file:
        write_picture(Picture((image * 255).round().byte().permute(1, 2, 0).numpy()), ".png", file)
