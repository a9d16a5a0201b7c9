"""The lasso's gradient, from its optimality conditions, in the terms of `lasso_kernels`.

On the support, Dᵀ(b - D x) = penalty x / ‖x‖ for each group. With H the derivative of that in x,
and v = H⁺ g for the codes' gradient g,

    db = D v,    dD = r vᵀ - (D v) xᵀ,    dpenalty = -v x / ‖x‖.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from alista_fast._ops.lasso_kernels import is_least_squares, least_squares_inverse
from alista_fast._ops.registration import define_operator

_MOST_VALUES = 2**22  # in the atoms gathered for one chunk of signals
_LEAST_PIVOT = 1e-6  # in H's Cholesky factor. Below it, the support's atoms are dependent.


def _gradients(
    g: Tensor, x: Tensor, b: Tensor, D: Tensor, penalty: Tensor, group: int, nonnegative: bool
) -> list[Tensor]:
    """The gradients of b, D and the penalty. Torch can differentiate this again."""
    dtype = b.dtype
    direct = is_least_squares(penalty, nonnegative)
    inverse = least_squares_inverse(D) if direct.any() else None
    g, x, b, D, penalty = (t.double() for t in (g, x, b, D, penalty))
    usable = x.isfinite().all(-1, keepdim=True)
    g, x, b = (torch.where(usable, t, 0) for t in (g, x, b))

    squares = x.unflatten(-1, (-1, group)).square().sum(-1).repeat_interleave(group, dim=-1)
    norms = torch.where(squares == 0, 1, squares).sqrt()
    direction = x / norms
    support = (x != 0 if nonnegative else squares != 0) & ~direct[:, None]
    stiffness = torch.where(support, penalty, 0) / norms
    widest = max(1, int(support.sum(-1).max())) if len(x) else 1
    size = max(1, _MOST_VALUES // (widest * max(widest, len(D))))
    chunks = zip(*(t.split(size) for t in (g, support, direction, stiffness)), strict=True)
    v = torch.cat([_solve_on_support(D, group, widest, *chunk) for chunk in chunks])

    d_D = torch.zeros_like(D)
    if inverse is not None:
        # The fit of least norm also turns with D's null space.
        free = g * direct[:, None]
        v = v + free @ inverse @ inverse.T
        d_D = (x @ inverse).T @ (free - free @ inverse @ D)
    d_b = v @ D.T
    d_D = d_D + (b - x @ D.T).T @ v - d_b.T @ x
    return [t.to(dtype).contiguous() for t in (d_b, d_D, -v * direction)]


def _solve_on_support(
    D: Tensor,
    group: int,
    widest: int,
    g: Tensor,
    support: Tensor,
    direction: Tensor,
    stiffness: Tensor,
) -> Tensor:
    """H⁺ g. Each support is padded to the widest, with ones on H's diagonal."""
    indices = support.to(torch.uint8).topk(widest, sorted=False).indices
    real = support.gather(1, indices).to(D.dtype)
    atoms = D.T[indices] * real[..., None]
    H = atoms @ atoms.mT + torch.diag_embed(1 - real)
    if group > 1:  # A group's norm is curved across its direction.
        along = direction.gather(1, indices)
        together = indices[:, :, None] // group == indices[:, None, :] // group
        across = torch.diag_embed(real) - together * along[:, :, None] * along[:, None, :]
        H = H + stiffness.gather(1, indices)[..., None] * across

    target = (g.gather(1, indices) * real)[..., None]
    factor, failed = torch.linalg.cholesky_ex(H)
    singular = (failed != 0) | (factor.diagonal(dim1=1, dim2=2).amin(-1) < _LEAST_PIVOT)
    if singular.any():
        solved = torch.linalg.pinv(H, atol=_LEAST_PIVOT**2, hermitian=True) @ target
    else:
        solved = torch.cholesky_solve(target, factor)
    return torch.zeros_like(g).scatter(1, indices, solved[..., 0] * real)


def _backward(needed: Sequence[bool], g: Tensor, x: Tensor, *args: Any) -> list[Tensor]:
    found = [torch.zeros_like(x), *_gradients(g, x, *args)]
    return [gradient for gradient, wanted in zip(found, needed, strict=True) if wanted]


with_gradient = define_operator(
    "lasso_solution",
    tensors="Tensor x, Tensor b, Tensor D, Tensor penalty",
    options="int group, bool nonnegative",
    batched=("x", "b", "penalty"),
    forward=lambda x, *_: (x.clone(),),
    backward=_backward,
    empty_outputs=lambda x, *_: (torch.empty_like(x),),
)
"""Returns the codes x, which solve this lasso, as a function of b, D and the penalty."""


class WithEveryDerivative(torch.autograd.Function):
    """The reference's `with_gradient`. It saves its output, so its gradient has a gradient."""

    @staticmethod
    def forward(x: Tensor, *_: Any) -> Tensor:
        return x.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
        ctx.save_for_backward(output, *inputs[1:4])
        ctx.options = inputs[4:]

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        return None, *_gradients(g, *ctx.saved_tensors, *ctx.options), None, None
