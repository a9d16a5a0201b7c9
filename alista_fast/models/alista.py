"""The paper's model."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from alista_fast._ops.checks import expect_counts
from alista_fast._ops.choice import Engine
from alista_fast._ops.schedule import LOGARITHMIC, Schedule
from alista_fast.models.base import Decoder
from alista_fast.models.dictionary import Stage
from alista_fast.models.starting import safe_step


class ALISTA(Decoder):
    """ALISTA (Liu et al., 2019): analytic weights, and a step size and threshold for each layer.

    The thresholds are absolute, and start out suited to non-zeros of size about 1. After `fit`, a
    signal far larger or smaller than any in training is decoded at their scale and scaled back.

    Args:
        D: The dictionary, (N, M), with atoms as columns. A `torch.nn.Parameter` is learned.
        layers: The number of layers, K.
        support: Whether the largest entries skip the threshold, or K counts of how many do.
        sparsity: The share of non-zeros that the starting values are for. `fit` replaces it.
        ridge: The ridge of `analytic_weights`.
        engine: "fused", "stepwise", "reference", or "auto" to choose from the shapes.
    """

    support: Tensor
    fitted_range: Tensor

    def __init__(
        self,
        D: Any,
        layers: int = 16,
        *,
        support: bool | Sequence[int] = True,
        sparsity: float = 0.1,
        ridge: float = 0.0,
        engine: Engine = "auto",
    ) -> None:
        super().__init__(D, layers, [Stage(0, ridge)], sparsity, engine)
        # Logarithms, so that no optimiser can make a step or a threshold negative.
        self.log_gamma, self.log_theta = self._scalars(), self._scalars()
        self.follows_sparsity = support is True
        counts = [0] * layers if isinstance(support, bool) else list(support)
        expect_counts(counts, self.dictionary.atoms)
        if len(counts) != layers:
            raise ValueError(f"support has {len(counts)} counts, but there are {layers} layers")
        self.register_buffer("support", torch.tensor(counts, device=self.dictionary.device))
        self.register_buffer("fitted_range", self.log_gamma.new_empty(3))
        self.reset_parameters(sparsity)

    @property
    def gamma(self) -> Tensor:
        """The step sizes, (K,)."""
        return self.log_gamma.exp()

    @property
    def theta(self) -> Tensor:
        """The thresholds, (K,), for atoms of norm 1."""
        return self.log_theta.exp()

    @torch.no_grad()
    def reset_parameters(self, sparsity: float | None = None, amplitude: float = 1.0) -> None:
        """Sets starting values for this share of non-zeros, whose root mean square is given."""
        dictionary = self.dictionary
        sparsity = dictionary.density if sparsity is None else sparsity
        k = torch.arange(self.layers, device=dictionary.device)
        step = safe_step(dictionary.matrices()[0][0])
        interference = math.sqrt(sparsity * max(1, dictionary.atoms / dictionary.measurements))
        self.log_gamma.copy_(step.log().expand(self.layers))
        self.log_theta.copy_((step * amplitude * interference).log() - 0.25 * k * step)
        self.fitted_range.copy_(torch.tensor([0, 1, math.inf], device="cpu"))
        if self.follows_sparsity:
            # At 10% non-zeros, this is the paper's min(1.2 k, 13) percent of the atoms.
            percent = (1.2 * (k + 1).double()).clamp(max=13) * sparsity / 0.1
            most = min(dictionary.atoms, dictionary.measurements)
            self.support.copy_((dictionary.atoms * percent / 100).round().clamp(max=most))

    def schedule(self) -> Schedule:
        return Schedule(
            self.log_gamma,
            self.log_theta,
            support=self.support,
            fitted_range=self.fitted_range,
            flags=LOGARITHMIC,
        )
