"""The default decoder."""

from typing import Any

import torch
from torch import Tensor

from alista_fast._ops.checks import expect_structure
from alista_fast._ops.choice import Engine
from alista_fast._ops.schedule import ADAPTIVE, LOGARITHMIC, NONNEGATIVE, Schedule
from alista_fast.models.base import Decoder
from alista_fast.models.dictionary import Stage
from alista_fast.models.starting import CAUTIOUS, Start, false_alarm_level, safe_step


class AdaptiveALISTA(Decoder):
    """ALISTA with momentum and a firm threshold that follows each signal's residual.

    Decoding a·b gives a times the code. `functional.adaptive_alista` has the formula.

    Args:
        D: The dictionary, (N, M), with atoms as columns. A `torch.nn.Parameter` is learned.
            A `LinearOperator` stands in for a matrix.
        layers: The number of layers, K.
        nonnegative: Whether the codes are never negative.
        group_size: How many neighbouring atoms are zero or non-zero together.
        engine: "fused", "stepwise", "reference", or "auto" to choose from the shapes.

    Attributes:
        atom_weight: None, or a factor of the thresholds for each atom, (M,), which `fit` learned.
        fitted: None, or what `fit` found out: see `Fitted`.
    """

    takes_operators = True
    mask_damping = 0.2  # Its thresholds rise with the interference, so it needs little.
    atom_weight: Tensor | None

    def __init__(
        self,
        D: Any,
        layers: int = 16,
        nonnegative: bool = False,
        group_size: int = 1,
        *,
        engine: Engine = "auto",
    ) -> None:
        super().__init__(D, layers, [Stage(0, 0.03)], 0.1, engine)
        expect_structure(nonnegative, group_size, self.dictionary.atoms, self.dictionary.dtype)
        self.nonnegative, self.group_size = nonnegative, group_size
        # Logarithms, so that no optimiser can make gamma, c or s - 1 negative.
        self.log_gamma, self.log_c, self.log_excess_slope = (self._scalars() for _ in range(3))
        self.beta = self._scalars()
        self.register_buffer("atom_weight", None)
        self.reset_parameters()

    @property
    def gamma(self) -> Tensor:
        """The step sizes, (K,)."""
        return self.log_gamma.exp()

    @property
    def c(self) -> Tensor:
        """The thresholds as multiples of rms(u), (K,)."""
        return self.log_c.exp()

    @property
    def s(self) -> Tensor:
        """The firm thresholds' slopes, (K,)."""
        return 1 + self.log_excess_slope.exp()

    @torch.no_grad()
    def reset_parameters(self, start: Start = CAUTIOUS) -> None:
        """Sets starting values that suit the dictionary."""
        dictionary = self.dictionary
        gamma = torch.empty_like(self.log_gamma)
        for stage, matrices in zip(dictionary.stages, dictionary.matrices()[0], strict=True):
            gamma[stage.first_layer :] = start.step * safe_step(matrices)
        level = false_alarm_level(
            dictionary.measurements, dictionary.atoms, self.group_size, dictionary.is_complex
        )
        progress = (torch.arange(self.layers, device=gamma.device) / start.layers).clamp(max=1)
        offset, excess_slope, momentum = (
            early + (late - early) * progress
            for early, late in (start.level, start.excess_slope, start.momentum)
        )
        self.log_gamma.copy_(gamma.log())
        self.log_c.copy_((gamma * (level + offset)).log())
        self.log_excess_slope.copy_(excess_slope.log())
        self.beta.copy_(momentum)
        self.atom_weight = self.fitted = None

    def schedule(self) -> Schedule:
        flags = ADAPTIVE | LOGARITHMIC | (NONNEGATIVE if self.nonnegative else 0)
        return Schedule(
            self.log_gamma,
            self.log_c,
            self.beta,
            self.log_excess_slope,
            atom_weight=self._buffers["atom_weight"],
            group=self.group_size,
            flags=flags,
        )

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        # The state decides whether there are weights.
        if prefix + "atom_weight" in state_dict:
            if self.atom_weight is None:
                self.atom_weight = self.log_gamma.new_ones(self.dictionary.atoms)
        elif prefix + "log_c" in state_dict:
            self.atom_weight = None
        super()._load_from_state_dict(state_dict, prefix, *args)
