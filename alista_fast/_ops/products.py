"""Library matrix products that keep their precision under TF32 settings and autocast."""

from collections.abc import Sequence

import torch
from torch import Tensor

from alista_fast._ops.native import has_kernels
from alista_fast._ops.precision import without_autocast
from alista_fast._ops.registration import define_operator, is_exporting_to_onnx, is_traced


def widened(tensor: Tensor) -> Tensor:
    """The tensor in float64 or complex128."""
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


def exact_matmul(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b` for code that is never traced, as inside an operator. Elsewhere, use `matmul`."""
    if _keeps_precision(a):
        with without_autocast(a):
            return a @ b
    # The setting is the whole process's, so it is left alone. It does not touch doubles.
    return (widened(a) @ widened(b)).to(a.dtype)


def exact_minus_product(a: Tensor, b: Tensor, start: Tensor | None) -> Tensor:
    """`start - exact_matmul(a, b)` for matrices, in one pass where that is exact. None is zero."""
    if start is not None and _keeps_precision(a):
        with without_autocast(a):
            return torch.addmm(start, a, b, alpha=-1)
    product = exact_matmul(a, b).neg_()
    return product if start is None else product.add_(start)


def _keeps_precision(a: Tensor) -> bool:
    backend = torch.backends.cuda if a.is_cuda else torch.backends.mkldnn
    return not has_kernels(a) or backend.matmul.fp32_precision in ("none", "ieee")


def plain_matmul(a: Tensor, b: Tensor) -> Tensor:
    """`matmul` that puts only torch's own operators in a graph, which then follows TF32."""
    if not is_traced():
        return exact_matmul(a, b)
    with without_autocast(a):
        return a @ b


def _backward(needed: Sequence[bool], gradient: Tensor, a: Tensor, b: Tensor) -> list[Tensor]:
    factors = ((gradient, b.mH), (a.mH, gradient))
    return [exact_matmul(*pair) for pair, wanted in zip(factors, needed, strict=True) if wanted]


_matmul = define_operator(
    "matmul",
    tensors="Tensor a, Tensor b",
    forward=lambda a, b: (exact_matmul(a, b),),
    backward=_backward,
    empty_outputs=lambda a, b: (a.new_empty((*a.shape[:-1], b.shape[-1])),),
)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b` for two matrices, or two equally long stacks of them, and differentiable."""
    if is_traced() and has_kernels(a) and not is_exporting_to_onnx():
        return _matmul(a, b)[0]
    return plain_matmul(a, b)
