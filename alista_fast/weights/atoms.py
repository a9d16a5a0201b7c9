"""What every solver shares: double precision, unit atoms, and the constraint wᴴd = 1."""

from typing import Any

import array_api_compat.torch
import torch

Array = Any  # of NumPy, CuPy, torch or any other library that follows the array API


def namespace(x: Array) -> Any:
    # array_api_compat's own look-ups go through caches, which torch.compile warns about.
    if isinstance(x, torch.Tensor):
        return array_api_compat.torch
    return array_api_compat.array_namespace(x)


def device(x: Array) -> Any:
    return x.device if isinstance(x, torch.Tensor) else array_api_compat.device(x)


def detached(x: Array) -> Array:
    return x.detach() if isinstance(x, torch.Tensor) else x


def is_complex(x: Array) -> bool:
    return namespace(x).isdtype(x.dtype, "complex floating")


def in_double(x: Array) -> Array:
    xp = namespace(x)
    return xp.astype(x, xp.complex128 if is_complex(x) else xp.float64, copy=False)


def conjugate(x: Array) -> Array:
    if isinstance(x, torch.Tensor):
        return x.conj()  # array_api_compat's conj has no rule for vmap
    return namespace(x).conj(x) if is_complex(x) else x


def adjoint(x: Array) -> Array:
    return namespace(x).matrix_transpose(conjugate(x))


def column_dots(a: Array, b: Array) -> Array:
    """The real part of aᴴb for each pair of columns: (..., 1, M)."""
    xp = namespace(a)
    dots = xp.sum(conjugate(a) * b, axis=-2, keepdims=True)
    return xp.real(dots) if is_complex(dots) else dots


def one_if_zero(x: Array) -> Array:
    """A safe divisor, which keeps zero atoms at zero and their gradients finite."""
    xp = namespace(x)
    return xp.where(x == 0, xp.ones_like(x), x)


def unit_atoms(D: Array) -> Array:
    """D in double precision with columns of norm 1. Zero columns stay zero."""
    xp = namespace(D)
    D = in_double(D)
    # Dividing by the largest entry first keeps the squares in range.
    D = D / one_if_zero(xp.max(xp.abs(D), axis=-2, keepdims=True))
    return D / xp.sqrt(one_if_zero(column_dots(D, D)))


def scale_to_atoms(directions: Array, D: Array) -> Array:
    """Scales each column, whose wᴴd must be real, to wᴴd = 1, and rounds to D's dtype."""
    xp = namespace(D)
    dots = column_dots(directions, in_double(D))
    # An infinite divisor gives a zero atom zero weights, whatever rounding left in its direction.
    W = directions * (1 / xp.where(dots == 0, xp.full_like(dots, xp.inf), dots))
    return xp.astype(W, D.dtype, copy=False)
