"""The models that learn their matrices. Each can express an ALISTA, and starts as one."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from alista_fast._ops.choice import Engine
from alista_fast._ops.engines import decode, decode_in_chunks
from alista_fast._ops.linear_maps import analyse, residual
from alista_fast._ops.matrices import Matrices
from alista_fast._ops.products import exact_matmul
from alista_fast._ops.schedule import LOGARITHMIC, Correlate, Schedule
from alista_fast.models.absolute import AbsoluteDecoder, Support
from alista_fast.models.alista import ALISTA


class LearnedDecoder(AbsoluteDecoder):
    """A decoder with matrices among its parameters. They are for atoms of norm 1."""

    ties_weights = True  # whether all layers correlate b with one W

    def __init__(
        self,
        D: Any,
        layers: int = 16,
        *,
        support: Support = True,
        sparsity: float = 0.1,
        engine: Engine = "auto",
    ) -> None:
        # An infinite ridge spares the dictionary from solving for weights that nothing reads.
        super().__init__(D, layers, math.inf, support, sparsity, engine)
        self._add_parameters(self.dictionary.measurements, self.dictionary.atoms)
        self.reset_parameters()

    def new_alista(self) -> ALISTA:
        """An untrained ALISTA with this model's dictionary, depth and support selection."""
        support = self.follows_sparsity or self._fixed_counts()
        return ALISTA(
            self.D.detach(), self.layers, support=support, sparsity=self.dictionary.density
        )

    def reset_parameters(self) -> None:
        """Makes the model equal to an untrained ALISTA."""
        self.start_from(self.new_alista())

    @torch.no_grad()
    def start_from(self, alista: ALISTA) -> None:
        """Takes over the layers of a model from `new_alista`, and accepts signals of any scale."""
        stages = zip(alista.dictionary.stages, alista.dictionary.matrices()[0], strict=True)
        weights: list[Tensor] = []
        for stage, matrices in stages:
            weights[stage.first_layer :] = [matrices.W] * (self.layers - stage.first_layer)
        self.support.copy_(alista.support)
        self.log_theta.copy_(alista.log_theta)
        self.set_range(None)
        self._express(alista.gamma, matrices.D, weights)

    def schedule(self) -> Schedule:
        return Schedule(
            self._log_steps(),
            self.log_theta,
            support=self.support,
            fitted_range=self.fitted_range,
            flags=LOGARITHMIC,
        )

    def _log_steps(self) -> Tensor:
        return torch.zeros_like(self.log_theta)

    def _fixed_counts(self) -> Support:
        return False if self.support.is_meta else self.support.tolist()

    def _first_weights(self) -> Tensor:
        weights = self._unpack(self.get_parameter("weights"))
        return weights if self.ties_weights else weights[0]

    def _add_parameters(self, measurements: int, atoms: int) -> None:
        raise NotImplementedError

    def _express(self, gamma: Tensor, D: Tensor, weights: list[Tensor]) -> None:
        """Sets the parameters so that layer k computes x + γₖ (b - x Dᵀ) conj(Wₖ)."""
        raise NotImplementedError

    def _weights_for(self, atoms: Tensor, ridge: float, mask: Tensor | None) -> Tensor:
        raise TypeError(
            f"{type(self).__name__} takes no mask or observed_D, since its matrices were learned "
            "for one dictionary. Use AdaptiveALISTA"
        )

    def _run(self, b: Tensor, stages: list[Matrices], schedule: Schedule) -> Tensor:
        correlation_of = partial(self._correlation, stages[0].D)
        x = decode_in_chunks(b, correlation_of, self.dictionary.atoms, schedule, self.engine).x
        assert x is not None
        return x

    def _correlation(self, D: Tensor, b: Tensor) -> Correlate:
        """Each layer's u, for a model whose layers have matrices of their own."""
        raise NotImplementedError


