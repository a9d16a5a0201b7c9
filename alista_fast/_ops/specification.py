"""The layers in plain torch: what the kernels must match, and what other devices run."""

import torch
from torch import Tensor

from alista_fast._ops.checks import is_at_hand
from alista_fast._ops.schedule import (
    ADAPTIVE,
    LOGARITHMIC,
    LOOKAHEAD,
    NONNEGATIVE,
    Correlate,
    Schedule,
    State,
)


def run_layers(correlate: Correlate, schedule: Schedule, start: State) -> State:
    """Runs every layer of the schedule from `start`."""
    schedule = with_signal_scale(correlate, _with_checked_values(schedule))
    gamma, theta, beta, slope, support, atom_weight, signal_weight, _, group, flags = schedule
    if flags & LOGARITHMIC:
        gamma = gamma.exp()
        theta = None if theta is None else theta.exp()
        slope = None if slope is None else 1 + slope.exp()
    x, previous = start
    for k in range(len(gamma)):
        y = x if beta is None else extrapolate(x, previous, beta[k])
        u = correlate(k, y if flags & LOOKAHEAD else x)
        if k == 0:
            usable = (u if x is None else u + x).isfinite().all(-1, keepdim=True)
        z = gamma[k] * u if y is None else y + gamma[k] * u
        if flags & NONNEGATIVE:
            z = z.relu()

        threshold = gamma.new_ones(()) if theta is None else theta[k]
        if flags & ADAPTIVE:
            threshold = threshold * rms(u)
        if signal_weight is not None:
            threshold = threshold * signal_weight[:, None]
        if atom_weight is not None:
            threshold = threshold * (atom_weight if atom_weight.ndim == 1 else atom_weight[k])

        size = z.abs() if group == 1 else _group_norms(z, group)
        kept = (size - threshold).relu()
        if slope is not None:
            kept = torch.where(slope[k] * kept > size, size, slope[k] * kept)
        if support is not None:
            spared = (size > threshold) & (size > _largest(size, support[k] * group))
            kept = torch.where(spared, size, kept)
        is_signed = group == 1 and not z.is_complex()
        x, previous = z.sign() * kept if is_signed else z * (kept / _nonzero(size)), x
    assert x is not None
    return State(torch.where(usable, x, torch.nan), previous)


def _with_checked_values(schedule: Schedule) -> Schedule:
    """Like the kernels, it raises where it can read the values, and elsewhere makes codes NaN."""
    threshold = f"the threshold {'c' if schedule.flags & ADAPTIVE else 'theta'}"
    bounded = [(threshold, schedule.atom_weight, 0), ("support", schedule.support, 0)]
    if not schedule.flags & LOGARITHMIC:
        bounded += [(threshold, schedule.theta, 0), ("the slope s", schedule.slope, 1)]
    gamma = schedule.gamma
    for name, values, least in bounded:
        if values is None:
            continue
        valid = (values >= least).all()
        if not is_at_hand(values):
            gamma = torch.where(valid, gamma, torch.nan)
        elif not valid:
            demand = f"be at least {least}" if least else "not be negative or NaN"
            raise ValueError(f"{name} must {demand}, but holds {values.min().item():g}")
    return schedule._replace(gamma=gamma)


def extrapolate(x: Tensor | None, previous: Tensor | None, beta: Tensor) -> Tensor | None:
    """x + β (x - previous), where None is zero."""
    if x is None:
        return None if previous is None else -beta * previous
    return x + beta * (x if previous is None else x - previous)


def with_signal_scale(correlate: Correlate, schedule: Schedule) -> Schedule:
    """Spells `fitted_range` out as a weight for each signal's thresholds.

    Scaling a signal's thresholds with it equals decoding it at the fitted scale and scaling back.
    """
    if schedule.fitted_range is None:
        return schedule
    low, typical, high = schedule.fitted_range.unbind()
    level = rms(correlate(0, None))[:, 0]
    weight = torch.where((level < low) | (level > high), level / typical, 1)
    if schedule.signal_weight is not None:
        weight = weight * schedule.signal_weight
    return schedule._replace(signal_weight=weight, fitted_range=None)


def rms(values: Tensor) -> Tensor:
    """The root mean square along the last axis, which is kept."""
    return _norm(values) / values.shape[-1] ** 0.5


def _norm(values: Tensor) -> Tensor:
    # Squares of the raw values could overflow or vanish.
    unit = _nonzero(values.detach().abs().amax(-1, keepdim=True))
    return unit * torch.linalg.vector_norm(values / unit, dim=-1, keepdim=True)


def _group_norms(z: Tensor, group: int) -> Tensor:
    groups = z.unflatten(-1, (-1, group))
    return _norm(groups).expand(groups.shape).flatten(-2)


def _largest(size: Tensor, rank: Tensor) -> Tensor:
    """The (rank + 1)-th largest value of each row, or zero if there are no more."""
    padded = torch.nn.functional.pad(size.detach(), (0, 1))
    # A traced or queued `rank` cannot be read, so then everything is sorted.
    if is_at_hand(rank):
        return padded.topk(int(rank) + 1, sorted=False).values.amin(-1, keepdim=True)
    return padded.topk(padded.shape[-1]).values.index_select(-1, rank[None])


def _nonzero(divisor: Tensor) -> Tensor:
    return torch.where(divisor == 0, 1, divisor)
