"""Independent solvers for the weights, in NumPy and SciPy: the baselines, and the tests' oracles.

All take real atoms or filters of norm 1.
"""

import numpy as np
from scipy.optimize import linprog


def paper_gradient(D):
    """The paper's Algorithm 1, with the step size and stopping rules of the authors' code."""
    W, previous_loss = D, np.inf
    for _ in range(1000):
        overlaps = _overlaps(D, W)
        loss = np.sum(overlaps**2)
        if abs(previous_loss - loss) < 1e-12 * loss:
            break
        W, previous_loss = _project(W - 0.1 * (D @ overlaps), D), loss
    return W


def tuned_gradient(D, tolerance=1e-6):
    """Projected gradient as fast as we could make it: DDᵀ formed once, and the best fixed step."""
    gram = D @ D.T
    eigenvalues = np.linalg.eigvalsh(gram)
    step = 2 / (eigenvalues[0] + eigenvalues[-1])
    W, change = D, np.inf
    while change > tolerance * np.linalg.norm(W):
        W, previous = _project(W - step * (gram @ W), D), W
        change = np.linalg.norm(W - previous)
    return W


def minimax_optimum(D, column):
    """The least coherence that one column of W can reach, from HiGHS on the linear programme."""
    others = np.delete(D, column, axis=1).T
    slack = -np.ones((len(others), 1))
    result = linprog(
        c=np.append(np.zeros(len(D)), 1),
        A_ub=np.block([[others, slack], [-others, slack]]),
        b_ub=np.zeros(2 * len(others)),
        A_eq=np.append(D[:, column], 0)[None],
        b_eq=[1],
        bounds=(None, None),
        method="highs",
    )
    if not result.success:
        raise RuntimeError(result.message)
    return result.fun


def fourier_gradient(filters, steps=500):
    """The paper's Algorithm 2 for (M, h, w) filters, with its step size and count."""
    count, height, width = filters.shape
    grid = (2 * height - 1, 2 * width - 1)
    power = np.sum(np.abs(np.fft.rfft2(filters, grid)) ** 2, axis=0)
    W = filters
    for _ in range(steps):
        W = W - 0.002 * np.fft.irfft2(power * np.fft.rfft2(W, grid), grid)[:, :height, :width]
        W = _project(W.reshape(count, -1).T, filters.reshape(count, -1).T).T.reshape(W.shape)
    return W


def column_coherences(D, W):
    return np.abs(_overlaps(D, W)).max(axis=0)


def _overlaps(D, W):
    overlaps = D.T @ W
    np.fill_diagonal(overlaps, 0)
    return overlaps


def _project(W, D):
    return W + (1 - np.sum(W * D, axis=0)) * D
