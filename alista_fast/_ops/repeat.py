"""Runs a schedule, and then its last layer again until each signal is done. No gradient passes.

Signals and codes have one batch axis here, and everything has one precision and device.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from alista_fast._ops import linear_maps, native, specification
from alista_fast._ops.checks import can_read
from alista_fast._ops.choice import Engine, needs_reference, prefers_fused
from alista_fast._ops.engines import correlation, decode_with
from alista_fast._ops.iterations import empty_results, no_gradient
from alista_fast._ops.matrices import Matrices, fuse
from alista_fast._ops.real_form import complex_rows, real_rows, real_schedule
from alista_fast._ops.registration import define_operator
from alista_fast._ops.schedule import Schedule, State
from alista_fast._ops.stack_kernels import BATCHED, Inputs, stack_fields

_STILL = 0.05  # as in csrc/stack/repeat.h


class Rule(NamedTuple):
    """Which code to keep and when to stop, with r = b - x Dᵀ.

    A code is sound if ‖r‖ ≤ `misfit` ‖b‖ and at most `most_active` entries stand out of r's level.
    A last layer was not trained to be repeated and can lead astray, so a sound code gives way only
    to a sound one with a clear fall in ‖r‖. Any other gives way to a sound one or a smaller ‖r‖. A
    signal has converged if it stopped before `most_repeats` ran out, with a sound code.
    """

    most_repeats: int
    patience: int  # Stop once a sound code has been kept for this many repeats.
    most_active: int
    misfit: float
    enough: float  # Stop at ‖r‖ ≤ enough ‖b‖.
    gain: float  # A clear fall is one to this share.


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
        return _stepwise(b, matrices, schedule, rule, engine, start)

    fused = matrices.fused or fuse(matrices.D, matrices.W)
    schedule = matrices.for_kernel(schedule)
    if is_complex := b.is_complex():
        b, schedule = real_rows(b), real_schedule(schedule)
        start = State(*(None if x is None else real_rows(x) for x in start))
        rule = rule._replace(most_active=2 * rule.most_active)
    x, *rest = _repeat(b, *fused, *schedule[:-2], *start, *schedule[-2:], *rule)
    return Verdict(complex_rows(x) if is_complex else x, *rest)


def _stepwise(
    b: Tensor, matrices: Matrices, schedule: Schedule, rule: Rule, engine: Engine, start: State
) -> Verdict:
    """Repeats one layer at a time, with D and W in any form."""
    correlate = correlation(b, matrices, engine)
    schedule = specification.with_signal_scale(correlate, schedule)
    layers = schedule.gamma.shape[0]
    last = schedule.between(layers - 1, layers)
    state: Any = decode_with(correlate, schedule, engine, start)
    size = norm(b)
    running = torch.ones_like(size, dtype=torch.bool)
    kept_at = taken = torch.zeros_like(size, dtype=torch.int64)
    for repeats in range(rule.most_repeats + 1):
        x, previous = state
        misfit = norm(linear_maps.residual(b, x, matrices.D, engine))
        is_sound = (misfit <= rule.misfit * size) & is_sparse(
            x, misfit, b.shape[1], rule.most_active
        )
        is_enough = misfit <= rule.enough * size
        if repeats == 0:
            codes, kept, kept_is_sound = x, misfit, is_sound
        gains = is_enough | (misfit < torch.where(kept_is_sound, rule.gain * kept, kept))
        wins = running & torch.where(is_sound == kept_is_sound, gains, is_sound)
        codes, kept = torch.where(wins[:, None], x, codes), torch.where(wins, misfit, kept)
        kept_is_sound, kept_at = (
            kept_is_sound | wins & is_sound,
            torch.where(wins, repeats, kept_at),
        )

        stopped = is_enough | (norm(x if previous is None else x - previous) <= _STILL * misfit)
        stopped |= ~misfit.isfinite() | (kept_is_sound & (repeats - kept_at >= rule.patience))
        taken, running = torch.where(running, repeats, taken), running & ~stopped
        if repeats == rule.most_repeats or (can_read(running) and not running.any()):
            break
        state = decode_with(lambda _, x: correlate(layers - 1, x), last, engine, state)
    return Verdict(codes, share_of(kept, size), taken, kept_is_sound & ~running)


def is_sparse(x: Tensor, misfit: Tensor, measurements: Any, most: Any) -> Tensor:
    """Whether few enough entries exceed the root mean square of r, whose norm is `misfit`."""
    parts, x = (2, real_rows(x)) if x.is_complex() else (1, x)
    level = misfit / (parts * measurements) ** 0.5
    return (x.abs() > level[:, None]).sum(-1) <= parts * most


def share_of(misfit: Tensor, size: Tensor) -> Tensor:
    """‖r‖ / ‖b‖, which is zero for a zero signal."""
    return torch.where(misfit == 0, 0, misfit / size)


def norm(rows: Tensor) -> Tensor:
    """Each row's Euclidean norm, without overflow."""
    return specification.rms(rows)[:, 0] * rows.shape[1] ** 0.5


def _forward(*args: Any) -> tuple[Tensor, ...]:
    *inputs, group, flags = args[: -len(Rule._fields)]
    rule = Rule(*args[-len(Rule._fields) :])
    b, D = inputs[:2]
    fields = stack_fields(inputs, group, flags, reads_atoms=True)
    outputs = empty_results(b, D)
    native.call("repeat", b, (*fields, *rule, *outputs))
    return outputs


_repeat = define_operator(
    "repeat",
    tensors=", ".join(f"Tensor? {name}" for name in Inputs._fields),
    options="int group, int flags, "
    + ", ".join(f"{kind.__name__} {name}" for name, kind in Rule.__annotations__.items()),
    outputs=len(Verdict._fields),
    batched=BATCHED,
    forward=_forward,
    backward=no_gradient,
    empty_outputs=empty_results,
)
