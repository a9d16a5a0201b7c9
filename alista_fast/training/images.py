"""Trains a convolutional model to denoise crops of clean images."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from alista_fast._ops.arrays import as_tensor
from alista_fast._ops.checks import expect_finite
from alista_fast._ops.precision import working_dtype
from alista_fast._ops.specification import rms
from alista_fast.models.conv import ConvALISTA
from alista_fast.training import ranks
from alista_fast.training.loop import Group, optimise

IMAGE_STEPS = 1500
_BATCH = 4
_CROP_PIXELS = 4096
_SCALAR_RATE = 0.04
_FILTER_RATE = 0.08  # of a tap's typical size
_CODING_WEIGHT = 0.01
_CODING_PIXELS = 400


class Crops:
    """Draws noisy crops of the images. Every pixel is about as likely as any other."""

    def __init__(self, model: ConvALISTA, images: Any, noise_std: Any, seed: int) -> None:
        if images is None or noise_std is None:
            raise ValueError("a ConvALISTA is fitted on clean `images` at a given `noise_std`")
        self.like = model.log_gamma.new_empty((), dtype=working_dtype(model.log_gamma.dtype))
        self.images = _as_images(images, model.filters)
        self.noise_range = _noise_range(noise_std, self.images)
        self.sizes = torch.tensor([float(image.numel()) for image in self.images], device="cpu")
        # Processes that share a fit each draw crops of their own.
        rank = int(ranks.own_part(torch.arange(ranks.count(), device="cpu")[None]))
        self.generator = torch.Generator().manual_seed(seed + rank)

    def draw(self, count: int, pixels: int, quieter: float = 1) -> Iterator[tuple[Tensor, ...]]:
        """Batches of (clean, noisy, noise level), one for each shape among `count` crops.

        The range of noise levels reaches lower by the factor `quieter`.
        """
        by_shape = defaultdict(list)
        for i in torch.multinomial(self.sizes, count, True, generator=self.generator).tolist():
            crop = self._crop(self.images[i], pixels)
            by_shape[crop.shape].append(crop.to(self.like))
        low, high = self.noise_range[0] / quieter, self.noise_range[1]
        for crops in by_shape.values():
            clean = torch.stack(crops)
            shares = torch.rand(len(clean), generator=self.generator, device="cpu")
            level = (low * (high / low) ** shares).to(clean)
            noise = torch.randn(clean.shape, generator=self.generator, device="cpu").to(clean)
            yield clean, clean + level.view(-1, *[1] * (clean.ndim - 1)) * noise, level

    def _crop(self, image: Tensor, pixels: int) -> Tensor:
        side = pixels if image.ndim == 2 else math.isqrt(pixels)
        for axis in range(1, image.ndim):
            size = min(side, image.shape[axis])
            start = torch.randint(
                image.shape[axis] - size + 1, (), generator=self.generator, device="cpu"
            )
            image = image.narrow(axis, int(start), size)
        return image


def train_on_images(model: ConvALISTA, crops: Crops, steps: int, bar: tqdm) -> None:
    """Trains the model from its starting values."""

    def loss() -> Tensor:
        errors = [
            _error_db(model.denoise(noisy, level), clean, level)
            for clean, noisy, level in crops.draw(_BATCH, _CROP_PIXELS)
        ]
        # Denoising alone would favour steps that diverge on images with a mean or little noise.
        ((clean, noisy, level),) = crops.draw(1, _CODING_PIXELS, quieter=8)
        coding = _error_db(model.reconstruct(model(noisy, level)), clean, level)
        return torch.cat(errors).mean() + _CODING_WEIGHT * coding.sum()

    _start(model)
    shares = [
        level / rms(noisy.flatten(1))[:, 0] for _, noisy, level in crops.draw(64, _CROP_PIXELS)
    ]
    model.relative_noise.copy_(ranks.mean(torch.cat(shares).median()))
    optimise(loss, _groups(model), steps, bar)


@torch.no_grad()
def _start(model: ConvALISTA) -> None:
    """Starts learned layers as a cascade, which denoises better than seeking the sparsest maps.

    Each layer after the first keeps little of the maps, and analyses afresh a blend of the image
    and the last estimate.
    """
    model.reset_parameters()
    if model.log_slope is None or model.log_carry is None or model.feedback is None:
        return
    carry = max(0.25, 1e-8 ** (1 / model.layers))
    model.log_carry.fill_(math.log(carry))
    model.feedback.fill_(2 * (carry - 0.6))
    model.log_slope.zero_()
    model.log_theta.copy_(model.log_theta[-1].clone())
    model.log_gamma[1:] -= math.log(2)
    model.log_theta[1:] -= math.log(2)


def _groups(model: ConvALISTA) -> list[Group]:
    scalars = (model.log_gamma, model.log_theta, model.log_slope, model.log_carry, model.feedback)
    rate = _SCALAR_RATE / 2 if model.learn_filters else _SCALAR_RATE
    groups = [Group([p for p in scalars if p is not None], rate)]
    if model.filter_offsets is not None and model.weight_offsets is not None:
        norms = model.filters.detach().flatten(1).norm(dim=1)
        rate = _FILTER_RATE / math.sqrt(model.filters[0].numel())
        groups.append(Group([model.filter_offsets, model.weight_offsets], rate))
        groups.append(
            Group([model.filters], rate * float(norms.where(norms > 0, norms.max()).min()))
        )
    return groups


def _error_db(estimate: Tensor, clean: Tensor, level: Tensor) -> Tensor:
    """Each crop's error, relative to its noise. The floor keeps flat crops from taking over."""
    errors = (estimate - clean).flatten(1) / level[:, None]
    return 10 * (errors.square().mean(1) + 0.01).log10()


