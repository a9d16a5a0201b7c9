"""`af.lasso` against SPAMS and scikit-learn, on the same threads and at the same objective."""

import numpy as np
import pytest
import torch

import alista_fast as af
from bench.measure import time_case
from bench.problems import gaussian_dictionary, measure, sparse_codes

SIGNALS, SKLEARN_SIGNALS = 1000, 100
CPU = torch.device("cpu")

problems = pytest.mark.parametrize(
    ("penalty", "snr_db"), [(0.1, float("inf")), (0.01, 30)], ids=["standard", "noisy"]
)


def problem(snr_db):
    D = gaussian_dictionary()
    return measure(sparse_codes(SIGNALS), D, snr_db), D


def group(penalty, snr_db):
    return f"lasso, {SIGNALS} signals, penalty {penalty}, {snr_db} dB"


def objective(x, b, D, penalty):
    x, b, D = (torch.as_tensor(array).cpu().double() for array in (x, b, D))
    return (b - x @ D.T).square().sum(-1) / 2 + penalty * x.abs().sum(-1)


def spams_lasso(b, D, penalty):
    spams = pytest.importorskip("spams")
    b, D = (np.asfortranarray(t.numpy()) for t in (b.T, D))
    return lambda: spams.lasso(b, D=D, lambda1=penalty, numThreads=torch.get_num_threads())


@problems
def test_ours(benchmark, device, penalty, snr_db):
    b, D = problem(snr_db)
    given = b.to(device), D.to(device), penalty
    time_case(benchmark, group(penalty, snr_db), "ours", device, lambda: af.lasso(*given))
    theirs = objective(spams_lasso(b, D, penalty)().toarray().T, b, D, penalty)
    excess = float((objective(af.lasso(*given), b, D, penalty) / theirs - 1).max())
    benchmark.extra_info["objective_excess"] = excess
    assert excess <= torch.finfo(torch.float32).eps


@problems
def test_spams(benchmark, penalty, snr_db):
    work = spams_lasso(*problem(snr_db), penalty)
    time_case(benchmark, group(penalty, snr_db), "baseline", CPU, work)


@problems
def test_scikit_learn(benchmark, penalty, snr_db):
    Lasso = pytest.importorskip("sklearn.linear_model").Lasso

    b, D = (t.numpy() for t in problem(snr_db))
    model = Lasso(penalty / len(D), fit_intercept=False, precompute=True)
    benchmark.extra_info["share_of_work"] = SKLEARN_SIGNALS / SIGNALS
    signals = b[:SKLEARN_SIGNALS].T
    time_case(benchmark, group(penalty, snr_db), "baseline", CPU, lambda: model.fit(D, signals))
