"""Dictionaries and signals whose values are awkward, through every way of decoding."""

import math

import pytest
import torch
from torch.testing import assert_close

import alista_fast as af
from alista_fast._ops import choice, engines
from tests.decoders import ways
from tests.models.table import K, dictionary, models, nmse_db, sparse_codes

ROWS, ATOMS, LAYERS = 32, 48, 16
ON_KERNELS = pytest.mark.backends("fastest", "emulator-reverse", "cuda")


def problem():
    D = torch.nn.functional.normalize(dictionary(rows=ROWS, atoms=ATOMS), dim=0)
    return D, sparse_codes((6,), ATOMS, 0.05)


@ways(without=("op-", "lasso", "fista"))
@pytest.mark.parametrize(
    "norms", [3, 1e-15, torch.logspace(-2, 2, ATOMS)], ids=["3", "tiny", "all"]
)
def test_a_models_codes_are_for_the_atoms_as_given(way, norms):
    D, x = problem()
    scaled, unit = way.make(D * norms, K), way.make(D, K)
    if hasattr(unit, "log_theta"):  # Absolute thresholds start out at the atoms' typical norm.
        scaled.log_theta.data = unit.log_theta.data
    assert_close(scaled(x @ D.T) * norms, unit(x @ D.T), rtol=0, atol=1e-4)


@ways("op-")
def test_an_ops_codes_are_for_the_atoms_as_given(way):
    D, x = problem()
    assert nmse_db(way.make(3 * D, LAYERS)(3 * x @ D.T), x) < -30


def test_the_lasso_is_optimal_for_the_atoms_as_given():
    D, x = problem()
    b, D = (x @ D.T).double(), (D * torch.logspace(-2, 2, ATOMS)).double()
    found = af.lasso(b, D, 0.1)
    u, active = (b - found @ D.T) @ D / 0.1, found != 0
    assert_close(u[active], found.sign()[active], rtol=0, atol=1e-4)
    assert u.abs().max() < 1 + 1e-4


@ways()
def test_a_zero_atom(way):
    D, x = problem()
    found = way.make(torch.cat((D[:, :1] * 0, D), dim=1), LAYERS)(x @ D.T)
    assert not found[:, 0].any()
    assert nmse_db(found[:, 1:], x) < max(-60, nmse_db(way.make(D, LAYERS)(x @ D.T), x) + 3)


@ways(without=("op-",))
@pytest.mark.parametrize("twin", ["atom", "negated atom", "row"])
def test_a_twin(way, twin):
    D, x = problem()
    x[:, 0] = 1
    if twin == "row":
        D[-1] = D[0]
    else:
        D[:, -1] = D[:, 0] * (1 if twin == "atom" else -1)
    b = x @ D.T
    assert nmse_db(way.make(D, LAYERS)(b) @ D.T, b) < -20


@ways("adaptive")
@pytest.mark.parametrize("scale", [2.0**-67, 2.0**67], ids=["1e-20", "1e20"])
def test_the_adaptive_code_scales_with_the_signal(way, scale):
    D, x = problem()
    decode = way.make(D, LAYERS)
    assert_close(decode(scale * x @ D.T) / scale, decode(x @ D.T), rtol=0, atol=1e-5)