def _as_images(images: Any, filters: Tensor) -> list[Tensor]:
    """One image, a batch or a list, as tensors of shape (C, H, W) or (C, W)."""
    channels, rank = filters.shape[1], filters.ndim - 1
    if hasattr(images, "shape"):
        images = as_tensor("images", images)
        is_single = images.ndim <= (rank - 1 if channels == 1 else rank)
        has_channels_last = images.ndim == rank == 3 and images.shape[-1] <= 4
        images = [images] if is_single or has_channels_last else images
    found = []
    for i, given in enumerate(images):
        image = as_tensor(f"image {i}", given).detach()
        shape = tuple(image.shape)
        image = image[None] if image.ndim == rank - 1 else image
        if image.ndim != rank or len(image) != channels or 0 in shape:
            raise ValueError(
                f"image {i} has shape {shape}, but the filters have {tuple(filters.shape)}, "
                f"so it must have ({channels}, {'H, W' if rank == 3 else 'W'})"
            )
        if image.is_complex():
            raise TypeError(f"image {i} has dtype {image.dtype}, but must be real")
        expect_finite(f"image {i}", image)
        found.append(image)
    if not found:
        raise ValueError("images is empty")
    return found


def _noise_range(noise_std: Any, images: list[Tensor]) -> tuple[float, float]:
    levels = as_tensor("noise_std", noise_std).flatten().tolist()
    if len(levels) not in (1, 2) or not 0 < levels[0] <= levels[-1] < math.inf:
        raise ValueError(f"noise_std is {noise_std!r}, but must be above 0, or a pair (low, high)")
    spread = max(float(x.max() - x.min()) for x in map(Tensor.double, images))
    below_rounding = levels[-1] < 0.5 and not any(x.is_floating_point() for x in images)
    if levels[0] > 2 * spread or (below_rounding and spread > 1):
        raise ValueError(
            f"noise_std is {noise_std!r}, but the images' values span {spread:g}. "
            "It must be in the images' units"
        )
    return levels[0], levels[-1]
