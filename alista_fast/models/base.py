"""What every decoder of signals shares: arrays in and out, precision, and the engine."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from alista_fast._ops.arrays import as_tensor, like
from alista_fast._ops.checks import expect_count, expect_signals, expect_tensor
from alista_fast._ops.choice import Engine, check_engine
from alista_fast._ops.engines import ZERO, decode
from alista_fast._ops.matrices import Matrices
from alista_fast._ops.operators import LinearOperator
from alista_fast._ops.precision import code_dtype, real_dtype, working_dtype
from alista_fast._ops.repeat import Verdict
from alista_fast._ops.schedule import Schedule
from alista_fast.models.dictionary import Dictionary, Stage, normalised
from alista_fast.models.fitted import Fittable
from alista_fast.models.observed import (
    Part,
    as_dictionaries,
    as_mask,
    in_parts,
    masked_operator_weights,
    masked_weights,
    weights_for,
)
from alista_fast.models.operator_dictionary import OperatorDictionary
from alista_fast.models.shortcut import forget_shortcut, try_shortcut
from alista_fast.models.solving import SolveInfo, presented, solve_rows
from alista_fast.storage.format import PathLike
from alista_fast.storage.saveable import Saveable


class Decoder(Saveable, Fittable):
    """Maps signals (..., N) to sparse codes (..., M).

    A subclass gives its `schedule`, and overrides `_run` if its layers have matrices of their own.
    """

    takes_operators = False  # whether D may be a LinearOperator
    # A mask shortens the steps by this power of the share of rows that it keeps. With 1, G keeps
    # the eigenvalues that the steps were chosen for, so the layers stay as stable as they were.
    mask_damping = 1.0

    def __init__(
        self, D: Any, layers: int, stages: Sequence[Stage], sparsity: float, engine: Engine
    ) -> None:
        super().__init__()
        expect_count("layers", layers)
        check_sparsity(sparsity)
        check_engine(engine)
        self.layers, self.engine = int(layers), engine
        is_operator = isinstance(D, LinearOperator)
        if is_operator and not self.takes_operators:
            raise TypeError(
                f"D is a LinearOperator, but {type(self).__name__} needs a matrix. "
                "Use AdaptiveALISTA, or D.to_matrix()"
            )
        self.dictionary = (OperatorDictionary if is_operator else Dictionary)(D, stages, sparsity)

    @property
    def D(self) -> Tensor:
        """The dictionary: the parameter if it is learned, and otherwise a copy."""
        return self.dictionary.as_given()

    @property
    def W(self) -> Tensor:
        """A copy of the first layers' weights, for the dictionary as given."""
        inverse_norms = self.dictionary.matrices()[1]
        return self._first_weights() * (1 if inverse_norms is None else inverse_norms)

    def schedule(self) -> Schedule:
        """The settings of every layer, for atoms of norm 1."""
        raise NotImplementedError

    def forward(
        self, b: Any, observed_D: Any = None, *, mask: Any = None, layers: int | None = None
    ) -> Any:
        """Decodes signals in the model's precision.

        Args:
            b: Signals, (..., N), as a tensor or an array.
            observed_D: What the signals were measured with, if not with the model's D: one
                dictionary, (N, M); one for each signal, (..., N, M); or, for signals (..., S, N),
                one for every S of them, (..., 1, N, M).
            mask: True where a measurement was taken, in a shape that broadcasts to that of `b`.
                The other values of `b` are ignored, and may be NaN.
            layers: How many layers to run. All of them by default.

        Returns:
            Codes, (..., M), as the same kind of array. Floating signals keep their dtype.
        """
        if not isinstance(b, Tensor):
            with torch.no_grad():
                signals = as_tensor("b", b).to(self.dictionary.device)
                return like(b, self.forward(signals, observed_D, mask=mask, layers=layers))
        if layers is observed_D is mask is None and (x := try_shortcut(self, b)) is not None:
            return x
        schedule = self.schedule()
        if layers is not None:
            if layers not in range(1, self.layers + 1):
                raise ValueError(f"layers is {layers}, but must be from 1 to {self.layers}")
            schedule = schedule.between(0, layers)
        schedule = schedule.to(real_dtype(self.dictionary.dtype))

        parts = self._split(b, observed_D, mask)
        x = _joined([part.as_given(self._run_part(part, schedule)) for part in parts])
        if b.ndim != 2:
            x = x.reshape(*b.shape[:-1], x.shape[1])
        return x if b.dtype == x.dtype else x.to(code_dtype(b.dtype, x.dtype))

    def estimates(self, b: Any, observed_D: Any = None, *, mask: Any = None) -> Any:
        """The codes after each layer, (K, ..., M)."""
        signals = b if isinstance(b, Tensor) else as_tensor("b", b).to(self.dictionary.device)
        with torch.set_grad_enabled(torch.is_grad_enabled() and signals is b):
            depths = range(1, self.layers + 1)
            return like(
                b, torch.stack([self(signals, observed_D, mask=mask, layers=k) for k in depths])
            )

    @torch.no_grad()
    def solve(
        self,
        b: Any,
        observed_D: Any = None,
        *,
        mask: Any = None,
        max_repeats: int = 100,
        tolerance: float = 1e-5,
    ) -> tuple[Any, SolveInfo]:
        """Decodes, repeats the last layer as long as each signal needs, and judges its code.

        Where `fit` found the lasso to be better than the layers, it solves that instead.

        Args:
            b: Signals, (..., N), as a tensor or an array.
            observed_D: As when calling the model.
            mask: As when calling the model. With either, the layers are used and not the lasso.
            max_repeats: The most layers to run beyond the model's own.
            tolerance: A signal is finished once ‖b - Dx‖ is this share of ‖b‖.

        Returns:
            Codes, (..., M), which carry no gradient, and a `SolveInfo`.
        """
        signals = b if isinstance(b, Tensor) else as_tensor("b", b).to(self.dictionary.device)
        verdicts = []
        for part in self._split(signals, observed_D, mask):
            found = solve_rows(self, part, max_repeats, tolerance)
            verdicts.append(found._replace(x=part.as_given(found.x)))
        return presented(b, signals, Verdict(*map(_joined, zip(*verdicts, strict=True))))

    def _split(self, b: Tensor, observed_D: Any, mask: Any) -> Iterator[Part]:
        """Checks a call, and gives its signals with their matrices, in one part or more."""
        dictionary = self.dictionary
        stages, inverse_norms = dictionary.matrices()
        D = stages[0].D
        rows = as_rows(b, D)
        if observed_D is None and mask is None:
            yield Part(rows, stages, inverse_norms)
            return
        given = D if observed_D is None else as_dictionaries(observed_D, b, D)
        mask = None if mask is None else as_mask(mask, b)
        for signals, atoms, kept in in_parts(rows, given, mask):
            if observed_D is not None:
                atoms, inverse_norms = normalised(atoms)
            weights = (self._weights_for(atoms, stage.ridge, kept) for stage in dictionary.stages)
            stages = [Matrices(atoms, W, None, True, dictionary.density) for W in weights]
            yield Part(signals, stages, inverse_norms, kept, is_observed=True)

    def _run_part(self, part: Part, schedule: Schedule) -> Tensor:
        """Matrices that were made for the signals take the place of a subclass's own."""
        run = Decoder._run if part.is_observed else type(self)._run
        return run(self, part.b, part.stages, schedule)

    def _run(self, b: Tensor, stages: list[Matrices], schedule: Schedule) -> Tensor:
        """Decodes (B, N) signals into codes for atoms of norm 1."""
        state: Any = ZERO
        parts = self._parts(stages, schedule)
        for i, part in enumerate(parts):
            state = decode(b, *part, self.engine, state, keep_previous=i + 1 < len(parts))
        return state.x

    def _parts(self, stages: list[Matrices], schedule: Schedule) -> list[tuple[Matrices, Schedule]]:
        """Each stage's matrices with its layers."""
        if len(stages) == 1:
            return [(stages[0], schedule)]
        layers = schedule.gamma.shape[0]
        firsts = [stage.first_layer for stage in self.dictionary.stages]
        spans = zip(stages, firsts, [*firsts[1:], layers], strict=True)
        return [
            (held, schedule.between(first, last)) for held, first, last in spans if first < layers
        ]

    def _replayable_parts(self) -> list[tuple[Matrices, Schedule]]:
        """All that `_run` does, or nothing if a subclass has another."""
        if type(self)._run is not Decoder._run or self.dictionary.is_learned:
            return []
        return self._parts(self.dictionary.matrices()[0], self.schedule())

    def __setattr__(self, name: str, value: Any) -> None:
        forget_shortcut(self)
        super().__setattr__(name, value)

    def _first_weights(self) -> Tensor:
        """The W of the first layer's u = b conj(W), for atoms of norm 1."""
        return self.dictionary.matrices()[0][0].W

    def _weights_for(self, atoms: Any, ridge: float, mask: Tensor | None) -> Any:
        """A stage's W for other unit atoms than the model's, or for some of their rows."""
        if mask is None:
            return weights_for(atoms, ridge)
        if isinstance(atoms, LinearOperator):
            samples = self.dictionary.get_buffer("samples")
            return masked_operator_weights(atoms, samples, mask, self.mask_damping)
        return masked_weights(atoms, ridge, mask, self.mask_damping)

    def _scalars(self) -> nn.Parameter:
        """A parameter with one value for each layer."""
        dtype, device = real_dtype(self.dictionary.dtype), self.dictionary.device
        return nn.Parameter(torch.zeros(self.layers, dtype=dtype, device=device))

    def save(self, path: PathLike) -> None:
        """Writes the model to one safetensors file, atomically, for `alista_fast.load`."""
        if isinstance(self.dictionary, OperatorDictionary):
            raise TypeError(
                "D is a LinearOperator, whose callables no file can hold. Save the model's "
                "state_dict, and load it into a new model of the same operator"
            )
        super().save(path)

    @classmethod
    def _dictionary_in(cls, state: dict[str, Tensor]) -> Tensor:
        D = state["dictionary._D"]
        return D if D.ndim == 2 else torch.view_as_complex(D.to(working_dtype(D.dtype)))

    def extra_repr(self) -> str:
        return f"layers={self.layers}"


def _joined(parts: Sequence[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(tuple(parts))


def as_rows(b: Tensor, D: Tensor) -> Tensor:
    """Checks signals against a dictionary, and returns them as (B, N) in its dtype."""
    measurements, atoms = D.shape
    if b.layout is not torch.strided:
        expect_tensor("b", b)
    expect_signals(b, measurements, atoms)
    if b.device != D.device:
        raise ValueError(f"b is on {b.device}, but the model is on {D.device}")
    if b.dtype != D.dtype:
        if b.is_complex() and not D.is_complex():
            raise TypeError(
                f"b has dtype {b.dtype}, but D has the real dtype {D.dtype}. "
                "For complex codes, build the model from a complex copy of D"
            )
        b = b.to(D.dtype)
    return b if b.ndim == 2 else b.reshape(-1, measurements)


def check_sparsity(sparsity: float) -> None:
    """Raises unless `sparsity` is a share of non-zeros."""
    if not 0 < sparsity <= 1:
        raise ValueError(
            f"sparsity is {sparsity}, but must be the fraction of non-zeros, above 0 and at most 1"
        )
