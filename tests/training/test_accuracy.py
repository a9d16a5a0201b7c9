"""Default settings on small problems, against oracles that know more than the decoder."""

import math

import pytest
import torch

import alista_fast as af
from bench import hard_problems
from bench.problems import gaussian_dictionary, measure, nmse_db, sparse_codes

pytestmark = pytest.mark.filterwarnings("error")

D = gaussian_dictionary(60, 120)
STEPS = 100


def knowing_the_support(b, D, x):
    """The posterior mean for normal non-zeros, given where they are and the noise's variance."""
    atoms = D.double() * (x != 0)[:, None]
    variance = (b - x @ D.T).square().mean(-1)[:, None, None] * torch.eye(D.shape[1])
    return torch.linalg.solve(atoms.mT @ atoms + variance, atoms.mT @ b.double()[..., None])[..., 0]


def test_without_noise_one_stage_recovers_codes_to_rounding():
    model = af.fit(D, sparsity=0.05, snr_db=math.inf, steps=STEPS)
    x = sparse_codes(300, 120, 0.05)
    assert nmse_db(model(measure(x, D)), x) < -100
    assert len(model.dictionary.stages) == 1
    produced = (model.estimates(measure(x, D)) != 0).float().mean()
    assert model.dictionary.density == pytest.approx(float(produced), rel=0.2)
    assert model.dictionary.density < 1.3 * 0.05


def test_with_nothing_but_d_it_comes_near_the_oracle_at_every_noise_level():
    model = af.fit(D, steps=STEPS)
    assert model.fitted.snr_db is None
    for sparsity in (0.03, 0.08):
        x = sparse_codes(200, 120, sparsity)
        x = x[x.any(-1)]
        assert nmse_db(model(measure(x, D)), x) < -60
        for snr_db in (40, 20):
            b = measure(x, D, snr_db)
            assert nmse_db(model(b), x) < nmse_db(knowing_the_support(b, D, x), x) + 5


@pytest.mark.parametrize("name", ["condition-100", "binary"])
def test_layers_and_solve_beat_the_lasso_on_a_hard_dictionary(name):
    problem = hard_problems.PROBLEMS[name]
    D = problem.dictionary(0)
    model = af.fit(D, sparsity=0.1, snr_db=30, steps=STEPS)
    x = problem.codes(D, 100, seed=1)
    b, norms = measure(x, D, 30), D.norm(dim=0)
    peak = (b @ D / norms).abs().mean()
    codes = (af.lasso(b, D / norms, share * peak) / norms for share in (0.002, 0.006, 0.02))
    lasso = min(nmse_db(code, x) for code in codes)
    assert nmse_db(model(b), x) < lasso - 2
    assert nmse_db(model.solve(b)[0], x) < lasso - 2


def test_partial_fourier():
    D = hard_problems.partial_fourier(0, 50, 128)
    model = af.fit(D, sparsity=0.05, snr_db=math.inf, steps=STEPS)
    x = hard_problems.Problem(None, 0.05).codes(D, 200, seed=1)
    assert nmse_db(model(x @ D.T), x) < -90


@pytest.mark.parametrize("structure", [{"nonnegative": True}, {"group_size": 4}])
def test_structure_recovers_codes_that_are_too_dense_without_it(structure):
    x = sparse_codes(200, 120, 0.2).abs()
    if "group_size" in structure:
        x = sparse_codes(200, 120, 1.0) * (sparse_codes(200, 30, 0.2) != 0).repeat_interleave(4, 1)
    # So near the limit of recovery, rounding moves the score of a short fit by several dB.
    model = af.fit(af.AdaptiveALISTA(D, **structure), sparsity=0.2, snr_db=40)
    b = measure(x, D, 40)
    assert nmse_db(model(b), x) < min(-23, nmse_db(af.AdaptiveALISTA(D)(b), x) - 8)


def test_weak_atoms_do_not_amplify_the_noise():
    uneven = D * torch.logspace(-2, 2, 120)
    with pytest.warns(af.FitWarning, match="the noise hides the weak atoms"):
        model = af.fit(uneven, sparsity=0.08, snr_db=30, steps=STEPS)
    x = sparse_codes(200, 120, 0.08)
    b = measure(x, uneven, 30)
    best = nmse_db(knowing_the_support(b, uneven, x), x)
    assert nmse_db(model(b), x) < best + 2
    assert nmse_db(model.solve(b)[0], x) < best + 2


@pytest.mark.parametrize("kind", [af.AdaptiveALISTA, af.ALISTA])
def test_the_scale_of_codes_and_dictionary_changes_nothing(kind):
    x = sparse_codes(600, 120, 0.05)

    def fitted_score(code_scale, atom_scale):
        model = kind(D * atom_scale)
        return af.fit(model, codes=x * code_scale, snr_db=30, steps=12).fitted.score_db

    expected = fitted_score(1, 1)
    assert expected < -20
    for scales in [(1e-20, 1), (1e20, 1), (1, 1e-20), (1, 1e20), (1e20, 1e-20)]:
        assert fitted_score(*scales) == pytest.approx(expected, abs=0.5)


def test_zero_atoms_count_for_nothing():
    padded = torch.nn.functional.pad(D, (0, 30))
    x = sparse_codes(600, 150, 0.05)
    for given in ({"sparsity": 0.05}, {"codes": x}):
        model = af.fit(padded, snr_db=math.inf, steps=20, **given)
        assert model.fitted.score_db < -70
        assert not model(x @ padded.T)[:, 120:].any()
