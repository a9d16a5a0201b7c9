"""Filter banks: a built-in one, and the step size that a bank allows."""

import math

import torch
from torch import Tensor


def dct_filters(size: int | tuple[int, ...] = 8, channels: int = 1) -> Tensor:
    """The orthonormal DCT basis as filters, which need no training to denoise.

    Args:
        size: The side of square filters, or (h, w), or (w,) for signals in one dimension.
        channels: The images' channels. The transform runs across them too.

    Returns:
        Filters, (channels h w, channels, h, w) or (channels w, channels, w).
    """
    shape = (channels, *((size, size) if isinstance(size, int) else size))
    if len(shape) not in (2, 3) or not all(isinstance(n, int) and n > 0 for n in shape):
        raise ValueError(
            f"size is {size!r} and channels is {channels!r}, but they must be whole numbers of "
            "at least 1, with one or two sides"
        )
    basis = torch.ones(1, 1, dtype=torch.float64)
    for n in shape:
        basis = torch.kron(basis, dct_matrix(n))
    return basis.reshape(-1, *shape).to(torch.get_default_dtype())


def dct_matrix(n: int) -> Tensor:
    """The orthonormal DCT-II in float64, with one wave in each row."""
    index = torch.arange(n, dtype=torch.float64)
    waves = torch.cos(math.pi / n * index[:, None] * (index + 0.5))
    return waves / waves.norm(dim=1, keepdim=True)


def largest_gain(filters: Tensor, weights: Tensor) -> Tensor:
    """The most that analysis and then synthesis amplify any frequency. Both are (M, C, h, w)."""
    grid = [4 * side - 3 for side in filters.shape[2:]]
    D, W = (torch.fft.rfft2(bank.double(), grid) for bank in (filters, weights))
    return torch.linalg.svdvals(torch.einsum("mauv,mbuv->uvab", D, W.conj())).max()
