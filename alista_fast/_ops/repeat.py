"""Runs a schedule, and then its last layer again until each signal is done. No gradient passes.

Signals and codes have one batch axis here, and everything has one precision and device.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from alista_fast._ops import linear_maps, native, specification
from alista_fast._ops.checks import can_read, for_kernel
from alista_fast._ops.choice import Engine, needs_reference, prefers_fused
from alista_fast._ops.engines import correlation, decode_with
from alista_fast._ops.iterations import empty_results, no_gradient
from alista_fast._ops.matrices import Matrices, fuse
from alista_fast._ops.products import matmul
from alista_fast._ops.real_form import complex_rows, real_rows, real_schedule
from alista_fast._ops.registration import define_operator
from alista_fast._ops.schedule import WIDE_PRODUCT, Correlate, Schedule, State
from alista_fast._ops.stack_kernels import Inputs, stack_fields


class Rule(NamedTuple):
    """When to stop, and when that counts as converging. r is b - x Dᵀ."""

    most_repeats: int
    exact: float  # Stop at ‖r‖ ≤ exact ‖b‖,
    still: float  # or at ‖x - x_previous‖ ≤ still ‖r‖.
    misfit: float  # A code that stopped has converged if ‖r‖ ≤ misfit ‖b‖
    most_active: int  # and it has no more non-zeros than this.


class Verdict(NamedTuple):
    """The codes, (B, M), and how each signal ended, (B,)."""

    x: Tensor
    residual: Tensor  # ‖r‖ / ‖b‖
    repeats: Tensor
    converged: Tensor


def repeat(
    b: Tensor, matrices: Matrices, schedule: Schedule, rule: Rule, engine: Engine, start: State
) -> Verdict:
    """Repeats with one D and W, on the engine that suits them unless one is named."""
    has_gram = linear_maps.is_matrix(matrices.D) and linear_maps.is_matrix(matrices.W)
    is_fused = has_gram and (
        engine == "fused"
        or (engine == "auto" and prefers_fused(b, matrices, schedule.gamma.shape[0]))
    )
    if needs_reference(b, engine) or not is_fused:
        multiply: Any = torch.matmul if needs_reference(b, engine) else matmul
        correlate = correlation(b, matrices, multiply)
        synthesise = partial(linear_maps.synthesise, D=matrices.D, multiply=multiply)
        return repeat_with(b, synthesise, correlate, schedule, rule, engine, start)

    fused = matrices.fused or fuse(matrices.D, matrices.W)
    if matrices.wide:
        schedule = schedule._replace(flags=schedule.flags | WIDE_PRODUCT)
    if is_complex := b.is_complex():
        b, schedule = real_rows(b), real_schedule(schedule)
        start = State(*(None if x is None else real_rows(x) for x in start))
        rule = rule._replace(most_active=2 * rule.most_active)
    x, *rest = _repeat(b, *fused, *schedule[:-2], *start, *schedule[-2:], *rule)
    return Verdict(complex_rows(x) if is_complex else x, *rest)


def repeat_with(
    b: Tensor,
    synthesise: Callable[[Tensor], Tensor],
    correlate: Correlate,
    schedule: Schedule,
    rule: Rule,
    engine: Engine,
    start: State,
) -> Verdict:
    """Repeats one layer at a time, with any way of computing x Dᵀ and u."""
    schedule = specification.with_signal_scale(correlate, schedule)
    layers = schedule.gamma.shape[0]
    last = schedule.between(layers - 1, layers)
    state: Any = decode_with(correlate, schedule, engine, start)
    size = norm(b)
    done = torch.zeros_like(size, dtype=torch.bool)
    for repeats in range(rule.most_repeats + 1):
        x, previous = state
        misfit = norm(b - synthesise(x))
        moved = norm(x if previous is None else x - previous)
        stopped = (misfit <= rule.exact * size) | (moved <= rule.still * misfit)
        now = judge(x, misfit, size, rule, stopped, repeats)
        if repeats == 0:
            found = now
        ends = ~done & (stopped | ~misfit.isfinite() | (repeats == rule.most_repeats))
        # Repeating can also lead astray, so a code that has not converged must beat the first.
        wins = ends & (now.converged | (now.residual < found.residual))
        masks = wins[:, None], wins, ends, ends
        found = Verdict(*map(torch.where, masks, now, found))
        done = done | ends
        if repeats == rule.most_repeats or (can_read(done) and done.all()):
            break
        state = decode_with(lambda _, x: correlate(layers - 1, x), last, engine, state)
    return found


def judge(
    x: Tensor, misfit: Tensor, size: Tensor, rule: Rule, stopped: Any = True, repeats: int = 0
) -> Verdict:
    """The verdict on codes with ‖r‖ = `misfit` and ‖b‖ = `size`."""
    is_sparse = (x != 0).sum(-1) <= rule.most_active
    residual = torch.where(misfit == 0, 0, misfit / size)
    converged = is_sparse & (residual <= rule.misfit) & stopped
    return Verdict(x, residual, torch.full_like(size, repeats, dtype=torch.int64), converged)


def norm(rows: Tensor) -> Tensor:
    """Each row's Euclidean norm, without overflow."""
    return specification.rms(rows)[:, 0] * rows.shape[1] ** 0.5


def _forward(*args: Any) -> tuple[Tensor, ...]:
    *inputs, group, flags = args[: -len(Rule._fields)]
    rule = Rule(*args[-len(Rule._fields) :])
    b, D = inputs[:2]
    fields = stack_fields(inputs, group, flags)
    outputs = empty_results(b, D)
    atoms = for_kernel("D", D.T, inputs[2].T.shape, b.dtype, b.device)
    native.call("repeat", b, (*fields, atoms, *rule, *outputs))
    return outputs


_repeat = define_operator(
    "repeat",
    tensors=", ".join(f"Tensor? {name}" for name in Inputs._fields),
    options="int group, int flags, "
    + ", ".join(f"{kind.__name__} {name}" for name, kind in Rule.__annotations__.items()),
    outputs=len(Verdict._fields),
    batched=("b", "signal_weight", "start", "start_previous"),
    forward=_forward,
    backward=no_gradient,
    empty_outputs=empty_results,
)
