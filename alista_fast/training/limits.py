"""How many non-zeros a dictionary's measurements can determine."""

import math

import torch
from torch import Tensor

from alista_fast._ops.operators import LinearOperator
from alista_fast.weights.atoms import unit_atoms

_LEAST_SINGULAR_VALUE = 0.03  # of the unit atoms. Weaker directions drown in slight noise.
_COMFORTABLE_LOAD = 0.66  # that of the paper's problem
_STILL_SPARSE = 0.25
_CANDIDATES = [0.97**k for k in range(500)]


def useful_measurements(D: Tensor) -> int:
    """How many independent numbers a signal holds about its code."""
    if isinstance(D, LinearOperator):  # Its rank is out of reach.
        return min(D.shape)
    atoms = unit_atoms(D)
    gram = atoms @ atoms.mH if D.shape[0] <= D.shape[1] else atoms.mH @ atoms
    return int((torch.linalg.eigvalsh(gram) > _LEAST_SINGULAR_VALUE**2).sum())


def needed_measurements(sparsity: float, atoms: int, group_size: int) -> float:
    """About where ℓ1 recovery begins to work: one for each non-zero, and more to find its place."""
    return sparsity * atoms * (1 - math.log(sparsity) / group_size)


def sparsity_at(load: float, D: Tensor, group_size: int) -> float:
    """The share of non-zeros that needs `load` times the measurements that D has."""
    most, atoms = load * useful_measurements(D), D.shape[1]
    fits = (s for s in _CANDIDATES if needed_measurements(s, atoms, group_size) <= most)
    return max(next(fits, 0.0), group_size / atoms)


def comfortable_sparsity(D: Tensor, group_size: int) -> float:
    """A share of non-zeros that is well within D's reach."""
    return min(_STILL_SPARSE, sparsity_at(_COMFORTABLE_LOAD, D, group_size))
