"""The public solvers, which take arrays as users have them and name what is wrong with them."""

import math

import numpy as np
from array_api_compat import is_array_api_obj

from .atoms import Array, namespace
from .correlations import largest_coherence
from .frobenius import frobenius_weights
from .minimax import minimax_weights
from .toeplitz import toeplitz_weights


def analytic_weights(
    D: Array, objective: str = "frobenius", *, ridge: float = 0.0, tolerance: float = 0.005
) -> Array:
    """The weights W̃ that are least coherent with D's other atoms, with wᴴd = 1 in each column.

    The work is done in double precision on D's device, with the atoms scaled to norm 1. A zero
    atom gets zero weights.

    Args:
        D: (..., N, M), atoms as columns: a NumPy array, a CuPy array or a tensor.
        objective: "frobenius" minimises ‖WᴴD‖² + ridge ‖W‖², and is differentiable in torch.
            "minimax" minimises each column's largest |wᴴd| over the other atoms, for one (N, M)
            dictionary. It is iterative and carries no gradient.
        ridge: Trades coherence for smaller weights, which amplify noise less. Frobenius only.
        tolerance: How far above its optimum a column's coherence may lie, as a share of it.
            Minimax only.

    Returns:
        W̃ with D's type, shape, device and dtype (the library's default float for integers).
    """
    D = as_floating("D", D)
    if D.ndim < 2 or 0 in D.shape[-2:]:
        raise ValueError(f"D must be (N, M) with atoms as columns, got shape {tuple(D.shape)}")
    if objective == "frobenius":
        return frobenius_weights(D, _checked_ridge(ridge))
    if objective != "minimax":
        raise ValueError(f"objective must be 'frobenius' or 'minimax', got {objective!r}")
    if D.ndim != 2:
        raise ValueError(f"'minimax' takes one (N, M) dictionary D, got shape {tuple(D.shape)}")
    if ridge != 0:
        raise ValueError(f"'minimax' takes no ridge, got ridge={ridge}")
    if not tolerance > 0:
        raise ValueError(f"tolerance must be above 0, got {tolerance}")
    return minimax_weights(D, tolerance)


def coherence(D: Array, W: Array) -> float:
    """The largest |w_iᴴd_j| over i ≠ j, with the atoms scaled to norm 1 and w_iᴴd_i to 1.

    Zero atoms are left out, and `coherence(D, D)` is the mutual coherence of D.

    Args:
        D, W: (N, M), of one array library.
    """
    D, W = as_floating("D", D), as_floating("W", W)
    if D.ndim != 2 or 0 in D.shape or D.shape != W.shape:
        raise ValueError(
            f"D and W must both be (N, M), got shapes {tuple(D.shape)} and {tuple(W.shape)}"
        )
    if namespace(D) is not namespace(W):
        raise TypeError(f"D and W must be of one array library, got {type(D)} and {type(W)}")
    return largest_coherence(D, W)


def conv_weights(filters: Array, *, ridge: float = 0.0) -> Array:
    """The analytic filters: `analytic_weights` for the dictionary of all shifts of the filters.

    Args:
        filters: (M, C, h, w), or (M, C, w) in one dimension, of any size and norm.
        ridge: As in `analytic_weights`.

    Returns:
        Filters of the type, shape, device and dtype given, each with sum(conj(w) * d) = 1.
    """
    filters = as_floating("filters", filters)
    if filters.ndim not in (3, 4) or 0 in filters.shape:
        raise ValueError(
            f"filters must be (M, C, h, w) or (M, C, w), got shape {tuple(filters.shape)}"
        )
    return toeplitz_weights(filters, _checked_ridge(ridge))


def as_floating(name: str, x: Array) -> Array:
    """x as a finite, floating array of its own library; lists become NumPy arrays."""
    if isinstance(x, np.ndarray) or not is_array_api_obj(x):
        x = np.asarray(x)
        if x.dtype.kind not in "biufc":
            raise TypeError(f"{name} must be a dense array of numbers, got dtype {x.dtype}")
        x = x.astype(x.dtype.newbyteorder("="), copy=False)
    xp = namespace(x)
    if xp.isdtype(x.dtype, ("bool", "integral")):
        return xp.astype(x, xp.asarray(0.0).dtype)
    if not getattr(x, "is_meta", False) and not xp.all(xp.isfinite(x)):
        raise ValueError(f"{name} must be finite, but it holds NaN or infinity")
    return x


def _checked_ridge(ridge: float) -> float:
    if not 0 <= ridge < math.inf:
        raise ValueError(f"ridge must be finite and at least 0, got {ridge}")
    return float(ridge)
