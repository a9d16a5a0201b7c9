"""What the paper's models share: absolute thresholds, support counts and the fitted range."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from alista_fast._ops.checks import expect_counts
from alista_fast._ops.choice import Engine
from alista_fast._ops.precision import real_dtype
from alista_fast._ops.products import exact_matmul
from alista_fast._ops.specification import rms
from alista_fast.models.base import Decoder
from alista_fast.models.dictionary import Stage

Support = bool | Sequence[int]

# The margin keeps every signal like the examples with the paper's model.
_RANGE_MARGIN = 1.5


class AbsoluteDecoder(Decoder):
    """A decoder whose thresholds are numbers, which suit signals of one scale.

    They start out suited to non-zeros of size about 1. After `fit`, a signal far larger or smaller
    than any in training is decoded at their scale and scaled back.
    """

    support: Tensor
    fitted_range: Tensor

    def __init__(
        self, D: Any, layers: int, ridge: float, support: Support, sparsity: float, engine: Engine
    ) -> None:
        super().__init__(D, layers, [Stage(0, ridge)], sparsity, engine)
        # Logarithms, so that no optimiser can make a threshold negative.
        self.log_theta = self._scalars()
        self.follows_sparsity = support is True
        counts = [0] * layers if isinstance(support, bool) else list(support)
        expect_counts(counts, self.dictionary.atoms)
        if len(counts) != layers:
            raise ValueError(f"support has {len(counts)} counts, but there are {layers} layers")
        self.register_buffer("support", torch.tensor(counts, device=self.dictionary.device))
        self.register_buffer("fitted_range", self.log_theta.new_empty(3))

    @property
    def theta(self) -> Tensor:
        """The thresholds, (K,), for atoms of norm 1."""
        return self.log_theta.exp()

    @torch.no_grad()
    def set_range(self, signals: Tensor | None) -> None:
        """Records the scale of the (B, N) signals that the thresholds suit. None means any."""
        self.fitted_range.copy_(torch.tensor([0, 1, math.inf], device="cpu"))
        if signals is None:
            return
        levels = rms(exact_matmul(signals, self._first_weights().conj()))[:, 0]
        if len(levels := levels[levels > 0]):
            low, high = levels.min() / _RANGE_MARGIN, levels.max() * _RANGE_MARGIN
            self.fitted_range.copy_(torch.stack((low, levels.median(), high)))

    def _option(self, name: str) -> Any:
        # The state has the counts themselves.
        renamed = {"support": self.follows_sparsity, "sparsity": self.dictionary.density}
        return renamed[name] if name in renamed else super()._option(name)

    def _new_matrices(self, *shape: int) -> Tensor:
        """Storage. Complex entries are pairs, as Module.to(torch.float32) would drop their half."""
        pair = (2,) if self.dictionary.is_complex else ()
        return self.log_theta.new_empty(*shape, *pair)

    def _unpack(self, stored: Tensor) -> Tensor:
        """Matrices from `_new_matrices` in the layers' dtype: a view, if their precision agrees."""
        stored = stored.to(real_dtype(self.dictionary.dtype))
        return torch.view_as_complex(stored) if self.dictionary.is_complex else stored

    def _pack(self, matrices: Tensor) -> Tensor:
        """The inverse of `_unpack`."""
        return torch.view_as_real(matrices.resolve_conj()) if matrices.is_complex() else matrices