class TiLISTA(LearnedDecoder):
    """Tied LISTA (Liu et al., 2019): ALISTA with one learned W. It has NM + 2K parameters.

    The arguments are those of `ALISTA`, without the ridge.
    """

    @property
    def gamma(self) -> Tensor:
        """The step sizes, (K,)."""
        return self.log_gamma.exp()

    def _add_parameters(self, measurements: int, atoms: int) -> None:
        self.log_gamma = self._scalars()
        self.weights = nn.Parameter(self._new_matrices(measurements, atoms))

    def _express(self, gamma: Tensor, D: Tensor, weights: list[Tensor]) -> None:
        self.log_gamma.copy_(gamma.log())
        self.weights.copy_(self._pack(weights[0]))

    def _log_steps(self) -> Tensor:
        return self.log_gamma

    def _run(self, b: Tensor, stages: list[Matrices], schedule: Schedule) -> Tensor:
        matrices = stages[0]._replace(W=self._unpack(self.weights), fused=None, wide=True)
        x = decode(b, matrices, schedule, self.engine).x
        assert x is not None
        return x


class LISTACPSS(LearnedDecoder):
    """LISTA with coupled weights and support selection (Chen et al., 2018).

    Layer k thresholds x + (b - x Dᵀ) conj(Wₖ). It has KNM + K parameters. The arguments are those
    of `ALISTA` without the ridge, and there is no fused engine.
    """

    ties_weights = False

    def _add_parameters(self, measurements: int, atoms: int) -> None:
        self.weights = nn.Parameter(self._new_matrices(self.layers, measurements, atoms))

    def _express(self, gamma: Tensor, D: Tensor, weights: list[Tensor]) -> None:
        self.weights.copy_(self._pack(gamma[:, None, None] * torch.stack(weights)))

    def _correlation(self, D: Tensor, b: Tensor) -> Correlate:
        weights, engine = self._unpack(self.weights).unbind(), self.engine
        return lambda k, x: analyse(residual(b, x, D, engine), weights[k], engine)


class LISTACP(LISTACPSS):
    """LISTA with coupled weights (Chen et al., 2018): `LISTACPSS` without support selection."""

    def __init__(
        self, D: Any, layers: int = 16, *, sparsity: float = 0.1, engine: Engine = "auto"
    ) -> None:
        super().__init__(D, layers, support=False, sparsity=sparsity, engine=engine)


class LISTA(LearnedDecoder):
    """LISTA (Gregor and LeCun, 2010), with a matrix Sₖ for each layer.

    Layer k soft-thresholds aₖ b conj(W) + x Sₖ. The fixed `scales` aₖ add nothing to what the last
    layer can compute, as Sₖ and θₖ could absorb them, but keep each layer's x an estimate of the
    code. It has KM² + NM + K parameters, of which S₀ only ever meets the zero start. The arguments
    are those of `ALISTA` without the ridge and `support`, and there is no fused engine.
    """

    scales: Tensor

    def __init__(
        self, D: Any, layers: int = 16, *, sparsity: float = 0.1, engine: Engine = "auto"
    ) -> None:
        super().__init__(D, layers, support=False, sparsity=sparsity, engine=engine)

    def _add_parameters(self, measurements: int, atoms: int) -> None:
        self.weights = nn.Parameter(self._new_matrices(measurements, atoms))
        self.recurrent_weights = nn.Parameter(self._new_matrices(self.layers, atoms, atoms))
        self.register_buffer("scales", torch.ones_like(self.log_theta))

    def _express(self, gamma: Tensor, D: Tensor, weights: list[Tensor]) -> None:
        gram = exact_matmul(D.T, weights[0].conj())
        identity = torch.eye(len(gram), dtype=gram.dtype, device=gram.device)
        for step, recurrent in zip(gamma, self.recurrent_weights, strict=True):
            recurrent.copy_(self._pack(identity - step * gram))
        self.weights.copy_(self._pack(gamma[0] * weights[0]))
        self.scales.copy_(gamma / gamma[0])

    def _correlation(self, D: Tensor, b: Tensor) -> Correlate:
        drive = analyse(b, self._unpack(self.weights), self.engine)
        recurrent = self._unpack(self.recurrent_weights).unbind()

        def correlate(k: int, x: Tensor | None) -> Tensor:
            if x is None:
                return drive
            # aₖ b conj(W) + x Sₖ - x, since the engines add x.
            return residual(self.scales[k] * drive - x, -x, recurrent[k].T, self.engine)

        return correlate
