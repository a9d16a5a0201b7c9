"""The convolutional kernels of csrc/conv/params.h as a torch operator."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from alista_fast._ops import native
from alista_fast._ops.checks import for_kernel
from alista_fast._ops.registration import define_operator


def _output_shape(images: Tensor, filters: Tensor, reconstruct: bool) -> tuple[int, ...]:
    (batch, _, height, width), (_, maps, _, h, w) = images.shape, filters.shape
    return images.shape if reconstruct else (batch, maps, height + h - 1, width + w - 1)


def _empty_outputs(images: Tensor, filters: Tensor, *rest: Any) -> tuple[Tensor]:
    return (images.new_empty(_output_shape(images, filters, reconstruct=rest[-1])),)


def _forward(*arguments: Any) -> tuple[Tensor]:
    fields = _fields(*arguments)
    (output,) = _empty_outputs(*arguments)
    if len(output):
        native.call("conv_forward", output, (*fields, output))
    return (output,)


def _backward(needed: Sequence[bool], d_output: Tensor, *arguments: Any) -> list[Tensor]:
    fields = _fields(*arguments)
    images, filters, weights, theta, _, reconstruct = arguments
    shape = _output_shape(images, filters, reconstruct)
    given = for_kernel("the gradient", d_output, shape, images.dtype, images.device)
    gradients = [x.new_zeros(x.shape) for x in (images, filters, weights, theta, theta)]
    if len(images):
        native.call("conv_backward", images, (*fields, given, *gradients))
    gradients[-1] = gradients[-1].sum(0)
    return [gradient for gradient, wanted in zip(gradients, needed, strict=True) if wanted]


def _fields(
    images: Tensor,
    filters: Tensor,
    weights: Tensor,
    theta: Tensor,
    slope: Tensor,
    reconstruct: bool,
) -> tuple[Any, ...]:
    (batch, channels, _, _), (_, maps, _, h, w), layers = images.shape, filters.shape, len(weights)
    if images.dtype not in (torch.float32, torch.float64):
        raise TypeError(f"images has dtype {images.dtype}, but must have float32 or float64")
    if 0 in (*images.shape[1:], maps, h, w, layers):
        raise ValueError(f"{layers} layers of {filters.shape} on {images.shape} have an empty axis")
    expected = {
        "images": (images, images.shape),
        "filters": (filters, (layers, maps, channels, h, w)),
        "weights": (weights, (layers, maps, channels, h, w)),
        "theta": (theta, (batch, layers, maps)),
        "slope": (slope, (layers, maps)),
    }
    tensors: dict[str, Any] = {
        name: for_kernel(name, tensor, shape, images.dtype, images.device)
        for name, (tensor, shape) in expected.items()
    }
    # NaN thresholds make the whole result NaN for an image that is not finite.
    finite = images.abs().amax((1, 2, 3)) < math.inf
    tensors["theta"] = torch.where(finite[:, None, None], tensors["theta"], math.nan).contiguous()
    return (*tensors.values(), *images.shape, maps, h, w, layers, int(reconstruct))


_conv = define_operator(
    "conv",
    tensors="Tensor images, Tensor filters, Tensor weights, Tensor theta, Tensor slope",
    options="bool reconstruct",
    batched=("images", "theta"),
    forward=_forward,
    backward=_backward,
    empty_outputs=_empty_outputs,
)


def run_layers(*arguments: Any) -> Tensor:
    """`conv_specification.run_layers` on the kernels."""
    return _conv(*arguments)[0]
