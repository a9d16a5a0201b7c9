"""The convolutional ops as public functions. `functional` and `reference` both present these."""

from typing import Literal

import torch
from torch import Tensor

from alista_fast._ops import conv_kernels, conv_specification
from alista_fast._ops.checks import expect, expect_tensor
from alista_fast._ops.choice import needs_reference
from alista_fast._ops.precision import code_dtype, in_precision, working_dtype

ConvEngine = Literal["auto", "reference"]


def conv_alista(
    images: Tensor,
    filters: Tensor,
    weights: Tensor,
    gamma: Tensor,
    theta: Tensor,
    slope: Tensor | None = None,
    *,
    scale: Tensor | None = None,
    reconstruct: bool = False,
    engine: ConvEngine = "auto",
) -> Tensor:
    """Runs K layers of convolutional ALISTA, from maps of zeros.

    Layer k computes z = x + γₖ conv_analysis(images - conv_synthesis(x, filters), weights) and then
    x = sign(z) min(|z|, sₖ max(|z| - θₖ, 0)). With filters of shape (M, C, w), drop H everywhere.

    Args:
        images: (..., C, H, W).
        filters: The dictionary, (M, C, h, w), or one for each layer's output, (K, M, C, h, w).
        weights: The analysis filters, as from `conv_weights`: (M, C, h, w), or (K, M, C, h, w).
        gamma: Step sizes, (K,) or (K, M).
        theta: Thresholds that are not negative, (K,) or (K, M).
        slope: The slopes s of at least 1, (K,) or (K, M). Without them the threshold is soft.
        scale: A factor on each image's thresholds, such as its noise level, (...).
        reconstruct: Return the images that the maps synthesise. This takes less time and memory
            than calling `conv_synthesis` afterwards.
        engine: "auto" for the kernels where the device has them, or "reference".

    Returns:
        Maps, (..., M, H + h - 1, W + w - 1), or images. All NaN for an image that is not finite.
    """
    check_conv_engine(engine)
    expect_tensor("filters", filters)
    bank = filters[-1] if filters.ndim == 5 and filters.shape[0] else filters
    call = _Call("images", images, bank, axis=1)
    maps = bank.shape[0]
    expect_tensor("gamma", gamma)
    if gamma.ndim not in (1, 2) or gamma.shape[0] == 0:
        raise ValueError(f"gamma has shape {tuple(gamma.shape)}, but must have (K,) or (K, M)")
    layers = gamma.shape[0]

    def per_map(name: str, values: Tensor) -> Tensor:
        expect_tensor(name, values)
        values = call.checked(name, values, (layers, maps) if values.ndim > 1 else (layers,))
        return values.reshape(layers, -1).expand(layers, maps)

    def per_layer(name: str, banks: Tensor) -> Tensor:
        expect_tensor(name, banks)
        banks = call.checked(name, banks, (layers, *bank.shape) if banks.ndim == 5 else bank.shape)
        return banks.reshape(-1, *call.filters.shape).expand(layers, *call.filters.shape)

    filters = per_layer("filters", filters)
    weights = per_map("gamma", gamma)[..., None, None, None] * per_layer("weights", weights)
    theta = per_map("theta", theta).expand(call.input.shape[0], layers, maps)
    if scale is not None:
        theta = theta * call.checked("scale", scale, call.batch_shape).reshape(-1, 1, 1)
    slope = weights.new_ones(layers, maps) if slope is None else per_map("slope", slope)
    module = conv_specification if needs_reference(images, engine) else conv_kernels
    return call.result(module.run_layers(call.input, filters, weights, theta, slope, reconstruct))


def conv_synthesis(maps: Tensor, filters: Tensor) -> Tensor:
    """Images from maps: the sum of the maps' valid cross-correlations with their filters.

    Args:
        maps: (..., M, H + h - 1, W + w - 1).
        filters: (M, C, h, w), or (M, C, w) for maps with one axis fewer.

    Returns:
        Images, (..., C, H, W).
    """
    call = _Call("maps", maps, filters, axis=0)
    if any(n < k for n, k in zip(call.input.shape[2:], call.filters.shape[2:], strict=True)):
        raise ValueError(
            f"maps has shape {tuple(maps.shape)}, but a map cannot be smaller than the filters, "
            f"which have {tuple(filters.shape)}"
        )
    return call.result(conv_specification.synthesise(call.input, call.filters))


def conv_analysis(images: Tensor, filters: Tensor) -> Tensor:
    """The exact adjoint of `conv_synthesis`, from images to maps."""
    call = _Call("images", images, filters, axis=1)
    return call.result(conv_specification.analyse(call.input, call.filters))


def expect_filters(filters: Tensor) -> None:
    """Raises unless `filters` is a bank of real filters in one or two dimensions."""
    expect_tensor("filters", filters)
    if filters.ndim not in (3, 4) or 0 in filters.shape:
        raise ValueError(
            f"filters has shape {tuple(filters.shape)}, but must have (M, C, h, w) or (M, C, w)"
        )
    if filters.is_complex():
        raise TypeError(f"filters has dtype {filters.dtype}, but must be real")


def expect_items(name: str, x: Tensor, filters: Tensor, axis: int) -> None:
    """Raises unless `x` holds maps (axis 0 of the filters) or images (axis 1) that suit them."""
    rank = filters.ndim - 1
    if x.ndim < rank or x.shape[-rank] != filters.shape[axis] or 0 in x.shape[-rank:]:
        raise ValueError(
            f"{name} has shape {tuple(x.shape)}, but filters has {tuple(filters.shape)}, so {name} "
            f"must have (..., {filters.shape[axis]}, {'H, W' if rank == 3 else 'W'}) "
            "with positive sides"
        )


def check_conv_engine(engine: str) -> None:
    """Raises unless `engine` names one."""
    if engine not in ("auto", "reference"):
        raise ValueError(f"engine is {engine!r}, but must be 'auto' or 'reference'")


class _Call:
    """The filters and the main argument of one call, each with four axes and in one precision."""

    def __init__(self, name: str, x: Tensor, filters: Tensor, axis: int) -> None:
        expect_tensor(name, x)
        expect_filters(filters)
        expect_items(name, x, filters, axis)
        self.rank = filters.ndim - 1
        item = x.shape[-self.rank :]
        self.dtype, self.device = working_dtype(filters.dtype), filters.device
        self.result_dtype = code_dtype(x.dtype, self.dtype)
        self.batch_shape = x.shape[: -self.rank]
        self.input = self._in_two_dimensions(self.checked(name, x, x.shape).reshape(-1, *item))
        self.filters = self._in_two_dimensions(self.checked("filters", filters, filters.shape))

    def checked(self, name: str, tensor: Tensor, shape: tuple[int, ...] | torch.Size) -> Tensor:
        expect_tensor(name, tensor)
        tensor = in_precision(tensor, self.dtype)
        expect(name, tensor, shape, self.dtype, self.device)
        return tensor

    def result(self, x: Tensor) -> Tensor:
        x = x if self.rank == 3 else x.squeeze(2)
        return x.reshape(*self.batch_shape, *x.shape[1:]).to(self.result_dtype)

    def _in_two_dimensions(self, x: Tensor) -> Tensor:
        return x if self.rank == 3 else x.unsqueeze(2)
