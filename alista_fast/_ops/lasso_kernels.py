"""The operator that solves the lasso, in rounds on the signals that are still unfinished.

Everything here is real and has one batch axis. Atoms have norms of about 1, signals have entries
of at most 1, and `penalty` is (B, M).
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from alista_fast._ops import native
from alista_fast._ops.checks import for_kernel
from alista_fast._ops.choice import Engine, needs_reference, prefers_fused
from alista_fast._ops.iterations import empty_results, no_gradient
from alista_fast._ops.lasso_specification import (
    AT_ROUNDING,
    OUT_OF_STEPS,
    WITHIN_TOLERANCE,
    Goal,
    Progress,
    iterate,
)
from alista_fast._ops.matrices import Matrices, fuse, with_aligned_rows
from alista_fast._ops.products import exact_matmul
from alista_fast._ops.registration import define_operator
from alista_fast._ops.schedule import NONNEGATIVE
from alista_fast._ops.sparse_product import skipping_zeros
from alista_fast._ops.stack_kernels import Inputs, stack_fields

_FIRST_ROUND = 256  # steps, which is enough for most signals
_MOST_SINGLE_STEPS = 256  # What takes longer has mostly stalled at the rounding of float32.
_STEPWISE_PASSES = 40  # elementwise operations in a step of `iterate`
_MOST_ROUND_WORK = 2**32  # entries of G read for one signal, so that Ctrl-C is heard in time

Advance = Callable[[Tensor, Tensor, Tensor | None, Goal, int], Progress]
"""Takes signals, penalties, starting codes and a goal, and at most that many steps."""


class ConvergenceWarning(UserWarning):
    """A solver ran out of steps before some signals had reached its tolerance."""


def least_squares_inverse(D: Tensor) -> Tensor:
    """The pseudo-inverse in float64, without the directions that are only D's rounding."""
    return torch.linalg.pinv(D.double(), rtol=max(D.shape) * torch.finfo(D.dtype).eps)


def is_least_squares(penalty: Tensor, nonnegative: bool) -> Tensor:
    """Which signals have neither a penalty nor a constraint."""
    return (penalty.amax(-1) == 0) & (penalty.amin(-1) == 0) & (not nonnegative)


def _solve(b: Tensor, D: Tensor, penalty: Tensor, *options: Any) -> tuple[Tensor, ...]:
    group, nonnegative, tolerance, max_steps, engine, warn = options
    goal = Goal(group, nonnegative, tolerance)
    x, gap, steps, _ = empty_results(b, D)
    found = Progress(x, gap.zero_(), steps.zero_(), torch.full_like(steps, OUT_OF_STEPS))
    direct = is_least_squares(penalty, nonnegative) & b.sum(-1).isfinite()
    if direct.any():
        x[direct] = (b[direct].double() @ least_squares_inverse(D).T).to(x.dtype)
        found.outcome[direct] = WITHIN_TOLERANCE

    spent = 0
    if b.dtype is torch.float32:
        spent = min(max_steps // 2, _MOST_SINGLE_STEPS)
        found = _rounds(b, D, penalty, found, goal, engine, 0, spent)
        found.outcome.masked_fill_(found.outcome == AT_ROUNDING, OUT_OF_STEPS)
    x, gap, steps, outcome = _rounds(b, D.double(), penalty, found, goal, engine, spent, max_steps)

    if warn and (unfinished := outcome == OUT_OF_STEPS).any():
        warnings.warn(
            f"the lasso has not converged for {int(unfinished.sum())} of {len(b)} signals within "
            f"{max_steps} steps: their duality gaps are up to {gap[unfinished].max():.2g} of the "
            f"objective, and the tolerance is {tolerance:g}. Raise max_steps or the penalty",
            ConvergenceWarning,
            stacklevel=1,
        )
    return x, gap, steps, (outcome == WITHIN_TOLERANCE) | (outcome == AT_ROUNDING)


def _rounds(
    b: Tensor,
    D: Tensor,
    penalty: Tensor,
    found: Progress,
    goal: Goal,
    engine: Engine,
    spent: int,
    budget: int,
) -> Progress:
    """Takes the unfinished signals from step `spent` to step `budget`, in D's precision."""
    advance = None
    longest = max(_FIRST_ROUND // 4, _MOST_ROUND_WORK // D.shape[1] ** 2)
    while spent < budget and len(rows := (found.outcome == OUT_OF_STEPS).nonzero()[:, 0]):
        steps = min(budget - spent, max(_FIRST_ROUND, 3 * spent), longest)
        is_whole = spent == 0 and len(rows) == len(b) and D.dtype == b.dtype
        signals, penalties = (t if is_whole else t[rows].to(D.dtype) for t in (b, penalty))
        start = found.x[rows].to(D.dtype) if spent else None
        advance = advance or _engine(signals, D, engine)
        new = advance(signals, penalties, start, goal, steps)
        if is_whole:
            found = new
        else:
            new.steps.add_(found.steps[rows])
            for whole, part in zip(found, new, strict=True):
                whole[rows] = part.to(whole.dtype)
        spent += steps
    return found


def _engine(b: Tensor, D: Tensor, engine: Engine) -> Advance:
    if needs_reference(b, engine) or engine == "stepwise":
        return partial(_stepwise, D)
    # A solution has at most one non-zero for each measurement.
    matrices = Matrices(D, D, density=min(0.1, D.shape[0] / D.shape[1]))
    if engine == "auto" and not prefers_fused(b, matrices, _FIRST_ROUND, _STEPWISE_PASSES):
        return partial(_stepwise, D)
    return partial(_fused, with_aligned_rows(D), with_aligned_rows(fuse(D, D).gram))


def _stepwise(
    D: Tensor, b: Tensor, penalty: Tensor, start: Tensor | None, goal: Goal, steps: int
) -> Progress:
    def residuals(x: Tensor) -> tuple[Tensor, Tensor]:
        r = skipping_zeros(x, D.T, b)
        return r, exact_matmul(r, D)

    start = b.new_zeros(penalty.shape) if start is None else start
    return iterate(residuals, penalty, start, goal, steps)


def _fused(
    D: Tensor,
    gram: Tensor,
    b: Tensor,
    penalty: Tensor,
    start: Tensor | None,
    goal: Goal,
    steps: int,
) -> Progress:
    given = {"b": b, "W": D, "gram": gram, "gamma": b.new_ones(steps), "start": start}
    inputs = [given.get(name) for name in Inputs._fields]
    stack = stack_fields(inputs, goal.group, NONNEGATIVE if goal.nonnegative else 0)
    x, gap, taken, _ = empty_results(b, D)
    found = Progress(x, gap, taken, torch.empty_like(taken))
    checked = for_kernel("penalty", penalty, x.shape, b.dtype, b.device)
    native.call("lasso", b, (*stack, checked, float(goal.tolerance), *found))
    return found


solve_lasso = define_operator(
    "lasso",
    tensors="Tensor b, Tensor D, Tensor penalty",
    options="int group, bool nonnegative, float tolerance, int max_steps, str engine, bool warn",
    outputs=4,
    batched=("b", "penalty"),
    forward=_solve,
    backward=no_gradient,
    empty_outputs=empty_results,
)
"""Returns the codes, and each signal's gap, its count of steps and whether it converged."""
