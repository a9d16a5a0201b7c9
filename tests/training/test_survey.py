import math

import pytest

import alista_fast as af
from bench.problems import gaussian_dictionary, measure, nmse_db, sparse_codes

D = gaussian_dictionary(60, 120)


@pytest.mark.parametrize(("sparsity", "snr_db"), [(0.04, 15), (0.1, 30), (0.13, math.inf)])
def test_signals_alone_reveal_their_sparsity_and_noise(sparsity, snr_db):
    b = measure(sparse_codes(300, 120, sparsity), D, snr_db)
    found = af.fit(D, signals=b.numpy(), steps=2).fitted
    assert found.sparsity == pytest.approx(sparsity, rel=0.2)
    assert found.snr_db == pytest.approx(snr_db, abs=1.5)


def test_absolute_thresholds_are_fitted_at_the_signals_scale():
    x = 1e4 * sparse_codes(300, 120, 0.05)
    b = measure(x, D, 30)
    model = af.fit(af.ALISTA(D), signals=b, steps=30)
    assert model.fitted_range[0] < (b @ model.W).std(1).median() < model.fitted_range[2]
    assert nmse_db(model(b), x) < -22


def test_what_is_given_stands_and_one_signal_is_enough():
    b = measure(sparse_codes(1, 120), D, 30)[0]
    assert af.fit(D, signals=b, sparsity=0.07, steps=2).fitted.sparsity == 0.07
    assert af.fit(D, signals=b, snr_db=33, steps=2).fitted.snr_db == 33


def test_signals_that_are_not_sparse_get_a_warning():
    with pytest.warns(af.FitWarning) as caught:
        af.fit(D, signals=measure(sparse_codes(100, 120, 0.6), D), steps=2)
    assert "not recovered well" in str(caught[-1].message)
