"""ALISTA for a dictionary that changes from one call, or one signal, to the next."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from alista_fast._ops.checks import expect_count
from alista_fast._ops.choice import Engine
from alista_fast._ops.matrices import Matrices
from alista_fast._ops.precision import real_dtype
from alista_fast._ops.products import matmul
from alista_fast._ops.schedule import Schedule
from alista_fast.models.absolute import Support
from alista_fast.models.alista import ALISTA
from alista_fast.models.spectrum import spectral_radius
from alista_fast.weights.atoms import scale_to_atoms, unit_atoms
from alista_fast.weights.frobenius import ridge_inverse

_PRECONDITIONER_RIDGE = 0.3
_ENCODER_STEPS = (1.2, 0.7)  # in turn; together they damp eigenvalues on both sides of 1
_MOST_EIGENVALUE = 1.8  # beyond which those steps diverge
_GAIN_MARGIN = 1.1


class RobustALISTA(ALISTA):
    """Robust ALISTA (Liu et al., 2019): an encoder makes weights for each observed dictionary.

    Call it as `model(b, observed_D)`. With A the observed atoms and P = (DDᴴ + 0.3 I)⁻¹, the
    encoder starts at V = PA, repeats V ← V - ηₖ P (AAᴴV - A), and scales each column to vᴴa = 1.
    The ηₖ are learned together with ALISTA's step sizes and thresholds.

    Args:
        D: The nominal dictionary, (N, M), near which the observed ones lie.
        layers: The number of the decoder's layers, K.
        encoder_layers: The number of the encoder's layers.
        sigma: `fit` perturbs the entries of atoms of norm 1 with standard deviations up to this.
            The default is 0.5 / √N, which moves an atom by up to half its length.
        support: Whether the largest entries skip the threshold, or K counts of how many do.
        sparsity: The share of non-zeros that the starting values are for. `fit` replaces it.
        engine: "fused", "stepwise", "reference", or "auto" to choose from the shapes.
    """

    preconditioner: Tensor
    most_gain: Tensor

    def __init__(
        self,
        D: Any,
        layers: int = 16,
        *,
        encoder_layers: int = 4,
        sigma: float | None = None,
        support: Support = True,
        sparsity: float = 0.1,
        engine: Engine = "auto",
    ) -> None:
        expect_count("encoder_layers", encoder_layers)
        if sigma is not None and not 0 <= sigma < math.inf:
            raise ValueError(f"sigma is {sigma}, but must be finite and not negative")
        self.encoder_layers, self.sigma = int(encoder_layers), sigma
        # An infinite ridge spares the dictionary from solving for weights that nothing reads.
        super().__init__(
            D, layers, support=support, sparsity=sparsity, ridge=math.inf, engine=engine
        )

    def _add_parameters(self) -> None:
        super()._add_parameters()
        rows = self.dictionary.measurements
        self.log_eta = nn.Parameter(self.log_theta.new_empty(self.encoder_layers))
        self.register_buffer("preconditioner", self._new_matrices(rows, rows))
        self.register_buffer("most_gain", self.log_theta.new_empty(()))

    @property
    def eta(self) -> Tensor:
        """The encoder's step sizes."""
        return self.log_eta.exp()

    @torch.no_grad()
    def reset_parameters(
        self, sparsity: float | None = None, amplitude: float | None = None
    ) -> None:
        atoms = unit_atoms(self.D)
        self.preconditioner.copy_(
            self._pack(ridge_inverse(atoms @ atoms.mH, _PRECONDITIONER_RIDGE))
        )
        for first, step in enumerate(_ENCODER_STEPS):
            self.log_eta[first :: len(_ENCODER_STEPS)] = math.log(step)
        self.most_gain.fill_(math.inf)
        nominal = self._own_matrices()[0]
        self.most_gain.copy_(_GAIN_MARGIN * _gain(nominal.D, nominal.W)[0, 0])
        super().reset_parameters(sparsity, amplitude)

    def encode(self, atoms: Tensor) -> Tensor:
        """The weights for atoms of norm 1: one (N, M) matrix, or a stack of them."""
        # V = S A in every layer, so the layers run on the N x N matrix S.
        start = self._unpack(self.preconditioner).expand(*atoms.shape[:-1], -1)
        system = matmul(start, matmul(atoms, atoms.mH))
        # A dictionary far from the nominal one gets shorter steps, which cannot diverge.
        damping = (spectral_radius(system) / _MOST_EIGENVALUE).clamp(min=1)
        inverse = start
        for eta in self.log_eta.to(real_dtype(atoms.dtype)).exp().unbind():
            inverse = inverse + eta * (start - matmul(system, inverse) / damping)
        W = scale_to_atoms(matmul(inverse, atoms), atoms)
        # Likewise for the decoder, whose steps are stable for a gain like the nominal one.
        return W / (_gain(atoms, W) / self.most_gain).clamp(min=1)

    def _run(self, b: Tensor, stages: list[Matrices], schedule: Schedule) -> Tensor:
        atoms = stages[0].D
        matrices = Matrices(atoms, self.encode(atoms), density=self.dictionary.density)
        return super()._run(b, [matrices], schedule)

    def _weights_for(self, atoms: Tensor, ridge: float, mask: Tensor | None) -> Tensor:
        # The encoder's preconditioner is for all the rows.
        return self.encode(atoms) if mask is None else super()._weights_for(atoms, 0.0, mask)

    def _own_matrices(self) -> list[Matrices]:
        return [Matrices(self.dictionary.matrices()[0][0].D, self._first_weights())]

    def _first_weights(self) -> Tensor:
        return self.encode(self.dictionary.matrices()[0][0].D)


def _gain(atoms: Tensor, W: Tensor) -> Tensor:
    """The most that a layer with a step of 1 corrects an error by, as a multiple of it."""
    return spectral_radius(matmul(W, atoms.mH))
