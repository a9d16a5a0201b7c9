"""The products of a layer, for every form that D and W can take.

That is an (N, M) matrix, a `LinearOperator`, or a stack (P, N, M) in which each matrix serves
B / P neighbouring signals.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from alista_fast._ops.choice import Engine, needs_reference
from alista_fast._ops.operators import LinearOperator
from alista_fast._ops.products import matmul, plain_matmul
from alista_fast._ops.sparse_product import minus_product

Map = Tensor | LinearOperator
Multiply = Callable[[Tensor, Tensor], Tensor]


def is_matrix(D: Any) -> bool:
    """Whether one matrix serves every signal."""
    return isinstance(D, Tensor) and D.ndim == 2


def synthesise(x: Tensor, D: Any, multiply: Multiply) -> Tensor:
    """x Dᵀ for (B, M) codes."""
    return D.forward(x) if isinstance(D, LinearOperator) else _times(x, D.mT, multiply)


def residual(b: Tensor, x: Tensor | None, D: Any, engine: Engine) -> Tensor:
    """b - x Dᵀ, where an x of None is zero."""
    if x is None:
        return b
    if is_matrix(D) and not needs_reference(b, engine):
        return minus_product(x, D.T, b)
    return b - synthesise(x, D, _multiply(b, engine))


def analyse(r: Tensor, W: Any, engine: Engine) -> Tensor:
    """r conj(W) for (B, N) signals."""
    if isinstance(W, LinearOperator):
        return W.adjoint(r)
    return _times(r, W.conj(), _multiply(r, engine))


def _multiply(like: Tensor, engine: Engine) -> Multiply:
    return plain_matmul if needs_reference(like, engine) else matmul


def _times(rows: Tensor, matrices: Tensor, multiply: Multiply) -> Tensor:
    if matrices.ndim == 2:
        return multiply(rows, matrices)
    count = matrices.shape[0]
    each = rows.shape[0] // count if count else 1
    return multiply(rows.unflatten(0, (count, each)), matrices).flatten(0, 1)
