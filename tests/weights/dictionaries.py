"""Small dictionaries of every kind that the solvers must take."""

import numpy as np
from scipy.linalg import hadamard


def gaussian(*shape, seed=0, complex_valued=False):
    real, imaginary = np.random.default_rng(seed).normal(size=(2, *shape))
    return real + 1j * imaginary if complex_valued else real


def unit(D):
    return D / np.linalg.norm(D, axis=-2, keepdims=True)


def conditioned(rows, columns, condition):
    left, _, right = np.linalg.svd(gaussian(rows, columns), full_matrices=False)
    return left * np.geomspace(1, 1 / condition, len(right)) @ right


_wide = gaussian(8, 16)
REAL = {
    "wide": _wide,
    "tall": gaussian(12, 7),
    "square": gaussian(8, 8),
    "rank-deficient": gaussian(8, 4) @ gaussian(4, 12, seed=1),
    "tall-rank-deficient": gaussian(12, 4) @ gaussian(4, 7, seed=1),
    "repeated-atoms": np.hstack([_wide, _wide[:, :1], -_wide[:, 1:2]]),
    "repeated-row": np.vstack([_wide, _wide[:1]]),
    "unequal-norms": _wide * np.geomspace(1e-8, 1e8, 16),
    "ill-conditioned": conditioned(8, 16, 1e3),
    "orthonormal": np.eye(6),
    "tight-frame": np.hstack([np.eye(4), hadamard(4) / 2]),
    "fine-cosines": np.cos(np.pi * np.outer(np.arange(6) + 0.5, np.arange(24)) / 24),
    "one-row": _wide[:1],
}
COMPLEX = {
    "complex-wide": gaussian(6, 12, complex_valued=True),
    "complex-tall": gaussian(9, 5, complex_valued=True),
    "partial-fourier": np.fft.fft(np.eye(11))[[0, 1, 3, 4, 8]],
}
ALL = REAL | COMPLEX
