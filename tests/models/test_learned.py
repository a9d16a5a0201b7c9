"""The LISTA family against the paper's equations."""

import pytest
import torch
from torch.testing import assert_close

import alista_fast as af
from tests.models.table import K, M, N, dictionary, nmse_db, sparse_codes

FAMILY = [af.LISTA, af.LISTACP, af.LISTACPSS, af.TiLISTA]


def unit_dictionary(dtype=torch.float64, **shape):
    D = dictionary(dtype=dtype, **shape)
    return D / D.norm(dim=0)


def threshold(z, theta, spared):
    """Soft thresholds for all but the `spared` largest entries, which get hard ones."""
    rank = z.abs().argsort(descending=True).argsort()
    soft = z.sign() * (z.abs() - theta).relu()
    return torch.where((rank < spared) & (z.abs() > theta), z, soft)


def by_the_equations(model, b):
    x, D, W = b.new_zeros(len(b), M), model.D, model.weights
    for k in range(K):
        if isinstance(model, af.LISTA):
            z = model.scales[k] * b @ W + x @ model.recurrent_weights[k]
        elif isinstance(model, af.TiLISTA):
            z = x - model.gamma[k] * (x @ D.T - b) @ W
        else:
            z = x - (x @ D.T - b) @ W[k]
        x = threshold(z, model.theta[k], model.support[k])
    return x


@pytest.mark.parametrize(
    ("kind", "count"),
    [
        (af.LISTA, K * M * M + K + M * N),
        (af.LISTACP, K * N * M + K),
        (af.LISTACPSS, K * N * M + K),
        (af.TiLISTA, N * M + 2 * K),
        (af.ALISTA, 2 * K),
    ],
)
def test_the_papers_parameter_counts(kind, count):
    assert sum(p.numel() for p in kind(dictionary(), K).parameters()) == count


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (af.LISTA, {}),
        (af.LISTACP, {}),
        (af.LISTACPSS, {"support": (1, 2, 4)}),
        (af.TiLISTA, {"support": (1, 2, 4), "engine": "fused"}),
        (af.TiLISTA, {"support": (1, 2, 4), "engine": "stepwise"}),
    ],
)
def test_codes_and_gradients_follow_the_equations_for_any_parameters(kind, options):
    D = unit_dictionary()
    model, generator = kind(D, K, **options), torch.Generator().manual_seed(0)
    for p in model.parameters():
        p.data += 0.05 * torch.randn(p.shape, generator=generator, dtype=p.dtype)
    b = sparse_codes((6,), dtype=D.dtype) @ D.T
    results = [
        (x, torch.autograd.grad(x.sin().sum(), list(model.parameters())))
        for x in (model(b), by_the_equations(model, b))
    ]
    assert all(gradient.any() for gradient in results[0][1])
    assert_close(*results)


@pytest.mark.parametrize("kind", FAMILY)
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_a_model_takes_over_every_layer_of_an_alista(kind, dtype):
    D = dictionary(dtype=dtype)
    model = kind(D, K)
    alista = model.new_alista()
    alista.log_gamma.data += torch.tensor([-0.3, 0.5, 0.1])
    model.start_from(alista)
    b = sparse_codes((6,), dtype=dtype) @ D.T
    assert_close(model.estimates(b), alista.estimates(b))


@pytest.mark.parametrize(
    ("kind", "most_db"), list(zip([*FAMILY, af.ALISTA], (-18, -18, -35, -35, -35), strict=True))
)
def test_a_model_works_untrained_whatever_the_scale_of_its_dictionary(kind, most_db):
    D, x = 30 * unit_dictionary(torch.float32, rows=80, atoms=120), sparse_codes((32,), 120, 0.1)
    assert nmse_db(kind(D)(x @ D.T), x) < most_db


@pytest.mark.parametrize("kind", [af.ALISTA, af.LISTA, af.RobustALISTA])
def test_an_untrained_model_is_stable_on_a_very_wide_dictionary(kind):
    D = unit_dictionary(torch.float32, rows=16, atoms=160)
    x = sparse_codes((8,), 160, sparsity=1.0)
    assert nmse_db(kind(D)(x @ D.T), x) < 1


def test_alista_has_the_papers_weights_unless_they_would_amplify_noise():
    D = unit_dictionary()
    assert_close(af.ALISTA(D).W, af.analytic_weights(D))
    D = D * torch.logspace(0, -4, N)[:, None]
    assert_close(af.ALISTA(D).W, af.analytic_weights(D, ridge=0.03))
    assert_close(af.ALISTA(D, ridge=0.0).W, af.analytic_weights(D))


@pytest.mark.parametrize("kind", FAMILY)
@pytest.mark.parametrize("in_chunks", [False, True])
def test_a_model_large_enough_to_skip_zeros(request, kind, in_chunks):
    if in_chunks:
        request.getfixturevalue("chunks_of_one")
    D, x = unit_dictionary(rows=70, atoms=150), sparse_codes((12,), 150, dtype=torch.float64)
    found = {}
    for engine in ("stepwise", "reference"):
        model = kind(D, 4, engine=engine)
        codes = model(x @ D.T)
        gradients = torch.autograd.grad(codes, list(model.parameters()), x)
        found[engine] = codes, *gradients
    assert 0 < (codes != 0).double().mean() < 0.25
    assert_close(found["stepwise"], found["reference"], rtol=0, atol=1e-10)
