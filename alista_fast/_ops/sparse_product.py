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
_LEAST_ROWS, _LEAST_SIDE = 8, 64
_SAMPLED_ROWS = 16


def skipping_zeros(x: Tensor, matrix: Tensor, start: Tensor | None = None) -> Tensor:
    """`minus_product` for code that is never traced, as inside an operator."""
    if not (suits_kernel(len(x), matrix) and _is_sparse(x)):
        return exact_minus_product(x, matrix, start)
    (batch, inner), width = x.shape, matrix.shape[1]
    expect("the matrix", matrix, (inner, width), x.dtype, x.device)
    start = for_kernel("the start", start, (batch, width), x.dtype, x.device)
    x, matrix, out = x.contiguous().resolve_neg(), matrix.resolve_neg(), x.new_empty(batch, width)
    native.call("sparse_product", x, (start, x, matrix, out, *matrix.stride(), batch, inner, width))
    return out


def suits_kernel(rows: int, matrix: Tensor) -> bool:
    """Whether skipping zeros pays for so many rows and such a matrix, if the rows are sparse."""
    return (
        matrix.is_cpu
        and matrix.dtype in (torch.float32, torch.float64)
        and native.BACKENDS[native.host_backend] != "cuda"
        and rows >= _LEAST_ROWS
        and min(matrix.shape) >= _LEAST_SIDE
    )


def _is_sparse(x: Tensor) -> bool:
    sample = x[:: max(1, len(x) // _SAMPLED_ROWS)]
    spoilt = int(sample.isnan().count_nonzero())  # Bad signals have no say over the others.
    return int(sample.count_nonzero()) - spoilt <= MOST_DENSITY * (sample.numel() - spoilt)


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
