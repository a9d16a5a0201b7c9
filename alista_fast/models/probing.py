"""What a model needs to know of an operator's atoms, found by applying it to a few rows."""

from collections.abc import Iterable

import torch
from torch import Tensor

from alista_fast._ops.operators import LinearOperator, normal_rows
from alista_fast._ops.products import widened

_MOST_EXACT_VALUES = 2**24  # Up to this many entries of D, the norms are computed exactly.
_VALUES_AT_ONCE = 2**20
_PROBES = 64
_SAMPLED_ATOMS = 16
_POWER_ITERATIONS = 12


def atom_norms(D: LinearOperator) -> Tensor:
    """The (M,) norms in float64. For a large operator, each is an estimate within about 10%."""
    rows, atoms = D.shape
    at_once = max(1, _VALUES_AT_ONCE // max(rows, atoms))
    if rows * atoms <= _MOST_EXACT_VALUES and rows**2 <= _MOST_EXACT_VALUES:
        chunks = torch.arange(rows, device=D.device).split(at_once)
        return _sum_of_squares(D, (_unit_rows(D, chunk, rows) for chunk in chunks)).sqrt()

    # Each atom's correlation with white noise has its squared norm for variance.
    generator, half = torch.Generator().manual_seed(0), _PROBES // 2
    counts = [min(at_once, half - first) for first in range(0, half, at_once)]
    halves = torch.stack(
        [_sum_of_squares(D, (normal_rows(D, n, rows, generator) for n in counts)) for _ in range(2)]
    )
    seen = halves.amin(0) > 0
    norms = (halves.sum(0) / _PROBES).sqrt() * seen
    if seen.sum() > 1:
        # Only the spread on which both halves agree is real, so equal norms come out equal.
        logs, centre = norms[seen].log(), norms[seen].log().mean()
        shared = torch.cov(halves[:, seen].log() / 2)[0, 1]
        trust = (shared / logs.var()).nan_to_num(0.0).clamp(0, 1)
        norms[seen] = (centre + trust * (logs - centre)).exp()
    return norms


def sampled_atoms(D: LinearOperator) -> Tensor:
    """A few atoms, as rows of N values."""
    generator = torch.Generator().manual_seed(0)
    chosen = torch.randperm(D.shape[1], generator=generator, device="cpu")[:_SAMPLED_ATOMS]
    return D.forward(_unit_rows(D, chosen.to(D.device), D.shape[1]))


def squared_norm(D: LinearOperator) -> Tensor:
    """The largest eigenvalue of DᴴD, by power iteration. It may be a few percent low."""
    x = normal_rows(D, 1, D.shape[1], torch.Generator().manual_seed(0))
    for _ in range(_POWER_ITERATIONS):
        x = D.adjoint(D.forward(torch.nn.functional.normalize(x)))
    return x.norm()


def _unit_rows(D: LinearOperator, positions: Tensor, width: int) -> Tensor:
    return (positions[:, None] == torch.arange(width, device=D.device)).to(D.dtype)


def _sum_of_squares(D: LinearOperator, chunks: Iterable[Tensor]) -> Tensor:
    total = torch.zeros(D.shape[1], dtype=torch.float64, device=D.device)
    for chunk in chunks:
        total += widened(D.adjoint(chunk)).abs().square().sum(0)
    return total
