"""Coherence, measured on the correlations DᴴW a block of columns at a time."""

from collections.abc import Iterator

from .atoms import Array, adjoint, detached, device, namespace, one_if_zero, unit_atoms

# Wide enough for efficient products, and it keeps memory linear in the number of atoms.
_BLOCK = 512


def column_blocks(D: Array) -> Iterator[Array]:
    """The indices of D's columns, a block at a time."""
    count = D.shape[1]
    for start in range(0, count, _BLOCK):
        yield namespace(D).arange(start, min(start + _BLOCK, count), device=device(D))


def own_atoms(columns: Array, count: int) -> Array:
    """Those columns of the (count, count) identity matrix, as a mask."""
    return namespace(columns).arange(count, device=device(columns))[:, None] == columns


def peak_coherences(correlations: Array, own: Array) -> Array:
    """Each column's largest correlation with another atom, over that with its own."""
    xp = namespace(correlations)
    sizes = xp.abs(correlations)
    zeros = xp.zeros_like(sizes)
    on_own = xp.max(xp.where(own, sizes, zeros), axis=0)
    ratios = xp.max(xp.where(own, zeros, sizes), axis=0) / one_if_zero(on_own)
    return xp.where(on_own == 0, xp.full_like(ratios, xp.inf), ratios)


def largest_coherence(D: Array, W: Array) -> float:
    xp = namespace(D)
    dtype = xp.result_type(D, W)
    atoms, weights = (unit_atoms(xp.astype(detached(x), dtype, copy=False)) for x in (D, W))
    in_use = xp.any(atoms != 0, axis=0)
    largest = 0.0
    for columns in column_blocks(atoms):
        correlations = adjoint(atoms) @ xp.take(weights, columns, axis=1)
        peaks = peak_coherences(correlations, own_atoms(columns, atoms.shape[1]))
        peaks = xp.where(xp.take(in_use, columns), peaks, xp.zeros_like(peaks))
        largest = max(largest, float(xp.max(peaks)))
    return largest
