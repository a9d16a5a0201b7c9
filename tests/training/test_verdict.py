import math

import pytest
import torch

import alista_fast as af
from alista_fast.training import examples, verdict
from bench import hard_problems
from bench.problems import gaussian_dictionary, measure, nmse_db, sparse_codes

D = gaussian_dictionary(30, 60)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [af.AdaptiveALISTA, af.ALISTA])
def test_the_score_is_what_the_user_then_measures(kind):
    model = af.fit(kind(D), sparsity=0.05, snr_db=25, steps=30)
    x = sparse_codes(2000, 60, 0.05)
    assert model.fitted.score_db == pytest.approx(nmse_db(model(measure(x, D, 25)), x), abs=1.5)
    assert model.fitted.lasso_penalty is None


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (af.AdaptiveALISTA(D), {"sparsity": 0.5}, "30 non-zeros among 60 atoms need about 51"),
        (af.ALISTA(D), {"sparsity": 0.5}, "30 non-zeros among 60 atoms need about 51"),
        (af.AdaptiveALISTA(D), {"sparsity": 0.1, "snr_db": 3}, "the noise is only 3 dB below"),
        (af.ALISTA(D[:, torch.arange(60) // 2]), {"sparsity": 0.05}, "atoms are nearly alike"),
        (af.ALISTA(D, 1), {"sparsity": 0.1}, "1 layers, or the steps of training, are too few"),
        (
            af.ALISTA(D),
            {"codes": sparse_codes(99, 60), "signals": measure(sparse_codes(99, 60), D).flip(0)},
            r"difference from codes @ D\.T",
        ),
    ],
)
def test_a_failure_comes_with_its_likely_cause(model, options, cause):
    with pytest.warns(af.FitWarning) as caught:
        af.fit(model, steps=10, **options)
    assert caught[-1].filename == __file__
    with pytest.raises(af.FitWarning, match=cause):
        raise caught[-1].message


def test_where_the_lasso_wins_fit_says_so_and_solve_matches_its_best_penalty():
    D = hard_problems.fine_dct(24, 96)
    with pytest.warns(af.FitWarning) as caught:
        model = af.fit(D, sparsity=0.03, snr_db=30, steps=30)
    assert "the lasso did better" in str(caught[0].message)
    x = sparse_codes(500, 96, 0.03)
    b = measure(x, D, 30)
    peaks = (b @ D).abs().amax(1, keepdim=True)
    best = min(nmse_db(af.lasso(b, D, share * peaks), x) for share in (0.003, 0.007, 0.015, 0.03))
    assert nmse_db(model.solve(b)[0], x) < best + 0.3 < nmse_db(model(b), x)


def test_a_few_failures_do_not_hand_solve_to_the_lasso(monkeypatch):
    solve = af.AdaptiveALISTA.solve

    def failing_rarely(model, b):
        x, info = solve(model, b)
        x.view(-1, x.shape[-1])[200::300] *= -1
        return x, info

    monkeypatch.setattr(af.AdaptiveALISTA, "solve", failing_rarely)
    monkeypatch.setattr(verdict, "_GLANCE", examples.HELD_OUT)
    model = af.fit(gaussian_dictionary(60, 120), sparsity=0.05, snr_db=30, steps=30)
    assert model.fitted.lasso_penalty is None


@pytest.mark.parametrize("snr_db", [math.inf, 25])
def test_pairs_reveal_their_noise(snr_db):
    x = sparse_codes(400, 60, 0.05)
    model = af.fit(D, codes=x, signals=measure(x, D, snr_db), steps=2)
    assert model.fitted.snr_db == pytest.approx(snr_db, abs=0.5)
