"""The lasso's iteration in plain torch: what csrc/stack/lasso.h does, and the stepwise engine.

Everything here is real. Atoms have norms of about 1 and signals have entries of at most 1.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

# Why a signal stopped, as in csrc/stack/iterations.h.
OUT_OF_STEPS, WITHIN_TOLERANCE, AT_ROUNDING, UNUSABLE = range(4)

# The constants of csrc/stack/lasso.h, which explains them.
CONTINUATION = 0.6
GROWTH = 1.03
RETREAT = 0.6
ROUNDINGS = 4
SETTLED = {torch.float32: 0.125, torch.float64: 4}
GAP_INTERVAL = 4

Residuals = Callable[[Tensor], tuple[Tensor, Tensor]]
"""Gives r = b - x Dᵀ and u = r D for codes x."""


class Goal(NamedTuple):
    """Which lasso to solve, and how well."""

    group: int
    nonnegative: bool
    tolerance: float


class Progress(NamedTuple):
    """Where some steps have brought each signal."""

    x: Tensor  # (B, M)
    gap: Tensor  # (B,), as a share of the objective
    steps: Tensor  # (B,) int64
    outcome: Tensor  # (B,) int64


def iterate(residuals: Residuals, penalty: Tensor, x: Tensor, goal: Goal, steps: int) -> Progress:
    """Takes at most `steps` steps of FISTA with restarts, a searched step size and continuation."""
    energy = _dot(*[residuals(torch.zeros_like(x))[1]] * 2)
    r, u = residuals(x)
    usable = energy.isfinite() & (penalty >= 0).all(-1, keepdim=True)
    outcome = torch.where(usable, OUT_OF_STEPS, UNUSABLE)
    taken = torch.zeros_like(outcome)
    previous, u_previous = x, u
    gamma, age, level = (torch.full_like(energy, value) for value in (1, 0, torch.inf))
    for k in range(steps + 1):
        if k % GAP_INTERVAL == 0 or k == steps:
            met = relative_gap(x, r, u, penalty, goal) <= goal.tolerance
            outcome = torch.where(met & (outcome == OUT_OF_STEPS), WITHIN_TOLERANCE, outcome)
            if k == steps or (outcome != OUT_OF_STEPS).all():
                break
        running = outcome == OUT_OF_STEPS
        taken += running
        pull = torch.where(penalty < level, _sizes(u, goal), 0).amax(-1, keepdim=True)
        level = level.minimum(CONTINUATION * pull)

        beta = age / (age + 1)
        y, u_y = x + beta * (x - previous), u + beta * (u - u_previous)
        x_next = _shrink(y + gamma * u_y, gamma * penalty.maximum(level), goal)
        r_next, u_next = residuals(x_next)

        move = x_next - y
        distance, bend = _dot(move, move).sqrt(), _dot(move, u_y - u_next)
        noise = ROUNDINGS * torch.finfo(x.dtype).eps * (energy + _dot(x_next, x_next)).sqrt()
        overshot = bend > distance * (distance / gamma + noise)
        accepted = running & ~overshot
        least = SETTLED[x.dtype] * noise
        settled = accepted & (distance <= gamma * least) & (level <= least)
        outcome = torch.where(settled, AT_ROUNDING, outcome)

        uphill = _dot(move, x_next - x) < 0
        age = torch.where(accepted, torch.where(uphill, 0, age + 1), age)
        grown = torch.where(GROWTH * gamma * bend < distance**2, GROWTH * gamma, gamma)
        gamma = torch.where(overshot, (RETREAT * gamma).minimum(distance**2 / bend), grown)
        pairs = (x, previous), (u, u_previous), (x_next, x), (u_next, u), (r_next, r)
        previous, u_previous, x, u, r = (torch.where(accepted, *pair) for pair in pairs)
    gap = torch.where(usable, relative_gap(x, r, u, penalty, goal), torch.nan)
    return Progress(torch.where(usable, x, torch.nan), gap[:, 0], taken[:, 0], outcome[:, 0])


def relative_gap(x: Tensor, r: Tensor, u: Tensor, penalty: Tensor, goal: Goal) -> Tensor:
    """The duality gap as a share of the objective, (B, 1). The dual point is r, scaled to fit."""
    pull = _sizes(u, goal)
    scale = torch.where(pull > penalty, penalty / pull, 1).amin(-1, keepdim=True)
    misfit, cost = _dot(r, r) / 2, _dot(penalty, group_norms(x, goal.group)) / goal.group
    gap = (1 - scale) ** 2 * misfit + cost - scale * _dot(x, u)
    return torch.where(misfit + cost == 0, 0, gap.abs() / (misfit + cost))


def group_norms(x: Tensor, group: int) -> Tensor:
    """Gives each entry its group's norm."""
    if group == 1:
        return x.abs()
    return x.unflatten(-1, (-1, group)).norm(dim=-1).repeat_interleave(group, dim=-1)


def _sizes(z: Tensor, goal: Goal) -> Tensor:
    return group_norms(z.relu() if goal.nonnegative else z, goal.group)


def _shrink(z: Tensor, threshold: Tensor, goal: Goal) -> Tensor:
    size = _sizes(z, goal)
    direction = (z.relu() if goal.nonnegative else z) / size
    return torch.where(size <= threshold, 0, direction * (size - threshold))


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(-1, keepdim=True)
