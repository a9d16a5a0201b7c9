from functools import cache

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from alista_fast import analytic_weights, coherence
from alista_fast.weights import correlations, minimax
from bench.weight_baselines import column_coherences, minimax_optimum
from tests.weights.dictionaries import COMPLEX, REAL, gaussian, unit

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@cache
def optima(kind):
    return np.array([minimax_optimum(unit(REAL[kind]), i) for i in range(REAL[kind].shape[1])])


def assert_near_optimum(kind, D, W, tolerance=0.005):
    assert_allclose(np.sum(W.conj() * D, axis=0), 1, atol=1e-9)
    reached = column_coherences(unit(D).conj(), W * np.linalg.norm(D, axis=0))
    assert np.all(reached <= optima(kind) * (1 + tolerance) + 1e-8)


@pytest.mark.parametrize("kind", REAL)
def test_every_column_is_near_the_linear_programme(library, kind):
    assert_near_optimum(kind, REAL[kind], library.solve(analytic_weights, REAL[kind], "minimax"))


def test_a_tighter_tolerance_is_met():
    D = REAL["wide"]
    assert_near_optimum("wide", D, analytic_weights(D, "minimax", tolerance=1e-6), 1e-6)


def test_blocks_of_columns_are_put_back_in_order(monkeypatch):
    monkeypatch.setattr(correlations, "_BLOCK", 5)
    assert_near_optimum("wide", REAL["wide"], analytic_weights(REAL["wide"], "minimax"))


def test_a_complex_rotation_keeps_the_real_optimum(library):
    rotation = np.linalg.qr(gaussian(8, 8, complex_valued=True))[0]
    D = rotation @ REAL["wide"] * np.exp(1j * np.arange(16))
    assert_near_optimum("wide", D, library.solve(analytic_weights, D, "minimax"))


def test_complex_weights_lie_between_the_welch_bound_and_frobenius():
    D = COMPLEX["complex-wide"]
    rows, columns = D.shape
    welch = np.sqrt((columns - rows) / (rows * (columns - 1)))
    assert welch < coherence(D, analytic_weights(D, "minimax")) < coherence(D, analytic_weights(D))


def test_says_when_the_gap_is_still_open(monkeypatch):
    monkeypatch.setattr(minimax, "_MAX_STEPS", 10)
    D = REAL["wide"]
    with pytest.warns(RuntimeWarning, match="duality gap"):
        W = analytic_weights(D, "minimax")
    assert coherence(D, W) <= coherence(D, analytic_weights(D))


def test_records_no_graph():
    D = torch.tensor(REAL["wide"], requires_grad=True)
    assert not analytic_weights(D, "minimax").requires_grad
