"""The weights that minimise each column's largest correlation with another unit atom.

For atom i, z = Dᴴw may be any vector in D's row space, so the problem is

    minimise max |z_j| over j ≠ i, subject to z in the row space and z_i = 1.

Douglas-Rachford splitting (ADMM) alternates a projection on the row space with the prox of that
max-norm, for many atoms at once. Its iterate is v = z + y, with y in D's null space. As yᴴz = 0
for every feasible z, |y_i| / Σ |y_j| is a lower bound on the optimum, which says when to stop.
"""

import warnings

from .atoms import (
    Array,
    adjoint,
    column_dots,
    conjugate,
    detached,
    is_complex,
    namespace,
    one_if_zero,
    scale_to_atoms,
    unit_atoms,
)
from .correlations import column_blocks, own_atoms, peak_coherences
from .frobenius import RANK_CUT

_MAX_STEPS = 20_000

# A coherence this small is the rounding error of an optimum of 0, which has no relative gap.
_NEGLIGIBLE = 1e-9


def minimax_weights(D: Array, tolerance: float) -> Array:
    """Weights for a floating (N, M) array, each column within `tolerance` of its optimum."""
    xp = namespace(D)
    D = detached(D)
    atoms = unit_atoms(D)
    left, singular, right = xp.linalg.svd(atoms, full_matrices=False)
    rank = int(xp.count_nonzero(singular**2 > RANK_CUT * singular[0] ** 2))
    if rank == 0:
        return xp.zeros_like(D)
    basis = adjoint(right[:rank, :])  # (M, rank), orthonormal
    blocks = [_solve(basis, columns, tolerance) for columns in column_blocks(atoms)]
    directions = (left[:, :rank] / singular[:rank]) @ (adjoint(basis) @ xp.concat(blocks, axis=1))
    # The iterates meet z_i = 1 only in the limit, so their phase is put right here.
    directions = directions * xp.sum(conjugate(directions) * atoms, axis=0)
    return scale_to_atoms(directions, D)


def _solve(basis: Array, columns: Array, tolerance: float) -> Array:
    """The best z for each atom in `columns`: (M, len(columns)). Solved atoms leave the loop."""
    xp = namespace(basis)
    own = own_atoms(columns, basis.shape[0])
    v, radius = _start(basis, own)
    best, lower = v, xp.zeros_like(radius)
    solved, solved_columns = [], []
    steps = 0
    while True:
        z = _project(basis, v)
        upper, previous = peak_coherences(z, own), peak_coherences(best, own)
        best = xp.where(upper < previous, z, best)
        upper = xp.minimum(upper, previous)
        lower = xp.maximum(lower, _lower_bounds(v - z, own))
        done = (upper <= lower * (1 + tolerance) + _NEGLIGIBLE) | (radius == 0)
        if steps >= _MAX_STEPS and not xp.all(done):
            _warn_unfinished(upper, lower, done, tolerance)
            done = xp.ones_like(done)
        solved.append(_select(best, done))
        solved_columns.append(columns[done])
        if xp.all(done):
            return xp.take(xp.concat(solved, axis=1), xp.argsort(xp.concat(solved_columns)), axis=1)
        columns, radius, lower = columns[~done], radius[~done], lower[~done]
        own, v, best = (_select(x, ~done) for x in (own, v, best))
        length = max(10, steps // 3)
        v = _iterate(basis, own, v, radius, length)
        steps += length


def _start(basis: Array, own: Array) -> tuple[Array, Array]:
    """The Frobenius solution, and the ℓ1 norm of y that gives it about the length of z."""
    xp = namespace(basis)
    z = _project(basis, xp.astype(own, basis.dtype))
    leverage = column_dots(z, z)
    z = z / one_if_zero(leverage)
    spread = xp.sum(xp.abs(z) * xp.astype(~own, xp.float64), axis=0)
    # A zero atom's leverage is rounding error; any other's is at least 1 / M.
    return z, xp.where(leverage[0, :] > RANK_CUT, spread, xp.zeros_like(spread))


def _iterate(basis: Array, own: Array, anchor: Array, radius: Array, steps: int) -> Array:
    """Reflects in both sets, pulled towards `anchor` by a fading weight (Halpern's iteration).

    With restarts this takes about half the steps of over-relaxed ADMM, and stalls less often.
    """
    xp = namespace(anchor)
    others, target = xp.astype(~own, xp.float64), xp.astype(own, xp.float64)
    v, level = anchor, xp.full_like(radius, _NEGLIGIBLE)
    for step in range(steps):
        reflected = 2 * _project(basis, v) - v
        sizes = xp.abs(reflected) * others
        for _ in range(1 if step else 6):
            level = _refine_level(level, sizes, radius)
        clipped = xp.minimum(sizes, level) * _phases(reflected) + target
        v = (2 * clipped - reflected) * ((step + 1) / (step + 2)) + anchor / (step + 2)
    return v


def _refine_level(level: Array, sizes: Array, radius: Array) -> Array:
    """A Newton step towards Σ max(sizes - level, 0) = radius: where the max-norm's prox clips.

    The level moves little between iterations, so one step does the work of a sort.
    """
    xp = namespace(sizes)
    above = xp.astype(sizes > level, xp.float64)
    level = (xp.sum(sizes * above, axis=0) - radius) / one_if_zero(xp.sum(above, axis=0))
    # Above 0, so that entries which are only rounding error never count.
    return xp.maximum(level, xp.full_like(level, _NEGLIGIBLE))


def _lower_bounds(y: Array, own: Array) -> Array:
    xp = namespace(y)
    sizes = xp.abs(y)
    on_own = xp.sum(sizes * xp.astype(own, xp.float64), axis=0)
    # The allowance keeps a y that is all rounding error, and so not a null vector, from counting.
    return on_own / (xp.sum(sizes, axis=0) - on_own + _NEGLIGIBLE)


def _phases(x: Array) -> Array:
    xp = namespace(x)
    return x / one_if_zero(xp.abs(x)) if is_complex(x) else xp.sign(x)


def _project(basis: Array, v: Array) -> Array:
    return basis @ (adjoint(basis) @ v)


def _select(x: Array, mask: Array) -> Array:
    xp = namespace(x)
    return xp.take(x, xp.nonzero(mask)[0], axis=1)


def _warn_unfinished(upper: Array, lower: Array, done: Array, tolerance: float) -> None:
    xp = namespace(upper)
    gap = float(xp.max(upper[~done] / one_if_zero(lower[~done]))) - 1
    warnings.warn(
        f"after {_MAX_STEPS} steps the minimax weights of {int(xp.count_nonzero(~done))} atoms "
        f"have a duality gap of up to {gap:.2g}, above tolerance={tolerance:g}",
        RuntimeWarning,
        stacklevel=2,
    )
