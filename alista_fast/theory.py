"""The paper's Theorem 1: parameters with which ALISTA provably converges at a linear rate."""

import math
from typing import NamedTuple

from .weights import analytic_weights, coherence
from .weights.atoms import Array, column_dots, detached, device, in_double, namespace, unit_atoms
from .weights.checked import as_floating

# The rounding error allowed for in an entry of a layer's update, in units of eps ‖w‖ ‖x‖₁. Without
# it the thresholds would shrink below that error, and let it through as false non-zeros.
_ROUNDING = 8


class Guarantee(NamedTuple):
    """Arguments for `functional.alista(b, D, W, gamma, theta)`, and what they achieve."""

    W: Array  # (N, M)
    gamma: Array  # (K,)
    theta: Array  # (K, M)
    error_bound: Array  # (K,): on ‖x_k - x‖₁, and so on ‖x_k - x‖₂, after each layer
    coherence: float
    rate: float  # what each layer multiplies the bound by, until rounding takes over


def recovery_guarantee(
    D: Array,
    nonzeros: int,
    magnitude: float,
    *,
    layers: int = 16,
    step_size: float = 1.0,
    objective: str = "minimax",
) -> Guarantee:
    """Theorem 1's weights, step sizes, thresholds and error bound, in D's type and precision.

    They hold for every noiseless signal b = Dx whose code has at most `nonzeros` entries, none
    larger than `magnitude` and none on a zero atom: no layer gives a non-zero outside the support
    of x, or an error above the bound.

    Args:
        D: (N, M), with atoms of any norms.
        nonzeros: The count s.
        magnitude: The bound B.
        layers: The count K.
        step_size: γ for every layer. The default gives the best rate.
        objective: That of `analytic_weights`. "minimax" covers the most non-zeros.

    Raises:
        ValueError: If s is not below (1 + 1 / coherence) / 2, where the guarantee ends.
    """
    for name, count in (("nonzeros", nonzeros), ("layers", layers)):
        if count < 1 or count % 1:
            raise ValueError(f"{name} must be a count of at least 1, got {count}")
    if not 0 < magnitude < math.inf:
        raise ValueError(f"magnitude must be finite and above 0, got {magnitude}")
    D = detached(as_floating("D", D))
    W = analytic_weights(D, objective)
    mu = coherence(D, W)
    rate = _rate(mu, nonzeros, step_size)

    # The theorem is about unit atoms, whose codes are ours times the norms.
    xp = namespace(D)
    norms = column_dots(unit_atoms(D), in_double(D))[0, :]
    largest = float(xp.max(norms))
    if largest == 0:
        raise ValueError("D must have an atom that is not zero")
    norms = xp.where(norms == 0, xp.full_like(norms, largest), norms)
    longest_weight = float(xp.max(xp.linalg.vector_norm(in_double(W) * norms, axis=0)))
    error = nonzeros * magnitude * largest
    rounding = _ROUNDING * float(xp.finfo(D.dtype).eps) * longest_weight * error
    thresholds, errors = [], []
    for _ in range(int(layers)):
        thresholds.append(step_size * mu * error + rounding)
        error = rate * error + 2 * nonzeros * rounding
        errors.append(error)

    theta, bound = (xp.asarray(x, dtype=xp.float64, device=device(D)) for x in (thresholds, errors))
    real = xp.abs(D[:1, :1]).dtype
    return Guarantee(
        W=W,
        gamma=xp.astype(xp.full_like(theta, step_size), real),
        theta=xp.astype(theta[:, None] / norms, real),
        error_bound=xp.astype(bound / xp.min(norms), real),
        coherence=mu,
        rate=rate,
    )


def _rate(mu: float, nonzeros: int, step_size: float) -> float:
    """The factor by which a layer shrinks the worst ℓ1 error; an error unless it is below 1."""
    # The margin keeps a coherence of exactly 1 / (2s - 1) from passing by a rounding error.
    limit = (1 - 1e-9) / mu if mu else math.inf
    if 2 * nonzeros - 1 >= limit:
        raise ValueError(
            f"nonzeros={nonzeros} is beyond the guarantee: at coherence {mu:.4g} "
            f"it covers at most {math.ceil((1 + limit) / 2) - 1}"
        )
    interference = mu * (2 * nonzeros - 1)
    if not 0 < step_size < 2 / (1 + interference):
        raise ValueError(
            f"step_size must lie between 0 and {2 / (1 + interference):.4g}, got {step_size}"
        )
    return interference * step_size + abs(1 - step_size)
