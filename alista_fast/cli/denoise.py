"""Removes noise from a grey or colour image."""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import alista_fast as af
from alista_fast._ops.arrays import as_tensor
from alista_fast._ops.checks import expect_finite
from alista_fast.atomic import replacing
from alista_fast.cli.arrays.writing import expect_new
from alista_fast.cli.options import add_device
from alista_fast.models.conv_denoising import estimate_noise
from alista_fast.models.conv_filters import dct_matrix


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("image", type=Path, help="a PNG, TIFF, JPEG or other image, of 8 or 16 bits")
    add("-o", "--output", type=Path, help="by default IMAGE-denoised, as a PNG or TIFF beside it")
    add(
        "--noise-std",
        type=float,
        metavar="LEVEL",
        help="the noise's standard deviation in pixel values, such as 20 of 255; else estimated",
    )
    add("--model", type=Path, help="a saved ConvALISTA, in place of the built-in DCT filters")
    add_device(parser)


def run(arguments: argparse.Namespace) -> None:
    # The image libraries would slow the start of every other command.
    from alista_fast.cli import pictures

    source, output = arguments.image, arguments.output
    picture = pictures.read_picture(source)
    if output is None:
        is_tiff = source.suffix.lower() in pictures.TIFF_SUFFIXES
        suffix = (
            source.suffix if is_tiff else ".png" if picture.pixels.dtype.kind == "u" else ".tif"
        )
        output = source.with_name(f"{source.stem}-denoised{suffix}")
        if output.exists():
            raise FileExistsError(f"{output} exists already. To replace it, name it with -o")
    expect_new(output, source, arguments.model)
    pictures.expect_fits(picture, output)

    pixels = picture.pixels.copy()
    colours = pixels[..., : picture.colours]
    is_grey = (colours == colours[..., :1]).all()
    model = _model(arguments, picture.colours)
    if is_grey and model.filters.shape[1] == 1:
        colours = colours[..., :1]  # Its three copies share one noise.
    planes = as_tensor("the image", colours).permute(2, 0, 1).to(model.filters)
    expect_finite(str(source), planes)
    result, levels = _denoise(model, planes, arguments.noise_std)
    if pixels.dtype.kind != "f":
        limits = np.iinfo(pixels.dtype)
        result = result.double().round_().clamp_(limits.min, limits.max)
    pixels[..., : picture.colours] = result.permute(1, 2, 0).numpy(force=True)
    with replacing(output) as file:
        pictures.write_picture(picture._replace(pixels=pixels), output.suffix, file)
    origin = "estimated" if arguments.noise_std is None else "given"
    print(f"Wrote {output}: removed noise of level {levels.square().mean().sqrt():.3g} ({origin})")


def _model(arguments: argparse.Namespace, colours: int) -> af.ConvALISTA:
    if arguments.model is None:
        return af.ConvALISTA(af.dct_filters(), layers=1).to(arguments.device)
    model = af.load(arguments.model, arguments.device)
    if not isinstance(model, af.ConvALISTA):
        raise ValueError(f"{arguments.model} holds a {type(model).__name__}, not a ConvALISTA")
    if model.filters.ndim != 4 or model.filters.shape[1] not in (1, colours):
        raise ValueError(
            f"{arguments.model} has filters of shape {tuple(model.filters.shape)}, "
            f"but {arguments.image} needs (M, {colours}, h, w)"
        )
    return model


@torch.no_grad()
def _denoise(
    model: af.ConvALISTA, planes: Tensor, noise_std: float | None
) -> tuple[Tensor, Tensor]:
    """The denoised (C, H, W) planes, and the noise levels."""
    # A grey model sees brightness and two colour differences, which hold little detail. The
    # rotation is orthonormal, so white noise stays white.
    channels = model.filters.shape[1]
    rotation = dct_matrix(len(planes)) if channels == 1 else torch.eye(channels)
    rotation = rotation.to(planes)
    images = torch.tensordot(rotation, planes, 1).unflatten(0, (-1, channels))
    levels = estimate_noise(images).tolist() if noise_std is None else [noise_std] * len(images)
    for image, level in zip(images, levels, strict=True):
        image.copy_(model.denoise(image, level))
    return torch.tensordot(rotation.T, images.flatten(0, 1), 1), torch.tensor(levels)