@ON_KERNELS
@models("adaptive", "adaptive-complex", "adaptive-groups")
@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_so_do_its_gradients(entry, scale, backend):
    model = entry.build().to(backend.device)

    def gradients(scale):
        b = entry.signals(3).to(backend.device).requires_grad_()
        loss = (model(b * scale) / scale).real.sum()
        return torch.autograd.grad(loss, [b, *model.parameters()])

    assert_close(gradients(scale), gradients(1), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_the_lasso_scales_with_the_signal_and_the_penalty(scale):
    D, x = problem()
    found = af.lasso(scale * x @ D.T, D, 0.01 * scale) / scale
    assert_close(found, af.lasso(x @ D.T, D, 0.01), rtol=0, atol=1e-3)


@pytest.mark.parametrize("kind", [af.ALISTA, af.LISTA, af.LISTACPSS, af.TiLISTA, af.RobustALISTA])
def test_absolute_thresholds_follow_a_signal_far_outside_the_fitted_range(kind):
    D, x = problem()
    model, b = kind(D, 8), D @ x[0]
    wanted, wanted_nearby = model(b), model(1.2 * b)
    model.set_range(b[None])
    assert torch.equal(model(1.2 * b), wanted_nearby)
    for scale in (1e-20, 1e-3, 1e3, 1e20):
        assert_close(model(b * scale) / scale, wanted, rtol=0, atol=1e-4)


@ways()
def test_a_zero_signal(way):
    decode = way.make(problem()[0], K)
    b = torch.zeros(2, ROWS, requires_grad=True)
    code = decode(b)
    assert not code.any()
    if code.requires_grad:
        inputs = [b, *(decode.parameters() if isinstance(decode, torch.nn.Module) else ())]
        gradients = torch.autograd.grad(code.sum(), inputs, materialize_grads=True)
        assert all(gradient.isfinite().all() for gradient in gradients)


def assert_contained(decode, b, bad):
    spoiled = b.clone()
    spoiled[2, 5] = bad
    found, wanted = decode(spoiled), decode(b)
    assert found[2].isnan().all()
    others = [0, 1, 3, 4, 5]
    assert_close(found[others], wanted[others], rtol=0, atol=1e-5)


@ways()
@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_signal_that_is_not_finite(way, bad):
    D, x = problem()
    assert_contained(way.make(D, K), x @ D.T, bad)


@pytest.mark.backends("cpu", "emulator-reverse", "cuda")
@models("alista", "adaptive-complex", "adaptive-groups")
def test_on_every_backend(entry, backend):
    model, b = entry.build().to(backend.device), entry.signals(6).to(backend.device)
    for bad in (math.nan, -math.inf):
        assert_contained(model, b, bad)


@ways(without=("op-",))
@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_dictionary_that_is_not_finite(way, bad):
    D, x = problem()
    D[2, 3] = bad
    with pytest.raises(ValueError, match=rf"D holds {bad} at \(2, 3\)"):
        way.make(D, K)(x @ D.T)


def test_an_op_notices_it_too_or_answers_with_nan_where_it_cannot_look():
    D, x = problem()
    b, W, one = x @ D.T, D.clone(), torch.ones(1)
    D[2, 3] = math.nan
    with pytest.raises(ValueError, match=r"D holds nan at \(2, 3\)"):
        af.functional.alista(b, D, W, one, one)
    with pytest.raises(ValueError, match=r"W holds nan at \(2, 3\)"):
        af.functional.alista(b, W, D, one, one)
    assert torch.vmap(lambda b: af.functional.alista(b, D, W, one, one))(b).isnan().all()


def test_a_learned_dictionary_that_has_become_nan():
    model = af.AdaptiveALISTA(torch.nn.Parameter(problem()[0]))
    model.D.data[2, 3] = math.nan
    with pytest.raises(ValueError, match=r"D holds nan at \(2, 3\)"):
        model(torch.ones(ROWS))


@pytest.mark.parametrize("engine", ["fused", "stepwise", "reference"])
@pytest.mark.parametrize("per_atom", [False, True])
@ON_KERNELS
def test_a_negative_threshold(engine, per_atom, backend):
    D, x = (t.to(backend.device) for t in problem())
    one = D.new_ones(2)
    theta = D.new_ones(2, *[ATOMS] * per_atom)
    theta.view(-1)[1] = -0.25

    def decode():
        return af.functional.alista(x @ D.T, D, D, one, theta, engine=engine)

    if backend.name == "cuda" or (backend.is_emulator and engine != "reference"):
        assert decode().isnan().any(-1).all()
    else:
        with pytest.raises(ValueError, match=r"theta must not be negative.* -0\.25"):
            decode()


@pytest.mark.parametrize("engine", ["fused", "stepwise", "reference"])
@pytest.mark.parametrize("support", [[1, ATOMS + 1], torch.tensor([1, ATOMS + 1])])
def test_a_support_count_above_the_atoms(engine, support):
    D, x = problem()
    with pytest.raises(ValueError, match=rf"support holds.* {ATOMS + 1}.* {ATOMS}"):
        af.functional.alista(x @ D.T, D, D, torch.ones(2), torch.ones(2), support, engine=engine)


@ways("lasso", "op-", "solve")
def test_a_transposed_dictionary(way):
    D, x = problem()
    with pytest.raises(ValueError, match="Is D transposed"):
        way.make(D.T, K)(x @ D.T)


def test_the_extreme_penalties():
    D, b = dictionary(rows=ATOMS, atoms=ROWS), sparse_codes((3,), ATOMS)
    assert_close(af.lasso(b, D, 0), torch.linalg.lstsq(D, b.T).solution.T, rtol=0, atol=1e-4)
    assert not af.lasso(b, D, 1.001 * float((b @ D).abs().max())).any()


@ways(without=("fused", "stepwise", "reference"))
def test_a_gram_matrix_that_would_not_fit(way, monkeypatch):
    D, x = problem()
    wanted = way.make(D, K)(x @ D.T)
    monkeypatch.setattr(choice, "_MOST_GRAM_BYTES", ATOMS**2)
    monkeypatch.delattr(engines, "fuse")
    decode = way.make(D, K)
    assert_close(decode(x @ D.T), wanted, rtol=0, atol=1e-4)
    if isinstance(decode, torch.nn.Module):
        assert all(buffer.shape != (ATOMS, ATOMS) for buffer in decode.buffers())


@torch.no_grad()
def test_a_dictionary_whose_gram_matrix_would_take_a_hundred_gigabytes():
    D = torch.nn.functional.normalize(dictionary(rows=4, atoms=160_000), dim=0)
    one, b = torch.ones(1), D[:, 77]
    assert af.functional.alista(b, D, D, one, 0.5 * one).argmax() == 77
