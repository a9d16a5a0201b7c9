"""The product of many codes with one matrix, which skips their zeros where that pays."""

from collections.abc import Sequence

import torch
from torch import Tensor

from alista_fast._ops import native
from alista_fast._ops.checks import expect, for_kernel
from alista_fast._ops.products import exact_matmul, exact_minus_product
from alista_fast._ops.registration import define_operator

# The kernel reads each factor from L2, where a library's product reuses it from registers.
MOST_DENSITY = 0.3
# With fewer rows, or a smaller matrix, the kernel's copying and listing outweigh what it skips.
LEAST_ROWS, _LEAST_SIDE = 8, 64
_SAMPLED_ROWS = 16


def skipping_zeros(x: Tensor, matrix: Tensor, start: Tensor | None = None) -> Tensor:
    """`minus_product` for code that is never traced, as inside an operator."""
    if not _pays(x, matrix):
        return exact_minus_product(x, matrix, start)
    (batch, inner), width = x.shape, matrix.shape[1]
    expect("the matrix", matrix, (inner, width), x.dtype, x.device)
    start = for_kernel("the start", start, (batch, width), x.dtype, x.device)
    x, matrix, out = x.contiguous().resolve_neg(), matrix.resolve_neg(), x.new_empty(batch, width)
    native.call("sparse_product", x, (start, x, matrix, out, *matrix.stride(), batch, inner, width))
    return out


def _pays(x: Tensor, matrix: Tensor) -> bool:
    if (
        len(x) < LEAST_ROWS
        or min(matrix.shape) < _LEAST_SIDE
        or x.dtype not in (torch.float32, torch.float64)
        or native.backend_name(x.device) not in native.INSTRUCTION_SETS
    ):
        return False
    sample = x[:: max(1, len(x) // _SAMPLED_ROWS)]
    return int(sample.count_nonzero()) <= MOST_DENSITY * sample.numel()


def _backward(
    needed: Sequence[bool], gradient: Tensor, x: Tensor, matrix: Tensor, _: Tensor | None
) -> list[Tensor]:
    gradients = (
        lambda: exact_matmul(gradient, matrix.mH).neg_(),
        lambda: skipping_zeros(x.mH, gradient),
        lambda: gradient.clone(memory_format=torch.contiguous_format),
    )
    return [find() for find, wanted in zip(gradients, needed, strict=True) if wanted]


_minus_product = define_operator(
    "minus_product",
    tensors="Tensor x, Tensor matrix, Tensor? start",
    batched=("x", "start"),
    forward=lambda x, matrix, start: (skipping_zeros(x, matrix, start),),
    backward=_backward,
    empty_outputs=lambda x, matrix, _: (x.new_empty((x.shape[0], matrix.shape[1])),),
)


def minus_product(x: Tensor, matrix: Tensor, start: Tensor) -> Tensor:
    """`start - x @ matrix` for (B, M) codes, and differentiable."""
    return _minus_product(x, matrix, start)[0]
