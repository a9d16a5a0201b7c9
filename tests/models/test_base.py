"""Models against the reference, and the errors that they raise."""

import pytest
import torch
from torch.testing import assert_close

import alista_fast as af
from tests.models.table import K, M, N, dictionary, models


def by_the_reference(model, b):
    """Decodes with the model's public D, W and scalars alone, which are for atoms of norm 1."""
    norms = model.D.norm(dim=0)
    D, W = model.D / norms, model.W * norms
    if isinstance(model, af.ALISTA):
        return af.reference.alista(b, D, W, model.gamma, model.theta, model.support) / norms
    structure = {"nonnegative": model.nonnegative, "group_size": model.group_size}
    scalars = model.gamma, model.beta, model.c, model.s
    return af.reference.adaptive_alista(b, D, W, *scalars, **structure)[0] / norms


def codes_and_gradients(model, decode, b):
    x = decode(b.requires_grad_())
    weights = torch.linspace(-1, 2, M, device=b.device)
    inputs = [b, *model.parameters()]
    return x, torch.autograd.grad((x * weights).real.sum(), inputs, materialize_grads=True)


@models(
    "alista",
    "alista-learned",
    "adaptive",
    "adaptive-learned",
    "adaptive-complex",
    "adaptive-groups",
)
@pytest.mark.backends("fastest", "cuda")
def test_a_model_is_the_reference_on_its_public_values(entry, backend):
    model = entry.build(dtype=torch.float64).to(backend.device)
    b = entry.signals(5, dtype=torch.float64).to(backend.device)
    wanted = codes_and_gradients(model, lambda b: by_the_reference(model, b), b)
    assert wanted[0].count_nonzero() > 0
    assert_close(codes_and_gradients(model, model, b), wanted, rtol=1e-9, atol=1e-10)


@models()
@pytest.mark.parametrize("engine", ["auto", "stepwise"])
@pytest.mark.backends("fastest", "emulator-reverse", "cuda")
def test_every_engine_gives_the_references_codes_and_gradients(entry, engine, backend):
    model = entry.build(dtype=torch.float64).to(backend.device)
    b = entry.signals(5, dtype=torch.float64).to(backend.device)
    found = {}
    for model.engine in (engine, "reference"):
        found[model.engine] = codes_and_gradients(model, model, b)
    assert_close(found[engine], found["reference"], rtol=1e-9, atol=1e-10)


def test_the_gradient_of_a_learned_dictionary_passes_through_its_weights():
    model = af.AdaptiveALISTA(torch.nn.Parameter(dictionary(dtype=torch.float64)), K)
    b = torch.linspace(-1, 1, N, dtype=torch.float64)

    def decode(D):
        return torch.func.functional_call(model, {"dictionary._D": D}, (b,))

    assert torch.autograd.gradcheck(decode, model.D.detach().requires_grad_(), fast_mode=True)


@models()
def test_estimates_are_the_codes_after_each_layer(entry):
    model, b = entry.build(), entry.signals(2)
    estimates = model.estimates(b)
    assert estimates.shape == (K, 2, M)
    assert torch.equal(estimates[-1], model(b))
    assert torch.equal(estimates[0], model(b, layers=1))


@models()
@pytest.mark.parametrize(
    ("b", "error", "message"),
    [
        (torch.ones(3, 7), ValueError, r"b has shape \(3, 7\).*\(\.\.\., 12\)"),
        (torch.ones(()), ValueError, r"b has shape \(\)"),
        (torch.ones(3, M), ValueError, "Is D transposed"),
        (torch.ones(N, 3), ValueError, "Is b transposed"),
        (torch.ones(3, N, device="meta"), ValueError, "b is on meta, but the model is on cpu"),
        (torch.ones(3, N).to_sparse(), TypeError, "b has layout torch.sparse_coo"),
        ("signals.npy", TypeError, "b is a str"),
        (None, TypeError, "b is a NoneType"),
    ],
)
def test_wrong_signals_are_named(entry, b, error, message):
    with pytest.raises(error, match=message):
        entry.build()(b)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda D: af.ALISTA(D[0]), r"D has shape \(20,\)"),
        (lambda D: af.ALISTA(D[:0]), r"D has shape \(0, 20\)"),
        (lambda D: af.ALISTA(D, 0), "layers is 0"),
        (lambda D: af.ALISTA(D, K)(D[:, 0], layers=4), "layers is 4, but must be from 1 to 3"),
        (lambda D: af.ALISTA(D, K)(D[:, 0], layers=1.5), "layers is 1.5"),
        (lambda D: af.ALISTA(D, 2, support=[1, 21]), "support holds 21.* 0 to 20"),
        (lambda D: af.ALISTA(D, sparsity=10), "sparsity is 10, but must be the fraction"),
        (lambda D: af.fit(D, sparsity=10), "sparsity is 10, but must be the fraction"),
        (lambda D: af.ALISTA(D, ridge=-1), "ridge is -1"),
        (lambda D: af.ALISTA(D, engine="fast"), "engine is 'fast'"),
        (lambda D: af.AdaptiveALISTA(D, group_size=3), "group_size is 3.* 20 atoms"),
        (lambda D: af.AdaptiveALISTA(D * 1j, nonnegative=True), "complex64.* no sign"),
    ],
)
def test_wrong_settings_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(dictionary())
