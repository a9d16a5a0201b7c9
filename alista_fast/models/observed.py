"""What can differ from one signal to the next: its dictionary, and which measurements it has."""

import math
from collections.abc import Iterator
from itertools import repeat
from typing import Any, NamedTuple

import torch
from torch import Tensor

from alista_fast._ops.arrays import as_tensor
from alista_fast._ops.checks import expect_finite, expect_stack, is_at_hand
from alista_fast._ops.matrices import Matrices
from alista_fast._ops.operators import LinearOperator, ScaledOperator
from alista_fast._ops.products import widened
from alista_fast.weights.atoms import one_if_zero, scale_to_atoms
from alista_fast.weights.frobenius import INVERTIBLE_RIDGE, frobenius_weights, ridge_inverse

# An atom that keeps less than this share of the typical energy gets a shorter step.
_LEAST_SEEN = 0.25
# Entries of the weights that exist at once: within a CPU's cache, or filling a GPU.
_MOST_CPU_WEIGHTS, _MOST_WEIGHTS = 2**20, 2**26


class Part(NamedTuple):
    """Some (B, N) signals, with the matrices of their stages for atoms of norm 1."""

    b: Tensor
    stages: list[Matrices]
    inverse_norms: Tensor | None  # (M,), or (P, M) that each serve B / P signals
    mask: Tensor | None = None
    is_observed: bool = False  # whether the matrices were made for these signals

    def as_given(self, x: Tensor) -> Tensor:
        """Turns codes for the unit atoms into codes for the atoms as given."""
        factors = self.inverse_norms
        if factors is None or factors.ndim == 1 or factors.shape[0] == 0:
            return x if factors is None else x * factors
        return (x.unflatten(0, (factors.shape[0], -1)) * factors[:, None]).flatten(0, 1)


def as_dictionaries(observed_D: Any, b: Tensor, nominal: Any) -> Tensor:
    """Checks observed dictionaries, and returns (N, M) or (P, N, M) in the nominal one's dtype."""
    if isinstance(nominal, LinearOperator):
        raise TypeError("observed_D was given, but the model's D is a LinearOperator")
    observed = _beside("observed_D", observed_D, b)
    expect_stack("observed_D", observed, b, nominal.shape)
    if observed.is_complex() and not nominal.is_complex():
        raise TypeError(
            f"observed_D has dtype {observed.dtype}, but D has the real dtype {nominal.dtype}"
        )
    if is_at_hand(observed) or not isinstance(observed_D, Tensor):
        expect_finite("observed_D", observed)
    return (observed if observed.ndim == 2 else observed.flatten(0, -3)).to(nominal.dtype)


def as_mask(mask: Any, b: Tensor) -> Tensor:
    """Checks a mask, and returns it as booleans: (N,) for all signals, or (B, N)."""
    mask = _beside("mask", mask, b)
    pairs = zip(reversed(mask.shape), reversed(b.shape), strict=False)
    if not (0 < mask.ndim <= b.ndim and mask.shape[-1] == b.shape[-1]) or any(
        given != 1 and given != wanted for given, wanted in pairs
    ):
        raise ValueError(
            f"mask has shape {tuple(mask.shape)}, but must broadcast to b's {tuple(b.shape)}"
        )
    if mask.dtype != torch.bool and is_at_hand(mask) and (other := (mask != 0) & (mask != 1)).any():
        raise ValueError(
            f"mask holds {mask[other][0].item()}, but must hold True or 1 for a measurement that "
            "was taken, and False or 0 for one that is missing"
        )
    return (mask if mask.ndim == 1 else mask.expand(b.shape).flatten(0, -2)) != 0


