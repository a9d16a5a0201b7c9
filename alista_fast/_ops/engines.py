"""Runs a schedule: all layers in one kernel, or a product and a kernel for each layer.

Signals and codes have one batch axis here, and everything has one precision and device.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from alista_fast._ops import specification
from alista_fast._ops.choice import Engine, choose_form, gram_is_cheaper, needs_reference
from alista_fast._ops.linear_maps import analyse, is_matrix, residual
from alista_fast._ops.matrices import Matrices, factors, fuse
from alista_fast._ops.real_form import complex_rows, real_rows, real_schedule
from alista_fast._ops.registration import is_traced
from alista_fast._ops.schedule import LOOKAHEAD, Correlate, Schedule, State
from alista_fast._ops.sparse_product import minus_product
from alista_fast._ops.stack_kernels import stack

_NO_MATRICES = (None, None, None)
# A chunk's arrays stay in a CPU's last cache, and yet its products run at full speed.
_CHUNK_VALUES, _LEAST_CHUNK_ROWS = 2**19, 1024
ZERO = State()


def decode(
    b: Tensor,
    matrices: Matrices,
    schedule: Schedule,
    engine: Engine,
    start: State = ZERO,
    keep_previous: bool = False,
) -> State:
    """Runs the schedule with one D and W, on the engine that suits them unless one is named."""
    if needs_reference(b, engine):
        return specification.run_layers(correlation(b, matrices, engine), schedule, start)
    if not (is_matrix(matrices.D) and is_matrix(matrices.W)):
        return decode_with(correlation(b, matrices, engine), schedule, engine, start)
    form = choose_form(b, matrices, schedule.gamma.shape[0], engine)
    if form == "stepwise":
        by_gram = gram_is_cheaper(b, matrices)

        def correlation_of(rows: Tensor) -> Correlate:
            return _by_gram(rows, matrices) if by_gram else correlation(rows, matrices, engine)

        atoms = matrices.D.shape[1]
        return decode_in_chunks(b, correlation_of, atoms, schedule, engine, start, keep_previous)
    fused = matrices.fused or (fuse if form == "fused" else factors)(matrices.D, matrices.W)
    if form == "factored":
        fused = fused._replace(gram=None)
    return _stack(b, fused, matrices.for_kernel(schedule), start, keep_previous)


def decode_with(correlate: Correlate, schedule: Schedule, engine: Engine, start: State) -> State:
    """Runs the schedule with any way of computing u, which only the stepwise engine can."""
    if engine == "fused":
        raise ValueError('engine is "fused", but this problem has no single G: use "stepwise"')
    if needs_reference(schedule.gamma, engine):
        return specification.run_layers(correlate, schedule, start)
    return _stepwise(correlate, schedule, start)


def decode_in_chunks(
    b: Tensor,
    correlation_of: Callable[[Tensor], Correlate],
    atoms: int,
    schedule: Schedule,
    engine: Engine,
    start: State = ZERO,
    keep_previous: bool = False,
) -> State:
    """`decode_with`, where u can be computed for any rows of `b` apart from the others."""
    size = max(_LEAST_CHUNK_ROWS, _CHUNK_VALUES // atoms)
    if not b.is_cpu or needs_reference(b, engine) or is_traced() or b.shape[0] <= 2 * size:
        return decode_with(correlation_of(b), schedule, engine, start)

    def chunk(rows: slice) -> State:
        weight, *state = (t if t is None else t[rows] for t in (schedule.signal_weight, *start))
        own = schedule._replace(signal_weight=weight)
        end = decode_with(correlation_of(b[rows]), own, engine, State(*state))
        return end if keep_previous else State(end.x)

    ends: Any = [chunk(slice(first, first + size)) for first in range(0, b.shape[0], size)]
    return State(*(None if x[0] is None else torch.cat(x) for x in zip(*ends, strict=True)))


def correlation(b: Tensor, matrices: Matrices, engine: Engine) -> Correlate:
    """u = (b - x Dᵀ) conj(W) by two products, or by operators."""
    return lambda _, x: analyse(residual(b, x, matrices.D, engine), matrices.W, engine)


def _by_gram(b: Tensor, matrices: Matrices) -> Correlate:
    """u = b W - x G by one product."""
    assert matrices.fused is not None
    c, gram = analyse(b, matrices.W, "stepwise"), matrices.fused.gram
    return lambda _, x: c if x is None else minus_product(x, gram, c)


def _stepwise(correlate: Correlate, schedule: Schedule, start: State) -> State:
    schedule = specification.with_signal_scale(correlate, schedule)
    x, previous = start
    for k in range(schedule.gamma.shape[0]):
        layer = schedule.between(k, k + 1)
        point = x
        if layer.beta is not None and layer.flags & LOOKAHEAD:
            point = specification.extrapolate(x, previous, layer.beta)
        state = State(x, None if layer.beta is None else previous)
        x, previous = _stack(correlate(k, point), _NO_MATRICES, layer, state, False).x, x
    return State(x, previous)


def _stack(
    b: Tensor,
    matrices: tuple[Tensor | None, ...],
    schedule: Schedule,
    start: State,
    keep_previous: bool,
) -> State:
    if b.is_complex():
        start = State(*(None if x is None else real_rows(x) for x in start))
        end = _stack(real_rows(b), matrices, real_schedule(schedule), start, keep_previous)
        return State(*(None if x is None else complex_rows(x) for x in end))
    x, previous = stack(b, *matrices, *schedule[:-2], *start, *schedule[-2:], keep_previous)
    return State(x, previous if keep_previous else None)
