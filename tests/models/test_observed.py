"""Missing measurements, and a dictionary for each signal."""

import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import alista_fast as af
from alista_fast.models import observed
from tests.models.table import M, N, dictionary, models, nmse_db, sparse_codes

analytic_models = models(
    "alista", "adaptive-learned", "adaptive-complex", "adaptive-groups", "adaptive-stages"
)


def random_mask(shape, share):
    return torch.rand(shape, generator=torch.Generator().manual_seed(3)) < share


def ill_conditioned(rows, atoms):
    left, _, right = torch.linalg.svd(dictionary(rows=rows, atoms=atoms), full_matrices=False)
    return left * torch.logspace(0, -2, rows) @ right


@pytest.mark.parametrize(
    ("make", "D", "most_db"),
    [
        (af.AdaptiveALISTA, dictionary(rows=80, atoms=120), -45),
        (af.AdaptiveALISTA, dictionary(rows=80, atoms=120, dtype=torch.complex64), -35),
        (af.AdaptiveALISTA, dictionary(rows=150, atoms=120), -45),
        (af.ALISTA, dictionary(rows=80, atoms=120), -45),
        (lambda D: af.ALISTA(D, ridge=0.0), ill_conditioned(80, 120), -25),
        (af.RobustALISTA, dictionary(rows=80, atoms=120), -45),
    ],
    ids=["adaptive", "complex", "tall", "alista", "ill-conditioned", "robust"],
)
def test_codes_are_recovered_from_what_is_left(make, D, most_db):
    x = sparse_codes((12,), 120, 0.03, D.dtype)
    b, model = x @ D.T, make(D)
    mask = random_mask(b.shape, 0.7)
    assert nmse_db(model(torch.where(mask, b, torch.nan), mask=mask), x) < most_db
    assert nmse_db(model(b * mask), x) > -15


@pytest.mark.parametrize("make", [af.ALISTA, af.AdaptiveALISTA])
def test_solve_judges_each_code_by_the_measurements_that_it_had(make):
    D, x = dictionary(rows=60, atoms=90), sparse_codes((4,), 90, 0.05)
    mask = random_mask((4, 60), torch.tensor([[0.8], [0.7], [0.05], [0]]))
    b = torch.where(mask, x @ D.T, torch.nan)
    for observed_D in (None, D.expand(4, -1, -1)):
        found, info = make(D).solve(b, observed_D, mask=mask)
        assert info.converged.tolist() == [True, True, False, False]
        assert nmse_db(found[:2], x[:2]) < -80
        residual = (b - found @ D.T).nan_to_num().norm(dim=1) / b.nan_to_num().norm(dim=1)
        assert_close(info.residual[:3], residual[:3], rtol=1e-3, atol=1e-6)


def test_masked_weights_are_the_analytic_weights_of_the_rows_that_are_left():
    D = dictionary(dtype=torch.complex128)
    D, mask = D / D.norm(dim=0), random_mask((3, N), 0.8)
    for W, kept in zip(observed.masked_weights(D, 0.1, mask, 0), mask, strict=True):
        rows = D[kept].numpy()
        directions = np.linalg.solve(rows @ rows.conj().T + 0.1 * np.eye(len(rows)), rows)
        assert_close(W[kept].numpy(), directions / (directions.conj() * rows).sum(0))
        assert not W[~kept].any()


@pytest.mark.parametrize("make", [af.ALISTA, af.AdaptiveALISTA])
def test_nothing_blows_up_however_much_is_missing(make):
    position = torch.arange(60.0)
    blur = torch.exp(-((position[:, None] - position) ** 2) / 2)
    gap = ((position - 30).abs() > 10).expand(6, 60)
    for D, mask in [(dictionary(rows=60, atoms=120), random_mask((6, 60), 0.1)), (blur, gap)]:
        x = sparse_codes((6,), D.shape[1])
        assert nmse_db(make(D)(x @ D.T, mask=mask), x) < 10


@analytic_models
def test_a_full_mask_changes_nothing_and_an_empty_one_gives_zero(entry):
    model, b = entry.build(dtype=torch.float64), entry.signals(2, dtype=torch.float64)
    found = model(b, mask=torch.tensor([[True], [False]]).expand(2, N))
    assert_close(found[0], model(b[0]), rtol=0, atol=1e-4)
    assert not found[1].any()


