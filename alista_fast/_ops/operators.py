"""A dictionary that is known only by what it does."""

from collections.abc import Callable
from numbers import Integral

import torch
from torch import Tensor

from alista_fast._ops.checks import expect, expect_tensor
from alista_fast._ops.precision import without_autocast, working_dtype

# Far above rounding, even in TF32, and far below any mistake of scale or sign.
_MOST_ADJOINT_ERROR = 0.01
_ADJOINT_PROBES = 4


class LinearOperator:
    """Stands in for an (N, M) dictionary D that is too large to store, or has a fast product.

    Both callables are written in torch, treat each row on its own, and return the dtype that they
    are given. Gradients pass through them. The constructor checks that they are adjoint.

    Args:
        forward: Maps codes x, (B, M), to signals x Dᵀ, (B, N).
        adjoint: Maps signals r, (B, N), to r conj(D), (B, M).
        shape: (N, M).
        dtype: That of the signals and codes.
        device: Where the callables work. Torch's default device by default.
    """

    def __init__(
        self,
        forward: Callable[[Tensor], Tensor],
        adjoint: Callable[[Tensor], Tensor],
        shape: tuple[int, int],
        *,
        dtype: torch.dtype = torch.float32,
        device: torch.device | str | None = None,
    ) -> None:
        if len(shape) != 2 or not all(isinstance(n, Integral) and n > 0 for n in shape):
            raise ValueError(f"shape is {shape}, but must be (N, M), both positive")
        if not isinstance(dtype, torch.dtype) or working_dtype(dtype) != dtype:
            raise TypeError(f"dtype is {dtype}, but must be torch's float32, float64 or complex")
        self._forward, self._adjoint = forward, adjoint
        self.shape = int(shape[0]), int(shape[1])
        self.dtype, self.device = dtype, torch.empty(0, device=device).device
        self._expect_adjoint()

    def forward(self, x: Tensor) -> Tensor:
        """The signals (..., N) of codes (..., M)."""
        return _apply("forward", self._forward, x, self.shape[1], self.shape[0])

    def adjoint(self, r: Tensor) -> Tensor:
        """The correlations (..., M) of signals (..., N) with the atoms."""
        return _apply("adjoint", self._adjoint, r, *self.shape)

    def to_matrix(self) -> Tensor:
        """D itself, (N, M)."""
        identity = torch.eye(self.shape[0], dtype=self.dtype, device=self.device)
        return self.adjoint(identity).conj().resolve_conj()

    def is_complex(self) -> bool:
        """Whether signals and codes are complex."""
        return self.dtype.is_complex

    def __mul__(self, factors: Tensor | float) -> "LinearOperator":
        """Scales the atoms by a real number, or by one each, (M,), as for a matrix."""
        return ScaledOperator(self, factors, self.dtype, self.device)

    def __repr__(self) -> str:
        return f"LinearOperator(shape={self.shape}, dtype={self.dtype}, device={self.device})"

    @torch.no_grad()
    def _expect_adjoint(self) -> None:
        generator = torch.Generator().manual_seed(0)
        x, other = (normal_rows(self, _ADJOINT_PROBES, n, generator) for n in self.shape[::-1])
        b = self.forward(x)
        peak = b.abs().amax()
        if not peak.isfinite():
            raise ValueError(f"forward gave {peak} for finite codes, but must give finite signals")
        # With r = b the products are large, so that a wrong scale shows.
        r = b / peak + other * (b / peak).square().abs().mean().sqrt() if peak > 0 else other
        left, right = torch.linalg.vecdot(r, b), torch.linalg.vecdot(self.adjoint(r), x)
        if not (left - right).abs().amax() <= _MOST_ADJOINT_ERROR * left.abs().amax():
            worst = (left - right).abs().argmax()
            raise ValueError(
                f"adjoint is not the adjoint of forward: <r, forward(x)> is {left[worst]:.4g}, but "
                f'<adjoint(r), x> is {right[worst]:.4g}. For an FFT, use norm="ortho" in both'
            )


class ScaledOperator(LinearOperator):
    """An operator with its atoms scaled, for use in the given dtype and on the given device."""

    def __init__(
        self,
        operator: LinearOperator,
        factors: Tensor | float,
        dtype: torch.dtype,
        device: torch.device,
    ) -> None:
        self.operator, self.factors = operator, factors
        self.shape, self.dtype, self.device = operator.shape, dtype, device

    def forward(self, x: Tensor) -> Tensor:
        return self.operator.forward(x * self.factors)

    def adjoint(self, r: Tensor) -> Tensor:
        return self.operator.adjoint(r) * self.factors


def normal_rows(like: LinearOperator, count: int, width: int, generator: torch.Generator) -> Tensor:
    """Random rows for an operator, which are the same on every device."""
    rows = torch.randn(count, width, generator=generator, dtype=like.dtype, device="cpu")
    return rows.to(like.device)


def _apply(
    name: str, function: Callable[[Tensor], Tensor], given: Tensor, width: int, new_width: int
) -> Tensor:
    expect_tensor(f"the argument of {name}", given)
    if given.ndim == 0 or given.shape[-1] != width:
        raise ValueError(f"{name} got shape {tuple(given.shape)}, but takes (..., {width})")
    rows = given.reshape(-1, width)
    if rows.shape[0] == 0:  # An FFT refuses an empty batch.
        return rows[:, :1].expand(0, new_width).reshape(*given.shape[:-1], new_width)
    with without_autocast(rows):
        result = function(rows)
    expect_tensor(f"the result of {name}", result)
    expect(f"the result of {name}", result, (rows.shape[0], new_width), rows.dtype, rows.device)
    if rows.requires_grad and torch.is_grad_enabled() and not result.requires_grad:
        raise RuntimeError(f"{name} detaches its argument, so gradients through it would be wrong")
    return result.reshape(*given.shape[:-1], new_width)
