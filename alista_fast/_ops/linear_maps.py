"""The two products of a layer, for every form that D and W can take.

That is an (N, M) matrix, a `LinearOperator`, or a stack (P, N, M) in which each matrix serves
B / P neighbouring signals.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from alista_fast._ops.operators import LinearOperator
from alista_fast._ops.products import matmul

Map = Tensor | LinearOperator
Multiply = Callable[[Tensor, Tensor], Tensor]


def is_matrix(D: Any) -> bool:
    """Whether one matrix serves every signal."""
    return isinstance(D, Tensor) and D.ndim == 2


def synthesise(x: Tensor, D: Any, multiply: Multiply = matmul) -> Tensor:
    """x Dᵀ for (B, M) codes."""
    return D.forward(x) if isinstance(D, LinearOperator) else _times(x, D.mT, multiply)


def analyse(r: Tensor, W: Any, multiply: Multiply = matmul) -> Tensor:
    """r conj(W) for (B, N) signals."""
    return W.adjoint(r) if isinstance(W, LinearOperator) else _times(r, W.conj(), multiply)


def _times(rows: Tensor, matrices: Tensor, multiply: Multiply) -> Tensor:
    if matrices.ndim == 2:
        return multiply(rows, matrices)
    count = matrices.shape[0]
    each = rows.shape[0] // count if count else 1
    return multiply(rows.unflatten(0, (count, each)), matrices).flatten(0, 1)
