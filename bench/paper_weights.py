"""Compares the weight solvers with the authors' W.npy, their projected gradient and HiGHS.

python -m bench.paper_weights --data FOLDER
"""

import argparse
import time
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from alista_fast import analytic_weights, coherence, conv_weights
from bench import weight_baselines as baselines


def timed(function, *args, repeats=1):
    """The result, and the shortest time in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function(*args)
        times.append(time.perf_counter() - start)
    return result, min(times)


def distance(W, reference):
    return np.linalg.norm(W - reference) / np.linalg.norm(reference)


def compare_frobenius(D, published):
    W, seconds = timed(analytic_weights, D, repeats=10)
    print(f"frobenius: {seconds * 1e3:.1f} ms, coherence {coherence(D, W):.4f}")
    print(f"  W.npy: {distance(W, published):.2%} away, coherence {coherence(D, published):.4f}")
    for baseline in (baselines.paper_gradient, baselines.tuned_gradient):
        other, slower = timed(baseline, D)
        print(f"  {baseline.__name__}: {slower / seconds:.0f}x, {distance(W, other):.1e} away")


def compare_minimax(D, sample_size):
    W, seconds = timed(analytic_weights, D, "minimax")
    print(f"minimax: {seconds:.2f} s, coherence {coherence(D, W):.4f}")
    sample = np.linspace(0, D.shape[1] - 1, sample_size).astype(int)
    optima, times = np.transpose([timed(baselines.minimax_optimum, D, i) for i in sample])
    excess = np.max(baselines.column_coherences(D, W)[sample] / optima) - 1
    print(
        f"  HiGHS on {sample_size} columns: {times.mean() * D.shape[1] / seconds:.0f}x per column, "
        f"ours at most {excess:.2%} above"
    )


def compare_filters(filters):
    W, seconds = timed(conv_weights, filters[:, None], repeats=10)
    print(f"filters: {seconds * 1e3:.1f} ms")
    for steps in (500, 5000):
        other, slower = timed(baselines.fourier_gradient, filters, steps)
        away = distance(W[:, 0], other)
        print(f"  Algorithm 2, {steps} steps: {slower / seconds:.0f}x, {away:.1e} away")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="has D.mat, W.npy and D_conv.mat")
    parser.add_argument("--columns", type=int, default=8, help="how many HiGHS solves")
    options = parser.parse_args()
    D = loadmat(options.data / "D.mat")["D"]
    filters = loadmat(options.data / "D_conv.mat")["D"].astype(float).transpose(2, 0, 1)
    print(f"mutual coherence of D: {coherence(D, D):.4f}")
    compare_frobenius(D, np.load(options.data / "W.npy"))
    compare_minimax(D, options.columns)
    compare_filters(filters / np.linalg.norm(filters, axis=(1, 2), keepdims=True))


if __name__ == "__main__":
    main()
