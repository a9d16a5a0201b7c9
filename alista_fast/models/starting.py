"""Starting values that keep the layers bounded on coherent and on very wide dictionaries."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from alista_fast._ops.matrices import Matrices
from alista_fast._ops.operators import LinearOperator
from alista_fast._ops.products import matmul
from alista_fast.models.probing import sampled_atoms, squared_norm

_COLUMNS_AT_ONCE = 1024  # G itself may be too large to hold.


class Start(NamedTuple):
    """Starting values of the adaptive layers. Pairs are for the first layer and for late ones."""

    step: float  # as a multiple of `safe_step`
    level: tuple[float, float]  # the threshold over the step, less `false_alarm_level`
    excess_slope: tuple[float, float]
    momentum: tuple[float, float]
    layers: int  # how many it takes to get from the first values to the late ones


# Early layers let many candidates in gently. Later ones are stricter and less biased.
CAUTIOUS = Start(1.0, (-1.0, 0.0), (0.1, 0.5), (0.5, 0.5), 8)
# Like an accelerated lasso: for atoms that are nearly alike, and for crowded codes.
GENTLE = Start(1.0, (-1.3, -0.6), (0.05, 0.05), (0.4, 0.8), 15)
# Converges fastest, and with the fewest non-zeros, where the problem is easy.
BOLD = Start(1.15, (-0.8, 0.4), (0.9, 1.3), (0.2, 0.15), 6)


def safe_step(matrices: Matrices) -> Tensor:
    """A step size. Atoms that are nearly alike all answer one residual, so they must share it."""
    if isinstance(D := matrices.D, LinearOperator):
        # A few atoms cannot show a mean that all share, but the norm does. A Gaussian matrix's
        # squared norm is at most this, and it needs no shorter step.
        usual = 4 * max(1, D.shape[1] / D.shape[0])
        sampled = _crowding(D.adjoint(sampled_atoms(D)).T)
        return 1.5 / sampled.maximum(1.5 * squared_norm(D) / usual).clamp(min=1.5)
    D, W = D.detach(), matrices.W.detach().conj()
    blocks = (matmul(D.T, part) for part in W.split(_COLUMNS_AT_ONCE, dim=1))
    return 1.5 / torch.stack([_crowding(block) for block in blocks]).max().clamp(min=1.5)


def _crowding(columns: Tensor) -> Tensor:
    """The largest sum of a column's large entries, for some columns of G."""
    sizes = columns.abs()
    return (sizes * (sizes > 0.5)).sum(0).max()


def false_alarm_level(measurements: int, atoms: int, group_size: int, is_complex: bool) -> Tensor:
    """A norm, in units of rms(u), that few groups of pure interference exceed."""
    share = torch.tensor(0.02 * min(1, measurements / atoms), dtype=torch.float64, device="cpu")
    quantile = -torch.special.ndtri(share)  # Unlike Python's own, this can be compiled.
    parts = group_size * (2 if is_complex else 1)
    # A norm of many normal values lies about their number's root, with a spread of 1 / √2.
    norm = quantile if parts == 1 else math.sqrt(parts - 0.5) + 0.8 * quantile / math.sqrt(2)
    return norm / math.sqrt(2 if is_complex else 1)
