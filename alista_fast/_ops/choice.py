"""Which engine runs a problem. The choice rests on shapes, never on the signals' values."""

import math
from typing import Literal, NamedTuple, get_args

import torch
from torch import Tensor

from alista_fast._ops import native
from alista_fast._ops.matrices import Matrices
from alista_fast._ops.registration import is_exporting_to_onnx
from alista_fast._ops.sparse_product import MOST_DENSITY, suits_kernel

Engine = Literal["auto", "fused", "stepwise", "reference"]
Form = Literal["fused", "factored", "stepwise"]
"""How kernels run a problem. "factored" is the fused engine with D and W in the place of G."""

_MOST_GRAM_BYTES = 2**29
_TYPICAL_BATCH = 256  # Stands in while compiling, so that one graph serves every batch size.


class _Speeds(NamedTuple):
    """Rough costs in nanoseconds, with the whole device at work. Only their ratios matter."""

    multiply_add: float  # in a large float32 library product
    reads: tuple[tuple[float, float], ...]  # (bytes up to, cost of a byte) for each cache level
    copy: float  # of a byte, as a product lays out its matrix
    layer: float  # the calls and launches of one stepwise layer
    entry: float  # in one elementwise pass by torch
    workers: int  # how many signals the fused engine takes at once

    def byte(self, among: float) -> float:
        """The cost of a byte that is read again after so many others."""
        for limit, cost in self.reads:
            if among <= limit:
                return cost
        raise AssertionError("the last level has no limit")

    def reading(self, size: float) -> float:
        return size * self.byte(size)


_CPU = _Speeds(0.012, ((2**20, 0.007), (2**25, 0.009), (math.inf, 0.025)), 0.09, 100_000, 0.4, 2)
_CUDA = _Speeds(0.00005, ((2**25, 0.0002), (math.inf, 0.0004)), 0.0004, 80_000, 0.003, 128)


def check_engine(engine: str) -> None:
    """Raises unless `engine` names one."""
    if engine not in get_args(Engine):
        raise ValueError(f"engine is {engine!r}, but must be one of {get_args(Engine)}")


def gram_fits(D: Tensor) -> bool:
    """Whether G is small enough to keep."""
    return _gram_bytes(D) <= _MOST_GRAM_BYTES


def needs_reference(b: Tensor, engine: Engine) -> bool:
    """Whether plain torch must do the work."""
    if engine == "reference" or not native.has_kernels(b):
        return True
    return is_exporting_to_onnx()


def choose_form(b: Tensor, matrices: Matrices, layers: int, engine: Engine) -> Form:
    """The form that should be fastest, unless an engine is named."""
    if engine != "auto":
        return "fused" if engine == "fused" else "stepwise"
    costs = _Costs(b, matrices)
    fused, stepwise = costs.fused(layers), costs.stepwise(layers)
    if costs.factored(layers) < min(fused, stepwise):
        return "factored"
    return "fused" if fused <= stepwise else "stepwise"


def prefers_fused(b: Tensor, matrices: Matrices, layers: int, passes: int = 0) -> bool:
    """Whether layers on G should beat stepwise ones that add `passes` over the codes."""
    costs = _Costs(b, matrices)
    return costs.fused(layers) <= costs.stepwise(layers, passes)


def gram_is_cheaper(b: Tensor, matrices: Matrices) -> bool:
    """Whether a stepwise layer should multiply by G, not by D and then W."""
    costs = _Costs(b, matrices)
    return costs.by_gram() <= costs.by_factors()


class _Costs:
    """The time of each way to run a problem, which is infinite where that way is closed."""

    def __init__(self, b: Tensor, matrices: Matrices) -> None:
        self.matrices, D = matrices, matrices.D
        self.speeds = _CUDA if b.is_cuda else _CPU
        self.batch = _TYPICAL_BATCH if torch.compiler.is_compiling() else b.shape[0]
        self.measurements, self.atoms = D.shape
        self.parts = 2 if D.is_complex() else 1  # of a number
        self.gram_bytes = _gram_bytes(D)
        self.matrix_bytes = self.measurements * self.atoms * D.element_size()
        self.learns_matrices = D.requires_grad or matrices.W.requires_grad
        self.skips_zeros = matrices.density <= MOST_DENSITY and suits_kernel(self.batch, D)

    def fused(self, layers: int) -> float:
        speeds, product = self.speeds, self._product(self.matrix_bytes)
        # A signal reads nearly the same rows in each layer, so only two readings are from afar.
        rows = self.matrices.density * self.gram_bytes
        signal = 2 * rows * speeds.byte(self.gram_bytes) + (layers - 2) * speeds.reading(rows)
        running = max(self.batch, speeds.workers) * (product + signal)
        if self.matrices.fused is not None:
            return running
        if self.gram_bytes > _MOST_GRAM_BYTES:
            return math.inf
        forming = 2 * self.atoms * product + 4 * self.gram_bytes * speeds.copy
        return speeds.layer / 2 + forming + running

    def factored(self, layers: int) -> float:
        # The kernel keeps the residual in a row that is as long as a code, and the gradients of D
        # and W go through that of G.
        if self.measurements > self.atoms or (self.learns_matrices and torch.is_grad_enabled()):
            return math.inf
        speeds = self.speeds
        layer = speeds.reading((1 + self.matrices.density) * self.parts * self.matrix_bytes)
        transposing = 0 if self.matrices.fused else 3 * self.matrix_bytes * speeds.copy
        return transposing + max(self.batch, speeds.workers) * (layers + 1) * layer

    def stepwise(self, layers: int, passes: int = 0) -> float:
        entries = (1 + passes) * self.batch * self.atoms * self.speeds.entry
        return layers * (self.speeds.layer + entries + min(self.by_gram(), self.by_factors()))

    def by_gram(self) -> float:
        matrices = self.matrices
        if matrices.fused is None or matrices.wide or self.learns_matrices or self.parts > 1:
            return math.inf
        return self._times_codes(self.gram_bytes)

    def by_factors(self) -> float:
        return self._times_codes(self.matrix_bytes) + self._times_signals(self.matrix_bytes)

    def _times_codes(self, size: int) -> float:
        if not self.skips_zeros:
            return self._times_signals(size)
        near = self.batch * self.matrices.density * size * self.speeds.byte(0)
        return size * self.speeds.copy + near

    def _times_signals(self, size: int) -> float:
        return self.batch * self._product(size) + size * self.speeds.copy

    def _product(self, size: int) -> float:
        """One row times a matrix of this size, in a library's product."""
        return size * self.speeds.multiply_add * self.parts / 4


def _gram_bytes(D: Tensor) -> int:
    return D.shape[1] ** 2 * D.element_size() * (2 if D.is_complex() else 1)
