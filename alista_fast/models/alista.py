"""The paper's model."""

import math
from typing import Any

import torch
from torch import Tensor

from alista_fast._ops.choice import Engine
from alista_fast._ops.matrices import Matrices
from alista_fast._ops.products import exact_matmul
from alista_fast._ops.schedule import LOGARITHMIC, Schedule
from alista_fast._ops.specification import rms
from alista_fast.models.absolute import AbsoluteDecoder, Support
from alista_fast.models.dictionary import Stage
from alista_fast.models.spectrum import spectral_radius
from alista_fast.models.starting import safe_step

# Weights with longer columns than this turn slight noise into a large error, and get a ridge.
_MOST_NOISE_GAIN = 4.0
_CAUTIOUS_RIDGE = 0.03
_NOISE_MARGIN = 3.4  # in standard deviations


class ALISTA(AbsoluteDecoder):
    """ALISTA (Liu et al., 2019): analytic weights, and a step size and threshold for each layer.

    The thresholds are absolute, and start out suited to non-zeros of size about 1. After `fit`, a
    signal far larger or smaller than any in training is decoded at their scale and scaled back.

    Args:
        D: The dictionary, (N, M), with atoms as columns. A `torch.nn.Parameter` is learned.
        layers: The number of layers, K.
        support: Whether the largest entries skip the threshold, or K counts of how many do.
        sparsity: The share of non-zeros that the starting values are for. `fit` replaces it.
        ridge: The ridge of `analytic_weights`. By default there is none, as in the paper, unless D
            is ill-conditioned. Then it starts at 0.03, and `fit` chooses it.
        engine: "fused", "stepwise", "reference", or "auto" to choose from the shapes.
    """

    def __init__(
        self,
        D: Any,
        layers: int = 16,
        *,
        support: Support = True,
        sparsity: float = 0.1,
        ridge: float | None = None,
        engine: Engine = "auto",
    ) -> None:
        super().__init__(D, layers, ridge or 0.0, support, sparsity, engine)
        self._add_parameters()
        self.ridge = ridge
        if ridge is None and self.amplifies_noise():
            self.dictionary.configure([Stage(0, _CAUTIOUS_RIDGE)], sparsity)
        self.reset_parameters()

    @property
    def gamma(self) -> Tensor:
        """The step sizes, (K,)."""
        return self.log_gamma.exp()

    @torch.no_grad()
    def amplifies_noise(self) -> bool:
        """Whether the present weights are too large for noisy signals."""
        W = self._first_weights()
        return not W.is_meta and bool(W.norm(dim=0).max() > _MOST_NOISE_GAIN)

    @torch.no_grad()
    def reset_parameters(
        self, sparsity: float | None = None, amplitude: float | None = None
    ) -> None:
        """Sets starting values.

        Args:
            sparsity: The share of non-zeros.
            amplitude: Their root mean square for atoms of norm 1. By default, that of non-zeros of
                size 1 for the atoms as given.
        """
        dictionary = self.dictionary
        sparsity = dictionary.density if sparsity is None else sparsity
        gamma = torch.empty_like(self.log_gamma)
        for stage, matrices in zip(dictionary.stages, self._own_matrices(), strict=True):
            gamma[stage.first_layer :] = _stable_step(matrices)
        interference = math.sqrt(sparsity * max(1, dictionary.atoms / dictionary.measurements))
        self.log_gamma.copy_(gamma.log())
        progress = gamma.cumsum(0) - gamma
        size = rms(self.D.to(dictionary.dtype).flatten()) * math.sqrt(dictionary.measurements)
        theta = gamma * interference * (amplitude or torch.where(size == 0, 1, size))
        self.log_theta.copy_(theta.log() - 0.25 * progress)
        self.set_range(None)
        if self.follows_sparsity:
            # At 10% non-zeros, this is the paper's min(1.2 k, 13) percent of the atoms.
            k = torch.arange(1, self.layers + 1, dtype=torch.float64, device="cpu")
            percent = (1.2 * k).clamp(max=13) * sparsity / 0.1
            most = min(dictionary.atoms, dictionary.measurements)
            self.support.copy_((dictionary.atoms * percent / 100).round().clamp(max=most))

    @torch.no_grad()
    def stay_above(self, noise: Tensor) -> None:
        """Raises every threshold that would let such noise, (B, N), through."""
        floor = torch.empty_like(self.log_theta)
        for stage, matrices in zip(self.dictionary.stages, self._own_matrices(), strict=True):
            level = rms(exact_matmul(noise, matrices.W.conj())).median()
            floor[stage.first_layer :] = (_NOISE_MARGIN * level).log()
        self.log_theta.clamp_(min=self.log_gamma + floor)

    def schedule(self) -> Schedule:
        return Schedule(
            self.log_gamma,
            self.log_theta,
            support=self.support,
            fitted_range=self.fitted_range,
            flags=LOGARITHMIC,
        )

    def _add_parameters(self) -> None:
        self.log_gamma = self._scalars()

    def _own_matrices(self) -> list[Matrices]:
        """What each stage decodes with, for the model's own D."""
        return self.dictionary.matrices()[0]


def _stable_step(matrices: Matrices) -> Tensor:
    """A step that is stable even if every entry passes the threshold, as in a dense code."""
    radius = spectral_radius(matrices.W, matrices.D.mH)[0, 0]
    return safe_step(matrices).minimum(1.9 / radius)  # 2 is the limit, but the radius may be low