def in_parts(b: Tensor, D: Any, mask: Tensor | None) -> Iterator[tuple[Tensor, Any, Tensor | None]]:
    """Splits a problem so that few signals' weights exist at once. Missing values become zero."""
    if mask is not None:
        b = torch.where(mask, b, 0)
    is_stack, is_masked = len(D.shape) == 3, mask is not None and mask.ndim == 2
    batch = b.shape[0]
    shared_by = batch // D.shape[0] if is_stack and D.shape[0] else 1
    if is_stack and is_masked:
        D, shared_by = D[:, None].expand(-1, shared_by, -1, -1).flatten(0, 1), 1
    has_many_weights = is_stack or (is_masked and isinstance(D, Tensor))
    if not has_many_weights or torch.compiler.is_compiling() or batch == 0:
        yield b, D, mask
        return
    most = _MOST_CPU_WEIGHTS if b.is_cpu else _MOST_WEIGHTS
    size = max(1, most // math.prod(D.shape[-2:]))
    # Splitting, unlike slicing, does not give each part a gradient as large as the whole.
    dictionaries = D.split(size) if is_stack else repeat(D)
    masks = mask.split(size) if mask is not None and is_masked else repeat(mask)
    yield from zip(b.split(size * shared_by), dictionaries, masks, strict=False)


def masked_atoms(D: Any, mask: Tensor) -> Any:
    """D with zeros in the missing rows."""
    return MaskedOperator(D, mask, 1) if isinstance(D, LinearOperator) else D * mask[..., None]


def weights_for(atoms: Tensor, ridge: float) -> Tensor:
    """The analytic weights of (..., N, M) unit atoms. An infinite ridge gives the atoms."""
    # The slight ridge changes nothing that matters, and spares an eigensolver for each signal.
    least = INVERTIBLE_RIDGE if atoms.ndim > 2 else 0.0
    return atoms if math.isinf(ridge) else frobenius_weights(atoms, max(ridge, least))


def masked_weights(atoms: Tensor, ridge: float, mask: Tensor, damping: float) -> Tensor:
    """`weights_for` the rows that the mask keeps, times their share to the power `damping`."""
    precise, kept = widened(atoms), mask[..., None]
    directions = seen = precise * kept
    ridge = max(ridge, INVERTIBLE_RIDGE)
    if ridge < math.inf and atoms.shape[-2] <= atoms.shape[-1]:
        directions = ridge_inverse((precise @ precise.mH) * (kept & kept.mT), ridge) @ seen
    elif ridge < math.inf:
        directions = seen @ ridge_inverse(seen.mH @ seen, ridge)
    # Full steps for an atom of which only a tail was measured would blow any error up.
    rows = mask[..., None, :].to(torch.float64)
    energy = rows @ (precise * precise.conj()).real
    typical = energy.mean(-1, keepdim=True)
    trust = (energy / one_if_zero(_LEAST_SEEN * typical)).clamp(max=1)
    steps = trust * rows.mean(-1, keepdim=True) ** damping
    return scale_to_atoms(directions, atoms) * steps.to(atoms.dtype)


def masked_operator_weights(
    atoms: LinearOperator, samples: Tensor, mask: Tensor, damping: float
) -> LinearOperator:
    """`masked_weights` for an operator, from the squared magnitudes of a few atoms' entries.

    The steps grow as the atoms lose energy, but only as far as the least affected one allows.
    """
    kept = mask.to(samples.dtype)
    shares = (kept[..., None, :] * samples).sum(-1) / one_if_zero(samples.sum(-1))
    share = shares.amax(-1, keepdim=True).maximum(kept.mean(-1, keepdim=True))
    return MaskedOperator(atoms, mask, one_if_zero(share) ** (damping - 1))


class MaskedOperator(ScaledOperator):
    """A scaled operator with zeros in each signal's missing rows."""

    def __init__(self, operator: LinearOperator, mask: Tensor, factors: Tensor | float) -> None:
        super().__init__(operator, factors, operator.dtype, operator.device)
        self.mask = mask

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x) * self.mask

    def adjoint(self, r: Tensor) -> Tensor:
        return super().adjoint(r * self.mask)


def _beside(name: str, value: Any, b: Tensor) -> Tensor:
    """An array joins the signals on their device. A tensor must be there already."""
    tensor = as_tensor(name, value)
    if not isinstance(value, Tensor):
        return tensor.to(b.device)
    if tensor.device != b.device:
        raise ValueError(f"{name} is on {tensor.device}, but the model is on {b.device}")
    return tensor
