"""The Frobenius weights of a convolutional dictionary, whose atoms are all shifts of its filters.

A weight is no larger than its filter, so of DDᴴ only one window's worth matters. That part is the
block Toeplitz matrix of the filters' summed correlations, and is the same on every grid of side
2h - 1 or more (the paper's Theorem 3).
"""

from .atoms import Array, adjoint, device, is_complex, namespace, scale_to_atoms, unit_atoms
from .frobenius import ridge_inverse


def toeplitz_weights(filters: Array, ridge: float = 0.0) -> Array:
    """`conv_weights` for a floating array, with no check and no branch on values."""
    xp = namespace(filters)
    count, channels, width = filters.shape[0], filters.shape[1], filters.shape[-1]
    D = xp.reshape(filters, (count, -1)).T
    atoms = unit_atoms(D)
    gram = _window_gram(xp.reshape(atoms.T, (count, channels, -1, width)))
    W = scale_to_atoms(ridge_inverse(gram, ridge) @ atoms, D)
    return xp.reshape(W.T, filters.shape)


def _window_gram(filters: Array) -> Array:
    """The (C h w, C h w) matrix Σ d dᴴ over all shifts d of the (M, C, h, w) filters."""
    xp = namespace(filters)
    _, channels, height, width = filters.shape
    grid = (2 * height - 1, 2 * width - 1)
    spectra = xp.fft.fftn(xp.astype(filters, xp.complex128), s=grid, axes=(2, 3))
    spectra = xp.permute_dims(spectra, (2, 3, 1, 0))
    by_lag = xp.fft.ifftn(spectra @ adjoint(spectra), s=grid, axes=(0, 1))  # (*grid, C, C)
    gram = by_lag if is_complex(filters) else xp.real(by_lag)
    for axis, size in enumerate((height, width)):
        taps = xp.arange(size, device=device(filters))
        lags = (taps[:, None] - taps[None, :]) % grid[axis]
        gram = xp.take(gram, xp.reshape(lags, (-1,)), axis=axis)
    gram = xp.reshape(gram, (height, height, width, width, channels, channels))
    return xp.reshape(xp.permute_dims(gram, (4, 0, 2, 5, 1, 3)), (channels * height * width, -1))
