"""Checks the arguments of the public ops, and states them as a schedule for an engine."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from alista_fast._ops.checks import (
    expect,
    expect_counts,
    expect_finite,
    expect_signals,
    expect_stack,
    expect_structure,
    expect_tensor,
    is_at_hand,
)
from alista_fast._ops.choice import Engine, check_engine
from alista_fast._ops.engines import decode
from alista_fast._ops.linear_maps import Map, is_matrix
from alista_fast._ops.matrices import Matrices, fuse
from alista_fast._ops.operators import LinearOperator
from alista_fast._ops.precision import code_dtype, in_precision, real_dtype, working_dtype
from alista_fast._ops.schedule import NONNEGATIVE, Schedule, State


class Problem:
    """The signals and matrices of one call. The other arguments are checked against them."""

    def __init__(self, b: Tensor, D: Map, W: Map, gram: Tensor | None) -> None:
        expect_tensor("b", b)
        if not isinstance(D, LinearOperator):
            expect_tensor("D", D)
        if len(D.shape) < 2 or 0 in D.shape[-2:]:
            raise ValueError(f"D has shape {tuple(D.shape)}, but must have (N, M), both positive")
        measurements, self.atoms = D.shape[-2:]
        expect_signals(b, measurements, self.atoms)
        self.dtype, self.device = working_dtype(D.dtype), D.device
        self.real_dtype = real_dtype(self.dtype)
        self.code_dtype = code_dtype(b.dtype, self.dtype)
        self.batch_shape = b.shape[:-1]
        self.b = self.checked("b", b, b.shape).reshape(-1, measurements)
        self.matrices = Matrices(self._map("D", D, b), self._map("W", W, b))
        if gram is not None:
            if not (is_matrix(D) and is_matrix(W)):
                raise ValueError("gram was given, but D and W are not one (N, M) matrix each")
            gram = self.checked("gram", gram, (self.atoms, self.atoms))
            self.matrices = self.matrices._replace(fused=fuse(*self.matrices[:2], gram))

    def _map(self, name: str, given: Map, b: Tensor) -> Map:
        """Checks D or W, and returns it in a form of `linear_maps`."""
        shape = (b.shape[-1], self.atoms)
        if isinstance(given, LinearOperator):
            expect(name, given, shape, self.dtype, self.device)
            return given
        expect_tensor(name, given)
        if given.ndim > 2:
            expect_stack(name, given, b, shape)
        matrix = self.checked(name, given, (*given.shape[:-2], *shape))
        if is_at_hand(matrix):
            expect_finite(name, matrix)
        elif name == "D" and matrix.ndim == 2:
            # The fused engine reads only some of G, so it could miss a NaN in D.
            self.b = torch.where(matrix.isfinite().all(), self.b, torch.nan)
        return matrix if matrix.ndim == 2 else matrix.flatten(0, -3)

    def checked(self, name: str, tensor: Tensor, shape: Any, real: bool = False) -> Tensor:
        """The tensor in the working precision, if that takes no choice between precisions."""
        expect_tensor(name, tensor)
        dtype = self.real_dtype if real else self.dtype
        if tensor.dtype != dtype:
            tensor = in_precision(tensor, dtype)
        expect(name, tensor, shape, dtype, self.device)
        return tensor

    def step_sizes(self, gamma: Tensor) -> Tensor:
        """Checks gamma, whose length is the number of layers from here on."""
        expect_tensor("gamma", gamma)
        if gamma.ndim != 1 or gamma.shape[0] == 0:
            raise ValueError(f"gamma has shape {tuple(gamma.shape)}, but must have (K,), K > 0")
        self.layers = gamma.shape[0]
        return self.scalars("gamma", gamma)

    def scalars(self, name: str, values: Tensor) -> Tensor:
        """Checks one real value for each layer."""
        return self.checked(name, values, (self.layers,), real=True)

    def thresholds(self, name: str, values: Tensor) -> tuple[Tensor | None, Tensor | None]:
        """A schedule's `theta` and `atom_weight`, from (K,) or (K, M) thresholds."""
        expect_tensor(name, values)
        if values.ndim < 2:
            return self.scalars(name, values), None
        return None, self.checked(name, values, (self.layers, self.atoms), real=True)

    def counts(self, support: Sequence[int] | Tensor | None, group_size: int) -> Tensor | None:
        """A schedule's `support`. The kernels check the values that cannot be read here."""
        if support is None:
            return None
        if not isinstance(support, Tensor):
            expect_counts(support, self.atoms // group_size)
            support = torch.tensor(list(support), dtype=torch.int64, device="cpu")
        elif support.ndim == 1 and is_at_hand(support):
            expect_counts(support.tolist(), self.atoms // group_size)
        if not (support.is_floating_point() or support.is_complex()):
            device = self.device if support.is_cpu else support.device
            support = support.to(device, torch.int64, non_blocking=True)
        expect("support", support, (self.layers,), torch.int64, self.device)
        return support

    def flags(self, nonnegative: bool, group_size: int) -> int:
        """Checks the structure asked of the codes, and returns its flags."""
        expect_structure(nonnegative, group_size, self.atoms, self.dtype)
        return NONNEGATIVE if nonnegative else 0

    def codes(self, name: str, x: Tensor | None) -> Tensor | None:
        """Checks starting codes, and gives them one batch axis."""
        if x is None:
            return None
        return self.checked(name, x, (*self.batch_shape, self.atoms)).reshape(-1, self.atoms)

    def decode(
        self, schedule: Schedule, engine: Engine, start: State, keep_previous: bool = False
    ) -> tuple[Tensor, ...]:
        """Runs the schedule, and returns x, and x_previous if kept, in the caller's shape."""
        check_engine(engine)
        x, previous = decode(self.b, self.matrices, schedule, engine, start, keep_previous)
        assert x is not None
        results = [x]
        if keep_previous:
            results.append(torch.zeros_like(x) if previous is None else previous)
        return tuple(t.reshape(*self.batch_shape, self.atoms).to(self.code_dtype) for t in results)
