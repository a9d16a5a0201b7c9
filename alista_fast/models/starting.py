"""Starting values that keep the layers bounded on coherent and on very wide dictionaries."""

import math
from statistics import NormalDist

import torch
from torch import Tensor

from alista_fast._ops.matrices import Matrices
from alista_fast._ops.products import exact_matmul

_COLUMNS_AT_ONCE = 1024  # G itself may be too large to hold.


def safe_step(matrices: Matrices) -> Tensor:
    """A step size. Atoms that are nearly alike all answer one residual, so they must share it."""
    D, W = matrices.D.detach(), matrices.W.detach().conj()
    blocks = (exact_matmul(D.T, part).abs() for part in W.split(_COLUMNS_AT_ONCE, dim=1))
    crowding = torch.cat([(block * (block > 0.5)).sum(0) for block in blocks]).max()
    return 1.5 / crowding.clamp(min=1.5)


def false_alarm_level(measurements: int, atoms: int, group_size: int, is_complex: bool) -> float:
    """A norm, in units of rms(u), that few groups of pure interference exceed."""
    quantile = NormalDist().inv_cdf(1 - 0.02 * min(1, measurements / atoms))
    parts = group_size * (2 if is_complex else 1)
    # A norm of many normal values lies about their number's root, with a spread of 1 / √2.
    norm = quantile if parts == 1 else math.sqrt(parts - 0.5) + 0.8 * quantile / math.sqrt(2)
    return norm / math.sqrt(2 if is_complex else 1)
