"""The weight solvers against projected gradient and HiGHS, on the standard 250x500 problem."""

import numpy as np
import pytest
import torch

from alista_fast import analytic_weights, conv_weights
from bench import weight_baselines as baselines


def unit_gaussian(*shape, axis):
    x = np.random.default_rng(0).normal(size=shape)
    return x / np.linalg.norm(x, axis=axis, keepdims=True)


D = unit_gaussian(250, 500, axis=0)
FILTERS = unit_gaussian(64, 7, 7, axis=(1, 2))
SOLVERS = {
    "frobenius": (analytic_weights, D),
    "minimax": (lambda D: analytic_weights(D, "minimax"), D),
    "filters": (conv_weights, FILTERS[:, None]),
}
BASELINES = {
    "paper-gradient": ("frobenius", baselines.paper_gradient, D),
    "tuned-gradient": ("frobenius", baselines.tuned_gradient, D),
    "algorithm-2": ("filters", baselines.fourier_gradient, FILTERS),
}


@pytest.fixture(params=["numpy", "torch", "cupy"])
def library(request):
    """How to put an array on the device under test, and how to wait for that device."""
    device = request.config.getoption("--device", "cpu")
    if request.param == "torch":
        return lambda x: torch.tensor(x, device=device), torch.get_device_module(device).synchronize
    if request.param == "numpy":
        return np.asarray, lambda: None
    if device == "cpu":
        pytest.skip("needs --device cuda")
    cupy = pytest.importorskip("cupy")
    return cupy.asarray, cupy.cuda.Device().synchronize


def label(benchmark, problem, role):
    benchmark.group = f"weights: {problem}"
    benchmark.extra_info["role"] = role


@pytest.mark.parametrize("problem", SOLVERS)
def test_solver(benchmark, library, problem):
    label(benchmark, problem, "ours")
    (solver, array), (to_device, wait) = SOLVERS[problem], library
    given = to_device(array)

    def solve():
        W = solver(given)
        wait()
        return W

    W = benchmark.pedantic(solve, rounds=2 if problem == "minimax" else 20, warmup_rounds=1)
    atoms = len(array) if problem == "filters" else array.shape[1]
    assert float((W * given).sum()) == pytest.approx(atoms)


@pytest.mark.parametrize("name", BASELINES)
def test_projected_gradient(benchmark, name):
    problem, baseline, array = BASELINES[name]
    label(benchmark, problem, "baseline")
    W = benchmark.pedantic(baseline, (array,), rounds=2)
    solver, given = SOLVERS[problem]
    np.testing.assert_allclose(W.reshape(given.shape), solver(given), atol=1e-4)


def test_highs_on_a_sample_of_columns(benchmark):
    """All 500 programmes would take minutes, so this case times fewer than ours does."""
    label(benchmark, "minimax", "baseline")
    sample = np.arange(0, D.shape[1], 100)
    benchmark.extra_info["share_of_work"] = len(sample) / D.shape[1]
    optima = benchmark.pedantic(lambda: [baselines.minimax_optimum(D, i) for i in sample])
    reached = baselines.column_coherences(D, analytic_weights(D, "minimax"))[sample]
    np.testing.assert_allclose(reached, optima, rtol=0.005)
