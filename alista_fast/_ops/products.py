"""Library matrix products that keep their precision under TF32 settings and autocast."""

from collections.abc import Sequence

import torch
from torch import Tensor

from alista_fast._ops.registration import define_operator


def widened(tensor: Tensor) -> Tensor:
    """The tensor in float64 or complex128."""
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


def exact_matmul(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b` for use inside an operator. Elsewhere, use `matmul`."""
    backend = torch.backends.cuda if a.is_cuda else torch.backends.mkldnn
    full = backend.matmul.fp32_precision in ("none", "ieee")
    if full and not torch.is_autocast_enabled("cuda" if a.is_cuda else "cpu"):
        return a @ b
    # The settings are the whole process's, so they are left alone. Neither touches doubles.
    return (widened(a) @ widened(b)).to(a.dtype)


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
    return _matmul(a, b)[0]
