"""`Decoder.solve`: as many layers as each signal needs, and a verdict on its code."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from alista_fast._ops.arrays import like
from alista_fast._ops.checks import expect_count
from alista_fast._ops.classical import lasso
from alista_fast._ops.engines import ZERO, decode
from alista_fast._ops.matrices import Matrices
from alista_fast._ops.precision import code_dtype, real_dtype
from alista_fast._ops.products import matmul
from alista_fast._ops.repeat import Rule, Verdict, is_sparse, norm, repeat, share_of
from alista_fast._ops.schedule import ADAPTIVE, NONNEGATIVE, Schedule, State
from alista_fast.models.fitted import Fitted
from alista_fast.models.observed import Part, masked_atoms
from alista_fast.models.starting import false_alarm_level, safe_step

_GAIN, _PATIENCE = 0.3, 24  # A smaller or slower fall can come from fitting the noise.
_MOST_ACTIVE = 0.75  # of the measurements. With nearly one non-zero for each, any signal fits.
_NOISE_MARGIN = 1.5
_MOST_NOISE = 0.1  # as a share of the signal, where none was stated: 20 dB
_EXACT_MARGIN = 10


class SolveInfo(NamedTuple):
    """How `solve` ended. Each field has one entry for each signal.

    Attributes:
        converged: Whether the code is settled, is sparse, and explains the signal up to its noise.
        residual: ‖b - Dx‖ / ‖b‖ for the code that was returned.
        layers: How many layers ran, or how many steps of the lasso.
    """

    converged: Any
    residual: Any
    layers: Any


def solve_rows(model: Any, part: Part, max_repeats: int, tolerance: float) -> Verdict:
    """Solves a part's signals for its atoms of norm 1. The verdict counts all layers as repeats."""
    b, stages, _, mask, _ = part
    if mask is not None:  # What is missing must not count in the residual.
        D = masked_atoms(stages[0].D, mask)
        stages = [stage._replace(D=D) for stage in stages]
    rule, D = _rule(model, max_repeats, tolerance), stages[0].D
    schedule = model.schedule().to(real_dtype(D.dtype))
    if model.fitted is not None and model.fitted.lasso_penalty is not None and not part.is_observed:
        return _by_lasso(b, D, model.fitted.lasso_penalty, schedule, rule, model.engine)

    state, layers = ZERO, model.layers
    if schedule.flags & ADAPTIVE:
        *early, (matrices, schedule) = model._parts(stages, schedule)
        for held, span in early:
            state = decode(b, held, span, model.engine, state, keep_previous=True)
    else:
        x = model._run_part(part, schedule)
        nominal = model.dictionary.matrices()[0] if part.is_observed else stages
        state, matrices, schedule = State(x, x), stages[-1], _finishing_layer(nominal[-1])
        layers, rule = layers + 1, rule._replace(most_repeats=rule.most_repeats - 1)
    found = repeat(b, matrices, schedule, rule, model.engine, state)
    if mask is not None:
        rows, misfit = mask.sum(-1), found.residual * norm(b)
        sparse = is_sparse(found.x, misfit, rows, (_MOST_ACTIVE * rows).ceil())
        found = found._replace(converged=found.converged & sparse & mask.any(-1))
    return found._replace(repeats=found.repeats + layers)


def _finishing_layer(matrices: Matrices) -> Schedule:
    """An adaptive layer, to follow absolute ones. Theirs would stall or blow up if repeated."""
    gamma = safe_step(matrices).reshape(1)
    measurements, atoms = matrices.D.shape
    level = false_alarm_level(measurements, atoms, 1, matrices.D.is_complex())
    beta, slope = torch.full_like(gamma, 0.5), torch.full_like(gamma, 1.5)
    return Schedule(gamma, gamma * level, beta, slope, flags=ADAPTIVE)


def presented(given: Any, b: Tensor, found: Verdict) -> tuple[Any, SolveInfo]:
    """The codes and their `SolveInfo`, in the batch shape of `b` and as arrays like `given`."""
    x, *fields = found.x, found.converged, found.residual, found.repeats
    if b.ndim != 2:
        batch = b.shape[:-1]
        x, fields = x.reshape(*batch, x.shape[1]), [field.reshape(batch) for field in fields]
    x = x.to(code_dtype(b.dtype, x.dtype))
    return like(given, x), SolveInfo(*(like(given, field) for field in fields))


def _rule(model: Any, max_repeats: int, tolerance: float) -> Rule:
    """The rule for the noise that the model was fitted for."""
    expect_count("max_repeats", max_repeats)
    if not 0 <= tolerance < math.inf:
        raise ValueError(f"tolerance is {tolerance}, but must be finite and not negative")
    noise = _known_noise(model.fitted)
    misfit = _NOISE_MARGIN * (_MOST_NOISE if noise is None else noise)
    misfit = max(misfit, _EXACT_MARGIN * float(tolerance))
    most_active = math.ceil(_MOST_ACTIVE * model.dictionary.measurements)
    enough = max(float(tolerance), noise or 0.0)
    return Rule(int(max_repeats), _PATIENCE, most_active, misfit, enough, _GAIN)


def _known_noise(fitted: Fitted | None) -> float | None:
    """The share of a signal that a good code leaves unexplained, if the noise was stated."""
    if fitted is None or fitted.snr_db is None:
        return None
    noise = 10 ** (-fitted.snr_db / 20)
    # The code's own error is in the residual too, most of all where D is ill-conditioned.
    return math.hypot(noise, min(10 ** (fitted.score_db / 20), 2 * noise, _MOST_NOISE))


def _by_lasso(
    b: Tensor, D: Tensor, share: float, schedule: Schedule, rule: Rule, engine: Any
) -> Verdict:
    """Solves the lasso at this share of each signal's largest correlation."""
    penalty = share * matmul(b, D.conj()).abs().amax(-1, keepdim=True).nan_to_num(0, 0)
    options: Any = {"nonnegative": bool(schedule.flags & NONNEGATIVE), "group_size": schedule.group}
    x, info = lasso(b, D, penalty, return_info=True, engine=engine, **options)
    misfit, size = norm(b - matmul(x, D.T)), norm(b)
    # Each atom in use leaves the penalty in the residual, which is no sign of failure.
    bias = penalty[:, 0] * (x != 0).sum(-1).sqrt()
    is_sound = (misfit <= rule.misfit * size + bias) & is_sparse(
        x, misfit, len(D), rule.most_active
    )
    return Verdict(x, share_of(misfit, size), info.steps, info.converged & is_sound)
