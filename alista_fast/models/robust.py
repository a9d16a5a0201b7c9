"""ALISTA for a dictionary that changes from one call, or one signal, to the next."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from alista_fast._ops.choice import Engine
from alista_fast._ops.engines import decode, decode_with
from alista_fast._ops.matrices import Matrices
from alista_fast._ops.precision import code_dtype, real_dtype
from alista_fast._ops.products import matmul
from alista_fast._ops.schedule import Schedule
from alista_fast.models.absolute import Support
from alista_fast.models.alista import ALISTA
from alista_fast.models.arrays import as_tensor, expect_finite, like
from alista_fast.models.base import as_rows
from alista_fast.models.spectrum import spectral_radius
from alista_fast.weights.atoms import column_dots, one_if_zero, scale_to_atoms, unit_atoms
from alista_fast.weights.frobenius import ridge_inverse

_PRECONDITIONER_RIDGE = 0.3
_ENCODER_STEPS = (1.2, 0.7)  # in turn; together they damp eigenvalues on both sides of 1
_MOST_EIGENVALUE = 1.8  # beyond which those steps diverge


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
        if not isinstance(encoder_layers, int) or encoder_layers < 1:
            raise ValueError(
                f"encoder_layers is {encoder_layers!r}, but must be a whole number of at least 1"
            )
        if sigma is not None and not 0 <= sigma < math.inf:
            raise ValueError(f"sigma is {sigma}, but must be finite and not negative")
        self.encoder_layers, self.sigma = encoder_layers, sigma
        # An infinite ridge spares the dictionary from solving for weights that nothing reads.
        super().__init__(
            D, layers, support=support, sparsity=sparsity, ridge=math.inf, engine=engine
        )

    def _add_parameters(self) -> None:
        super()._add_parameters()
        rows = self.dictionary.measurements
        self.log_eta = nn.Parameter(self.log_theta.new_empty(self.encoder_layers))
        self.register_buffer("preconditioner", self._new_matrices(rows, rows))

    @property
    def eta(self) -> Tensor:
        """The encoder's step sizes."""
        return self.log_eta.exp()

    @torch.no_grad()
    def reset_parameters(self, sparsity: float | None = None, amplitude: float = 1.0) -> None:
        atoms = unit_atoms(self.D)
        self.preconditioner.copy_(
            self._pack(ridge_inverse(atoms @ atoms.mH, _PRECONDITIONER_RIDGE))
        )
        for first, step in enumerate(_ENCODER_STEPS):
            self.log_eta[first :: len(_ENCODER_STEPS)] = math.log(step)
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
        return scale_to_atoms(matmul(inverse, atoms), atoms)

    def forward(self, b: Any, observed_D: Any = None, *, layers: int | None = None) -> Any:
        """Decodes signals that were measured with `observed_D`.

        Args:
            b: Signals, (..., N), as a tensor or an array.
            observed_D: One dictionary, (N, M); one for each signal, (..., N, M); or, for signals
                (..., S, N), one for every S of them, (..., 1, N, M). The nominal one by default.
            layers: How many of the decoder's layers to run. All of them by default.

        Returns:
            Codes for the observed atoms, (..., M), as the same kind of array as `b`.
        """
        if observed_D is None:
            return super().forward(b, layers=layers)
        if not isinstance(b, Tensor):
            with torch.no_grad():
                signals = as_tensor("b", b).to(self.dictionary.device)
                return like(b, self.forward(signals, observed_D, layers=layers))
        nominal = self.dictionary.matrices()[0][0].D
        rows, observed = as_rows(b, nominal), _as_dictionaries(observed_D, b, nominal)
        schedule = self.schedule().to(real_dtype(nominal.dtype))
        if layers is not None:
            if not 1 <= layers <= self.layers:
                raise ValueError(f"layers is {layers}, but must be from 1 to {self.layers}")
            schedule = schedule.between(0, layers)

        atoms = unit_atoms(observed).to(nominal.dtype)
        if atoms.ndim == 2:
            x = self._decode(rows, atoms, schedule)
        else:
            shared_by = 1 if b.shape[-2] == observed.shape[-3] else b.shape[-2]
            stack = atoms.flatten(0, -3)
            x = self._decode_each(rows.unflatten(0, (stack.shape[0], shared_by)), stack, schedule)
        norms = one_if_zero(column_dots(atoms, observed))[..., 0, :]
        x = x.reshape(*b.shape[:-1], x.shape[1]) / norms
        return x.to(code_dtype(b.dtype, nominal.dtype))

    def estimates(self, b: Any, observed_D: Any = None) -> Any:
        """The codes after each layer, (K, ..., M)."""
        codes = [self(b, observed_D, layers=k + 1) for k in range(self.layers)]
        return like(b, torch.stack([as_tensor("codes", x) for x in codes]))

    def _run(self, b: Tensor, stages: list[Matrices], schedule: Schedule) -> Tensor:
        return self._decode(b, stages[0].D, schedule)

    def _decode(self, b: Tensor, atoms: Tensor, schedule: Schedule) -> Tensor:
        matrices = Matrices(atoms, self.encode(atoms), density=self.dictionary.density)
        x = decode(b, matrices, schedule, self.engine).x
        assert x is not None
        return x

    def _decode_each(self, b: Tensor, atoms: Tensor, schedule: Schedule) -> Tensor:
        """Decodes (P, S, N) signals with their P dictionaries, into (P S, M) codes."""
        synthesis, analysis = atoms.mT, self.encode(atoms).conj()

        def correlate(_: int, x: Tensor | None) -> Tensor:
            residual = b if x is None else b - matmul(x.unflatten(0, b.shape[:2]), synthesis)
            return matmul(residual, analysis).flatten(0, 1)

        x = decode_with(correlate, schedule, self.engine).x
        assert x is not None
        return x

    def _own_matrices(self) -> list[Matrices]:
        return [Matrices(self.dictionary.matrices()[0][0].D, self._first_weights())]

    def _first_weights(self) -> Tensor:
        return self.encode(self.dictionary.matrices()[0][0].D)


def _as_dictionaries(observed_D: Any, b: Tensor, nominal: Tensor) -> Tensor:
    """Checks the observed dictionaries, and returns them in the nominal one's dtype."""
    observed = as_tensor("observed_D", observed_D)
    if not isinstance(observed_D, Tensor):
        observed = observed.to(nominal.device)
    batch = tuple(b.shape[:-1])
    shapes = [(*leading, *nominal.shape) for leading in ((), batch, (*batch[:-1], 1)[: len(batch)])]
    if not any(observed.ndim == len(shape) and observed.shape == shape for shape in shapes):
        hint = ". Is it transposed?" if observed.shape[-2:] == nominal.shape[::-1] else ""
        raise ValueError(
            f"observed_D has shape {tuple(observed.shape)}, but b has shape {tuple(b.shape)}, "
            f"so it must have {' or '.join(map(str, dict.fromkeys(shapes)))}{hint}"
        )
    if observed.device != nominal.device:
        raise ValueError(
            f"observed_D is on {observed.device}, but the model is on {nominal.device}"
        )
    if observed.is_complex() and not nominal.is_complex():
        raise TypeError(
            f"observed_D has dtype {observed.dtype}, but D has the real dtype {nominal.dtype}"
        )
    # Where reading values would stall a GPU or break a trace, the codes come out as NaN instead.
    traced = torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active()
    if not traced and (observed.is_cpu or not isinstance(observed_D, Tensor)):
        expect_finite("observed_D", observed)
    return observed.to(nominal.dtype)
