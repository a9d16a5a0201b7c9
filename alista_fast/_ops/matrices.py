"""A dictionary and its weights, in the forms that the engines read."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from alista_fast._ops.products import widened
from alista_fast._ops.real_form import real_matrix
from alista_fast._ops.schedule import WIDE_PRODUCT, Schedule


class FusedMatrices(NamedTuple):
    """Real D, W and G = DᵀW. G is only a store of that product: no gradient flows through it.

    Where G is None, the kernel multiplies by D and then by W.
    """

    D: Tensor
    W: Tensor
    gram: Any


class Matrices(NamedTuple):
    """D and W, each in any form of `linear_maps`, and what is known about them."""

    D: Any
    W: Any
    fused: FusedMatrices | None = None
    wide: bool = False  # whether b W cancels so much that it must be summed in float64
    density: float = 0.1  # the expected share of non-zeros in the layers' codes

    def for_kernel(self, schedule: Schedule) -> Schedule:
        """The schedule with the flags that the fused kernel needs for these matrices."""
        return schedule._replace(flags=schedule.flags | WIDE_PRODUCT) if self.wide else schedule


def fuse(D: Tensor, W: Tensor, gram: Tensor | None = None) -> FusedMatrices:
    """Prepares D and W for the fused engine. `gram` is Dᵀ conj(W), if the caller has it."""
    if gram is None:
        # c - x G cancels, so G's own rounding sets the floor of the error.
        gram = (widened(D.detach()).T @ widened(W.detach()).conj()).to(D.dtype)
    gram = gram.detach()
    return factors(D, W)._replace(gram=real_matrix(gram) if D.is_complex() else gram)


def factors(D: Tensor, W: Tensor) -> FusedMatrices:
    """The same without G, which is too large or would take longer to form than the signals do."""
    if D.is_complex():
        return FusedMatrices(real_matrix(D.conj()), real_matrix(W.conj()), None)
    return FusedMatrices(D, W, None)


def with_aligned_rows(matrix: Tensor) -> Tensor:
    """A copy in which each row starts on a cache line, so that no vector load straddles two."""
    return padded_rows(matrix)[:, : matrix.shape[1]]


def padded_rows(matrix: Tensor) -> Tensor:
    """A copy with zeros that make each row a whole number of cache lines."""
    line = 64 // matrix.element_size()
    return torch.nn.functional.pad(matrix, (0, -matrix.shape[1] % line)).contiguous()