@analytic_models
def test_each_signal_is_decoded_as_if_alone(entry, monkeypatch):
    monkeypatch.setattr(observed, "_MOST_CPU_WEIGHTS", 2 * N * M)
    model, b = entry.build(dtype=torch.float64), entry.signals(3, 2, dtype=torch.float64)
    dictionaries = torch.stack([entry.dictionary(seed, torch.float64) for seed in range(3)])
    mask = random_mask(b.shape, 0.8)
    plain, masked = (model(b, dictionaries[:, None], mask=m) for m in (None, mask))
    for i, D in enumerate(dictionaries):
        assert_close(plain[i], model(b[i], D), rtol=0, atol=1e-4)
        assert_close(masked[i, 1], model(b[i, 1], D, mask=mask[i, 1]))
    assert_close(plain[0], model(b[0]), rtol=0, atol=1e-4)
    assert_close(model(b, mask=mask[:, :1])[2], model(b[2], mask=mask[2, 0]))
    assert model(b[:0], dictionaries[:0, None], mask=mask[:0]).shape == (0, 2, M)


def test_codes_are_recovered_with_a_dictionary_each():
    dictionaries = torch.stack([dictionary(seed, rows=60, atoms=90) for seed in range(8)])
    x = sparse_codes((8,), 90, 0.05)
    b = (dictionaries @ x[..., None])[..., 0]
    found = af.AdaptiveALISTA(dictionaries[0])(b.numpy(), dictionaries.numpy())
    assert nmse_db(torch.from_numpy(found), x) < -45


@pytest.mark.backends("fastest", "emulator-reverse", "cuda")
@models("alista", "adaptive-complex")
def test_gradients_ignore_what_is_missing(entry, backend):
    model = entry.build(dtype=torch.float64).to(backend.device)
    b = entry.signals(2, dtype=torch.float64).to(backend.device)
    D = torch.stack([entry.dictionary(seed, torch.float64) for seed in (0, 1)]).to(backend.device)
    mask = random_mask(b.shape, 0.8).to(backend.device)

    def decode(b, D):
        return model(torch.where(mask, b, torch.nan), D, mask=mask)

    assert torch.autograd.gradcheck(
        decode, (b.requires_grad_(), D.requires_grad_()), fast_mode=True
    )


def test_masks_of_zeros_and_ones_and_masked_arrays():
    model, mask = af.AdaptiveALISTA(dictionary()), random_mask((2, N), 0.8).numpy()
    b = np.ma.array(np.ones((2, N)), mask=~mask)
    with pytest.raises(ValueError, match=r"model\(b.data, mask=~b.mask\)"):
        model(b)
    wanted = model(b.data, mask=~b.mask)
    for same in (mask.astype(np.uint8), mask.astype(float), mask.tolist()):
        np.testing.assert_array_equal(model(b.data, mask=same), wanted)


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({"mask": torch.ones(2, N)}, ValueError, r"mask has shape \(2, 12\).*\(3, 12\)"),
        ({"mask": torch.ones(3)}, ValueError, r"mask has shape \(3,\).*\(3, 12\)"),
        ({"mask": torch.arange(N)}, ValueError, "mask holds 2"),
        ({"mask": torch.ones(N, device="meta")}, ValueError, "mask is on meta.* cpu"),
        ({"observed_D": torch.ones(2, N, M)}, ValueError, r"\(2, 12, 20\).*\(3, 12, 20\)"),
        ({"observed_D": torch.ones(M, N)}, ValueError, "transposed"),
        ({"observed_D": torch.ones(N, M) * 1j}, TypeError, "complex64.*float32"),
        ({"observed_D": torch.ones(N, M) * math.inf}, ValueError, "observed_D holds inf"),
    ],
)
def test_errors_name_the_cause(given, error, message):
    with pytest.raises(error, match=message):
        af.AdaptiveALISTA(dictionary())(torch.ones(3, N), **given)


@models("lista", "lista-cp", "tilista")
def test_learned_matrices_refuse_what_they_cannot_follow(entry):
    with pytest.raises(TypeError, match="takes no mask or observed_D"):
        entry.build()(entry.signals(2), mask=torch.ones(N))
