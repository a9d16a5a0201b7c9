"""Robust ALISTA's encoder, and its decoder with observed dictionaries."""

import pytest
import torch
from torch.testing import assert_close

import alista_fast as af
from alista_fast.models.spectrum import spectral_radius
from tests.models.table import K, N, dictionary, nmse_db, sparse_codes


def perturbed(D, sigma, *batch):
    generator = torch.Generator().manual_seed(5)
    moved = D / D.norm(dim=0) + sigma * torch.randn(
        *batch, *D.shape, generator=generator, dtype=D.dtype
    )
    return moved / moved.norm(dim=-2, keepdim=True)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_the_encoder_follows_its_equations(dtype):
    D = perturbed(dictionary(dtype=dtype), 0)
    model, A = af.RobustALISTA(D, K), perturbed(D, 0.02)
    P = torch.linalg.inv(D @ D.mH + 0.3 * torch.eye(N, dtype=dtype))
    V = P @ A
    for eta in (1.2, 0.7, 1.2, 0.7):
        V = V - eta * P @ (A @ A.mH @ V - A)
    assert_close(model.encode(A), V / (V.conj() * A).sum(0))


def test_a_deep_encoder_reaches_the_analytic_weights():
    D = dictionary(dtype=torch.float64)
    model, A = af.RobustALISTA(D, K, encoder_layers=200), perturbed(D, 0.02)
    assert_close(model.encode(A), af.analytic_weights(A))


@pytest.mark.parametrize("each", [(), (8,)])
def test_it_recovers_what_the_nominal_dictionary_cannot(each):
    D = perturbed(dictionary(rows=80, atoms=120), 0)
    A, x = perturbed(D, 0.05, *each), sparse_codes((8,), 120, 0.1)
    b = (A @ x[..., None])[..., 0]
    assert nmse_db(af.RobustALISTA(D)(b, A), x) < -35
    assert nmse_db(af.ALISTA(D)(b), x) > -15


def test_nothing_diverges_far_from_the_nominal_dictionary():
    D = dictionary(rows=40, atoms=80) * torch.logspace(0, -3, 40)[:, None]
    A, x = perturbed(D, 10.0), sparse_codes((8,), 80, 0.1)
    assert nmse_db(af.RobustALISTA(D)(x @ A.T, A), x) < -3


@pytest.mark.parametrize("each", [(), (2,)])
def test_gradients_pass_through_the_encoder(each):
    D = dictionary(dtype=torch.float64)
    model, A = af.RobustALISTA(D, K, encoder_layers=2), perturbed(D, 0.05, *each)
    b = sparse_codes((2,), dtype=D.dtype) @ D.T

    def decode(A, log_eta):
        return torch.func.functional_call(model, {"log_eta": log_eta}, (b, A))

    inputs = A.requires_grad_(), model.log_eta.detach().requires_grad_()
    assert torch.autograd.grad(decode(*inputs).sum(), inputs[1])[0].all()
    assert torch.autograd.gradcheck(decode, inputs, fast_mode=True)


def test_the_spectral_radius_is_at_most_a_little_low():
    D = perturbed(dictionary(rows=40, atoms=80), 0.1, 3)
    share = spectral_radius(D, D.mT).flatten() / torch.linalg.matrix_norm(D, 2).square()
    assert ((share > 0.9) & (share < 1.0001)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"encoder_layers": 0}, "encoder_layers is 0"), ({"sigma": -1}, "sigma is -1")],
)
def test_wrong_settings_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        af.RobustALISTA(dictionary(), **options)
