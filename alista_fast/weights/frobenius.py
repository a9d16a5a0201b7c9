"""The weights that minimise ‖WᴴD‖² + ρ‖W‖² over unit atoms, subject to wᴴd = 1 in each column.

Each column has a closed form: w is proportional to (DDᴴ + ρI)⁺ d.
"""

from .atoms import Array, adjoint, device, namespace, scale_to_atoms, unit_atoms

# Eigenvalues of a Gram matrix below this share of the largest count as zero. It lies well above
# the rounding of float64 products (1e-16) and of a rank-deficient D stored in float32 (1e-14).
RANK_CUT = 1e-12

# From this ridge up, a plain inverse is accurate whatever the rank of D.
INVERTIBLE_RIDGE = 1e-6


def frobenius_weights(D: Array, ridge: float = 0.0) -> Array:
    """`analytic_weights` for a floating (..., N, M) array, with no check and no branch on values.

    It runs under `torch.compile(fullgraph=True)`, `vmap` and on the meta device. On CUDA a ridge
    of 1e-6 or more needs no synchronisation; below that torch's eigensolver has one.
    """
    atoms = unit_atoms(D)
    rows, columns = D.shape[-2:]
    # Both forms are equal. The smaller Gram matrix is cheaper, and regular if D has full rank.
    if rows <= columns:
        directions = ridge_inverse(atoms @ adjoint(atoms), ridge) @ atoms
    else:
        directions = atoms @ ridge_inverse(adjoint(atoms) @ atoms, ridge)
    return scale_to_atoms(directions, D)


def ridge_inverse(gram: Array, ridge: float) -> Array:
    """(gram + ridge I)⁺ for a positive semi-definite matrix."""
    xp = namespace(gram)
    gram = gram + ridge * xp.eye(gram.shape[-1], dtype=gram.dtype, device=device(gram))
    if hasattr(xp.linalg, "inv_ex"):
        # In torch, inv synchronises to report a singular matrix, and the gradient of eigh is
        # infinite at repeated eigenvalues, where that of pinv is right.
        if ridge >= INVERTIBLE_RIDGE:
            return xp.linalg.inv_ex(gram).inverse
        return xp.linalg.pinv(gram, rtol=RANK_CUT, hermitian=True)
    if ridge >= INVERTIBLE_RIDGE:
        return xp.linalg.inv(gram)
    values, vectors = xp.linalg.eigh(gram)
    values = xp.where(values > RANK_CUT * values[..., -1:], values, xp.full_like(values, xp.inf))
    return (vectors / values[..., None, :]) @ adjoint(vectors)
