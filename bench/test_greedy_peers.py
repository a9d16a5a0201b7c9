"""The time to decode 1,000 clean signals to -77 dB, beside orthogonal matching pursuit."""

import math
from functools import cache, partial

import numpy as np
import pytest
import torch

import alista_fast as af
from bench.measure import compare
from bench.problems import gaussian_dictionary, nmse_db, sparse_codes

spams = pytest.importorskip("spams")
orthogonal_mp = pytest.importorskip("sklearn.linear_model").orthogonal_mp

TARGET_DB = -77
D, CODES = gaussian_dictionary(), sparse_codes(1000)
SIGNALS = CODES @ D.T


def ours():
    """The fitted decoder with the fewest layers that reaches the target."""
    for layers in range(12, 17):
        model = af.fit(af.AdaptiveALISTA(D, layers), sparsity=0.1, snr_db=math.inf, progress=False)
        if nmse_db(model(SIGNALS), CODES) <= TARGET_DB:
            return partial(model, SIGNALS)
    raise AssertionError(f"16 layers do not reach {TARGET_DB} dB")


def spams_omp(squared_residual):
    signals, atoms = np.asfortranarray(SIGNALS.numpy().T), np.asfortranarray(D.numpy())
    threads = torch.get_num_threads()
    return partial(spams.omp, signals, atoms, eps=squared_residual, numThreads=threads)


@cache
def loosest_residual():
    """Where pursuit may stop soonest and still reach the target, or else come closest to it."""
    residuals = [10 ** (-step / 2) for step in range(6, 15)]
    errors = {r: nmse_db(torch.tensor(spams_omp(r)().toarray().T), CODES) for r in residuals}
    return next((r for r in residuals if errors[r] <= TARGET_DB), min(errors, key=errors.get))


CONTENDERS = {
    "ours": ours,
    "spams.omp": lambda: spams_omp(loosest_residual()),
    "scikit-learn OMP": lambda: partial(
        orthogonal_mp, D.numpy(), SIGNALS.numpy().T, tol=loosest_residual(), precompute=True
    ),
}


@pytest.mark.parametrize("kind", CONTENDERS)
@torch.no_grad()
def test_time_to_target(benchmark, device, kind):
    if device.type != "cpu":
        pytest.skip("the peers run on the CPU")
    compare(benchmark, f"time to {TARGET_DB} dB, batch 1000", kind, device, CONTENDERS[kind]())
