"""What `fit` makes of ALISTA, the LISTA family and Robust ALISTA."""

import math

import pytest
import torch
from torch.testing import assert_close

import alista_fast as af
from alista_fast.training import learned
from bench.problems import gaussian_dictionary, measure, nmse_db, sparse_codes

pytestmark = pytest.mark.filterwarnings("ignore::alista_fast.FitWarning")

D = gaussian_dictionary(48, 80)
CODES = sparse_codes(400, 80, 0.08)


def fitted(model, snr_db=math.inf, steps=40):
    return af.fit(model, sparsity=0.08, snr_db=snr_db, steps=steps)


def error_db(model, snr_db=math.inf):
    return nmse_db(model(measure(CODES, model.D, snr_db)), CODES)


@pytest.mark.parametrize("kind", [af.ALISTA, af.LISTA, af.LISTACP, af.LISTACPSS, af.TiLISTA])
def test_fitting_beats_the_starting_values(kind):
    assert error_db(fitted(kind(D, 8))) < error_db(kind(D, 8)) - 1.5


@pytest.mark.parametrize("kind", [af.TiLISTA, af.LISTACPSS])
def test_with_noise_learned_weights_come_near_least_squares_on_the_true_support(kind):
    b = measure(CODES, D, 25.0)
    oracle = (torch.linalg.pinv(D * (CODES != 0)[:, None]) @ b[..., None])[..., 0]
    found = error_db(fitted(kind(D, 12), 25.0), 25.0)
    assert found < nmse_db(oracle, CODES) + 5
    assert found < error_db(fitted(af.ALISTA(D, 12), 25.0), 25.0) - 0.5


def test_the_ridge_suits_the_noise_unless_it_is_given():
    ill = D * torch.logspace(0, -2, len(D))[:, None]
    chosen, given = (fitted(af.ALISTA(ill, 8, ridge=ridge), 25.0) for ridge in (None, 0.0))
    assert_close(given.W, af.analytic_weights(ill))
    assert error_db(chosen, 25.0) < error_db(given, 25.0) - 3


def test_matrices_are_kept_only_if_training_improved_them(monkeypatch):
    trained = fitted(af.LISTACP(D, 4))
    monkeypatch.setitem(learned._MATRIX_RATES, "weights", 10.0)
    kept = fitted(af.LISTACP(D, 4))
    analytic = af.analytic_weights(D)
    assert_close(kept.W / kept.W.norm(), analytic / analytic.norm())
    assert error_db(trained) < error_db(kept)


@pytest.mark.parametrize("kind", [af.ALISTA, af.LISTACPSS])
@pytest.mark.parametrize("snr_db", [math.inf, 30.0])
def test_a_fitted_model_is_stable_on_signals_that_are_not_sparse(kind, snr_db):
    model = fitted(kind(D), snr_db)
    b = torch.logspace(-1, 1, 32)[:, None] * sparse_codes(32, 80, 1.0) @ D.T
    assert ((model(b) @ D.T - b).norm(dim=1) < 3 * b.norm(dim=1)).all()


def test_the_encoder_and_the_decoder_train_together():
    untrained, model = af.RobustALISTA(D, 8), fitted(af.RobustALISTA(D, 8))
    observed = D + 0.4 * gaussian_dictionary(48, 80, seed=7)
    before, after = (nmse_db(m(CODES @ observed.T, observed), CODES) for m in (untrained, model))
    assert after < before - 1.5
    assert (model.eta != untrained.eta).all()


@pytest.mark.parametrize("kind", [af.ALISTA, af.TiLISTA, af.RobustALISTA])
def test_measured_pairs_of_any_scale_are_learned_from(kind):
    codes = 1e4 * CODES
    b = measure(codes, D, 40.0)
    model = af.fit(kind(D, 8), codes=codes, signals=b, steps=20)
    assert nmse_db(model(b), codes) < -18
