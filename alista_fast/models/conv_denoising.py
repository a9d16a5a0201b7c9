"""What turns convolutional layers into a denoiser: the noise level, the mean, borders and tiles.

Images are (B, C, H, W) here.
"""

import itertools
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

Layers = Callable[[Tensor], Tensor]

# The code maps of one tile. A CPU needs 8 bytes for each non-zero and a GPU 4 for each entry.
TILE_ENTRIES = 40_000_000
_BLOCK_PIXELS = 256  # A local mean over this many keeps little of the noise.
_MOST_REMOVED_POWER = 1.3  # of the noise's. One block's own power varies by 0.09.
_NOISE_SAMPLES = 2**16
_MEDIAN_OF_NORMAL_MAGNITUDES = 0.6745


def denoise(
    images: Tensor, noise_std: Tensor, layers: Layers, bank_shape: Sequence[int], depth: int
) -> Tensor:
    """Removes white noise of level `noise_std`, (B,).

    Args:
        images: The noisy images.
        noise_std: Where it is 0, the image is returned as it is.
        layers: Maps images with noise of level 1 to their reconstructions.
        bank_shape: The filters' (M, C, h, w).
        depth: The number of layers.
    """
    maps, _, h, w = bank_shape
    side = math.isqrt(_BLOCK_PIXELS) if images.shape[2] > 1 else _BLOCK_PIXELS
    block = (max(side, 2 * h), max(side, 2 * w))
    level = noise_std[:, None, None, None]
    detail = images / torch.where(level == 0, 1, level)
    detail = detail - local_mean(detail, block)

    top, left = (min(k // 2, n - 1) for k, n in zip((h, w), images.shape[2:], strict=True))
    detail = functional.pad(detail, (left, left, top, top), mode="reflect")
    halo = (depth * (h - 1), depth * (w - 1))
    removed = in_tiles(lambda tile: tile - layers(tile), detail, halo, TILE_ENTRIES // maps)
    del detail
    removed = removed[..., top : top + images.shape[2], left : left + images.shape[3]]

    # Where more was removed than noise can explain, the rest was image, and Wiener's rule returns
    # it. So filters that cannot represent an image leave it no worse than it came.
    excess = (local_mean(removed.square(), block) / _MOST_REMOVED_POWER).clamp(min=1)
    return torch.addcmul(images, removed / excess, level, value=-1)


def local_mean(images: Tensor, block: Sequence[int]) -> Tensor:
    """The means of blocks, interpolated linearly between their centres."""
    sides = [min(k, n) for k, n in zip(block, images.shape[2:], strict=True)]
    means = functional.avg_pool2d(images, sides, ceil_mode=True)
    # Not by `interpolate`, whose gradient on a GPU is summed in no fixed order.
    for axis in (3, 2):
        side, count = sides[axis - 2], means.shape[axis]
        ends = means.narrow(axis, 0, 1), means.narrow(axis, count - 1, 1)
        before, after = torch.cat((ends[0], means), axis), torch.cat((means, ends[1]), axis)
        share = torch.arange(side, dtype=images.dtype, device=images.device) + (1 - side % 2) / 2
        share = (share / side).view(-1, *[1] * (3 - axis))
        means = before.unsqueeze(axis + 1).lerp(after.unsqueeze(axis + 1), share)
        means = means.flatten(axis, axis + 1).narrow(axis, (side + 1) // 2, images.shape[axis])
    return means


def in_tiles(function: Layers, images: Tensor, halo: Sequence[int], most_pixels: int) -> Tensor:
    """`function(images)`, for a function whose pixels depend on none further away than `halo`."""
    sizes, counts = images.shape[2:], [1, 1]

    def extent(axis: int) -> int:
        return -(-sizes[axis] // counts[axis]) + min(2, counts[axis] - 1) * halo[axis]

    while extent(0) * extent(1) > most_pixels:
        # Tiles that are mostly halo would cost far more time than they save memory.
        axes = [axis for axis in (0, 1) if sizes[axis] // (counts[axis] + 1) > halo[axis]]
        if not axes:
            break
        counts[axes[0] if extent(axes[0]) >= extent(axes[-1]) else axes[-1]] += 1
    if counts == [1, 1]:
        return function(images)

    def cuts(axis: int) -> list[tuple[slice, slice]]:
        """Each tile's place in the image, and the place of its core in the tile."""
        edges = [sizes[axis] * i // counts[axis] for i in range(counts[axis] + 1)]
        found = []
        for start, stop in itertools.pairwise(edges):
            first = max(0, start - halo[axis])
            found.append((slice(first, stop + halo[axis]), slice(start - first, stop - first)))
        return found

    def strip(rows: slice) -> Tensor:
        return torch.cat([function(images[..., rows, at])[..., core] for at, core in cuts(1)], 3)

    return torch.cat([strip(at)[:, :, core] for at, core in cuts(0)], 2)


def estimate_noise(images: Tensor) -> Tensor:
    """The level of each image's white noise, (B,), from the median of its finest detail.

    Third differences along both axes leave little of a picture but its noise. Areas that are
    exactly flat, such as frames and clipped highlights, hold no noise and are left out.
    """
    axes = [axis for axis in (2, 3) if images.shape[axis] > 1]
    if not axes:
        return images.new_zeros(images.shape[0])
    pixels = images.shape[2] * images.shape[3]
    stride = max(1, math.ceil((pixels / _NOISE_SAMPLES) ** (1 / len(axes))))
    detail, gain = images, 1.0
    for axis in axes:
        order = min(3, images.shape[axis] - 1)
        detail = detail.diff(order, axis).unfold(axis, 1, stride)[..., 0]
        gain *= math.sqrt(math.comb(2 * order, order))
    # An edge within a flat area is no noise either, so its neighbours go with the zeros.
    near_flat = functional.max_pool2d((detail == 0).to(detail.dtype), (7, 1), 1, (3, 0))
    near_flat = functional.max_pool2d(near_flat, (1, 7), 1, (0, 3)).flatten(1) > 0
    # A few zeros also arise by chance from rounding, and a drawing has no noisy area at all.
    left_out = near_flat & (near_flat.float().mean(1, keepdim=True) < 0.95)
    sizes = detail.abs().flatten(1).masked_fill(left_out, math.nan)
    return sizes.nanmedian(1).values / (gain * _MEDIAN_OF_NORMAL_MAGNITUDES)
