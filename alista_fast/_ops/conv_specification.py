"""The convolutional layers in plain torch: what the kernels must match."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import conv2d, conv_transpose2d


def run_layers(
    images: Tensor,  # (B, C, H, W)
    filters: Tensor,  # (K, M, C, h, w)
    weights: Tensor,  # (K, M, C, h, w), with the step sizes
    theta: Tensor,  # (B, K, M)
    slope: Tensor,  # (K, M)
    reconstruct: bool,
) -> Tensor:
    """The maps after K layers from zero, or the images that they synthesise."""
    usable = images.isfinite().flatten(1).all(1)
    theta = torch.where(usable[:, None, None], theta, torch.nan)
    x = _shrink(analyse(images, weights[0]), theta[:, 0], slope[0])
    for k in range(1, weights.shape[0]):
        z = x + analyse(images - synthesise(x, filters[k - 1]), weights[k])
        x = _shrink(z, theta[:, k], slope[k])
    return synthesise(x, filters[-1]) if reconstruct else x


def synthesise(maps: Tensor, filters: Tensor) -> Tensor:
    """The sum of the maps' valid cross-correlations with their filters."""
    return _in_full_precision(conv2d, maps, filters.transpose(0, 1))


def analyse(images: Tensor, filters: Tensor) -> Tensor:
    """The adjoint of `synthesise`."""
    return _in_full_precision(conv_transpose2d, images, filters.transpose(0, 1))


def _shrink(z: Tensor, theta: Tensor, slope: Tensor) -> Tensor:
    size = z.abs()
    ramp = slope[..., None, None] * (size - theta[..., None, None]).relu()
    return z.sign() * torch.where(ramp > size, size, ramp)


def _in_full_precision(convolve: Callable[..., Tensor], x: Tensor, kernel: Tensor) -> Tensor:
    # cuDNN rounds float32 to TF32 by default, and the setting is the whole process's.
    if x.is_cuda or (x.is_cpu and torch.is_autocast_enabled("cpu")):
        return convolve(x.double(), kernel.double()).to(x.dtype)
    return convolve(x, kernel)
