"""What each layer of a stack does. Every decoder is one of these, and every engine runs it."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

# The flags of csrc/stack/params.h.
ADAPTIVE = 1
NONNEGATIVE = 2
LOOKAHEAD = 4
LOGARITHMIC = 8
COMPLEX = 16
WIDE_PRODUCT = 32

Correlate = Callable[[int, Tensor | None], Tensor]
"""Gives layer k's u = (b - x Dᵀ) W, for any kind of D and W. An x of None is zero."""


class State(NamedTuple):
    """The codes after a layer and before it, (B, M) each. None is zero."""

    x: Tensor | None = None
    previous: Tensor | None = None


class Schedule(NamedTuple):
    """The settings of K layers. `alista_fast._ops.specification` says what they mean."""

    gamma: Tensor  # (K,)
    theta: Tensor | None = None  # (K,), or None for 1
    beta: Tensor | None = None  # (K,), or None for 0
    slope: Tensor | None = None  # (K,), or None for 1
    support: Tensor | None = None  # (K,) int64 groups to spare, or None for 0
    atom_weight: Tensor | None = None  # (M,) or (K, M) factors of the threshold
    signal_weight: Tensor | None = None  # (B,) factors of the threshold
    fitted_range: Tensor | None = None  # the lowest, typical and highest rms(b W) in training
    group: int = 1
    flags: int = 0

    def between(self, first: int, last: int) -> "Schedule":
        """The schedule of layers `first` to `last`, without the last."""
        gamma, theta, beta, slope, support = (
            None if t is None else t[first:last] for t in self[:5]
        )
        weight = self.atom_weight
        if weight is not None and weight.ndim == 2:
            weight = weight[first:last]
        assert gamma is not None
        return Schedule(gamma, theta, beta, slope, support, weight, *self[6:])

    def to(self, dtype: torch.dtype) -> "Schedule":
        """The same schedule in another precision."""
        if self.gamma.dtype == dtype:
            return self
        fields = (
            t.to(dtype) if isinstance(t, Tensor) and t.is_floating_point() else t for t in self
        )
        return Schedule(*fields)  # type: ignore[arg-type]
