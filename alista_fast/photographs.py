"""Compressed sensing of photographs: square blocks, their DCT, and Gaussian measurements."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from alista_fast.models.conv_filters import dct_filters

BLOCK = 16

# Photographs that scikit-image ships. The demo's default is not among those for training.
TEST_PHOTOGRAPH = "astronaut"
TRAINING_PHOTOGRAPHS = ("camera", "chelsea", "coffee", "coins", "moon", "rocket", "brick")


def bundled_photograph(name: str) -> Tensor:
    """One of scikit-image's photographs, as (C, H, W) in 0..1."""
    from skimage import data

    pixels = torch.from_numpy(getattr(data, name)()) / 255
    return pixels[None] if pixels.ndim == 2 else pixels.permute(2, 0, 1)


def dct_basis() -> Tensor:
    """The orthonormal two-dimensional DCT, with one flattened block in each column."""
    return dct_filters(BLOCK).flatten(1).T.float().contiguous()


def sensing_matrix() -> Tensor:
    """Half as many Gaussian measurements as a flattened block has pixels, one in each row."""
    rows = BLOCK**2 // 2
    return torch.randn(rows, BLOCK**2, generator=torch.Generator().manual_seed(0)) / rows**0.5


def to_blocks(image: Tensor) -> Tensor:
    """Cuts a (C, H, W) image in 0..1 into rows of BLOCK² values, centred on mid-grey."""
    height, width = image.shape[1:]
    whole = pad(image, (0, -width % BLOCK, 0, -height % BLOCK), mode="replicate")
    return whole.unfold(1, BLOCK, BLOCK).unfold(2, BLOCK, BLOCK).reshape(-1, BLOCK**2) - 0.5


def from_blocks(blocks: Tensor, shape: torch.Size) -> Tensor:
    """The inverse of `to_blocks` for an image of this shape, clipped to 0..1."""
    channels, height, width = shape
    grid = blocks.reshape(channels, -1, math.ceil(width / BLOCK), BLOCK, BLOCK)
    whole = grid.transpose(2, 3).flatten(3).flatten(1, 2)
    return (whole[:, :height, :width] + 0.5).clamp(0, 1)


def training_codes() -> Tensor:
    """The DCT codes of the training photographs' blocks, upright and transposed."""
    images = [bundled_photograph(name) for name in TRAINING_PHOTOGRAPHS]
    blocks = [to_blocks(view) for image in images for view in (image, image.mT)]
    return torch.cat(blocks) @ dct_basis()


def psnr(estimate: Tensor, image: Tensor) -> float:
    """The peak signal-to-noise ratio in dB, for images in 0..1."""
    return float(-10 * (estimate - image).square().mean().log10())
