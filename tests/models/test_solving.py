"""`solve`: what it recovers, and whether its verdict can be trusted."""

import math
from functools import cache

import numpy as np
import pytest
import torch

import alista_fast as af
from alista_fast.models.fitted import Fitted
from tests.models.table import BY_NAME, K, M, dictionary, models, nmse_db, sparse_codes

D = dictionary(rows=250, atoms=500)
D /= D.norm(dim=0)


@cache
def fitted(snr_db):
    return af.fit(D, sparsity=0.1, snr_db=snr_db, steps=24)


def examples(sparsity, snr_db=math.inf, count=300):
    x = sparse_codes((count,), D.shape[1], sparsity)
    b = x @ D.T
    noise = torch.randn(b.shape, generator=torch.Generator().manual_seed(2))
    return x, b + noise * b.std(-1, keepdim=True) * 10 ** (-snr_db / 20)


def recovered(estimates, x):
    return (estimates - x).norm(dim=-1) <= 1e-3 * x.norm(dim=-1)


def share(flags):
    return flags.double().mean()


def test_recovers_signals_denser_than_it_was_fitted_for():
    x, b = examples(0.15)
    model = fitted(math.inf)
    estimates, info = model.solve(b)
    assert share(recovered(estimates, x) & info.converged) >= 0.99
    assert info.layers.min() >= model.layers
    assert info.layers.max() > info.layers.min()

    # The plain call nearly manages 15% too, so the gain from repeating shows at 18%.
    x, b = examples(0.18)
    assert share(recovered(model.solve(b)[0], x)) > share(recovered(model(b), x)) + 0.05


def test_failures_do_not_claim_to_have_converged():
    x, b = examples(0.3)
    estimates, info = fitted(math.inf).solve(b)
    failed = ~recovered(estimates, x)
    assert share(failed) > 0.5
    assert share(info.converged[failed]) < 0.01


@pytest.mark.parametrize(("stated", "actual"), [(30, 30), (None, 40), (None, 20)])
def test_noisy_signals_converge(stated, actual):
    x, b = examples(0.1, actual)
    model = fitted(stated)
    estimates, info = model.solve(b)
    assert share(info.converged) >= 0.99
    assert nmse_db(estimates, x) < nmse_db(model(b), x) + 0.5


def test_more_noise_than_was_stated_is_no_convergence():
    assert not fitted(30).solve(examples(0.1, 15)[1])[1].converged.any()


@pytest.mark.parametrize("family", [af.AdaptiveALISTA, af.ALISTA, af.LISTACP])
def test_unfitted_models_solve(family):
    x, b = examples(0.08, count=30)
    estimates, info = family(D, 8).solve(b)
    assert (recovered(estimates, x) & info.converged).all()


def test_the_tolerance_and_the_most_repeats():
    x, b = examples(0.08, count=10)
    model = af.AdaptiveALISTA(D.double())
    estimates, info = model.solve(x.double() @ model.D.T, tolerance=1e-10)
    assert (info.residual <= 1e-10).all()
    assert nmse_db(estimates, x) < -190
    _, info = model.solve(b, max_repeats=2)
    assert (info.layers == model.layers + 2).all()
    assert not info.converged.any()


@models()
@pytest.mark.parametrize("batch", [(), (0,), (2, 3)])
def test_every_model_reports_the_true_residual(entry, batch):
    model, b = entry.build(), entry.signals(*batch)
    x, info = model.solve(b)
    assert (x.shape, x.dtype, x.requires_grad) == ((*batch, M), b.dtype, False)
    assert [field.shape for field in info] == [batch] * 3
    wanted = (b - x @ model.D.detach().T).norm(dim=-1) / b.norm(dim=-1)
    torch.testing.assert_close(info.residual, wanted, rtol=1e-3, atol=1e-6)
    assert (info.layers >= K).all()


def test_arrays_give_arrays():
    entry = BY_NAME["adaptive"]
    model, b = entry.build(), entry.signals(4)
    x, info = model.solve(b.double().numpy())
    assert [array.dtype for array in (x, *info)] == [np.float64, bool, np.float32, np.int64]
    np.testing.assert_array_equal(x, model.solve(b)[0])


@models("adaptive", "adaptive-complex", "adaptive-groups")
def test_the_lasso_solves_where_fit_found_it_better(entry):
    model, b = entry.build(), entry.signals(4)
    model.fitted = Fitted(0.0, 0.1, 30.0, lasso_penalty=0.02)
    b[3] = torch.nan
    x, info = model.solve(b)
    norms = model.D.norm(dim=0)
    atoms = model.D / norms
    penalty = 0.02 * (b[:3] @ atoms.conj()).abs().amax(-1, keepdim=True)
    options = {"nonnegative": model.nonnegative, "group_size": model.group_size}
    wanted = af.lasso(b[:3], atoms, penalty, **options) / norms
    torch.testing.assert_close(x[:3], wanted, rtol=0, atol=1e-3)
    assert x[3].isnan().all()
    assert not info.converged[3]


def test_the_lasso_also_knows_when_it_failed():
    model = af.AdaptiveALISTA(D)
    model.fitted = Fitted(0.0, 0.1, 30.0, lasso_penalty=0.01)
    assert model.solve(examples(0.1, 30, count=50)[1])[1].converged.all()
    assert not model.solve(examples(1.0, 30, count=10)[1])[1].converged.any()


def test_compiles_and_maps():
    entry = BY_NAME["adaptive-stages"]
    model, b = entry.build(), entry.signals(2, 3)
    wanted = model.solve(b)
    torch.testing.assert_close(torch.vmap(model.solve)(b), wanted)
    torch.testing.assert_close(
        torch.compile(model.solve, fullgraph=True, backend="eager")(b), wanted
    )


@pytest.mark.parametrize("option", [{"max_repeats": 0}, {"tolerance": -1}])
def test_errors(option):
    with pytest.raises(ValueError, match="{} is {}".format(*next(iter(option.items())))):
        af.AdaptiveALISTA(D).solve(D[:, 0], **option)


@pytest.mark.parametrize("snr_db", [30.0, None])
def test_a_last_layer_that_cannot_be_repeated_does_no_harm(snr_db):
    model = af.AdaptiveALISTA(D)
    model.fitted = Fitted(-30.0, 0.1, snr_db)
    with torch.no_grad():
        model.beta[-1] = 1.8
    x, b = examples(0.1, 30, count=100)
    estimates, info = model.solve(b)
    assert share(info.converged) >= 0.99
    assert nmse_db(estimates, x) < nmse_db(model(b), x) + 0.1
