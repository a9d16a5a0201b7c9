"""A `LinearOperator` in place of a matrix."""

import copy
import math

import pytest
import torch
from torch.testing import assert_close

import alista_fast as af
from alista_fast.models.dictionary import Stage
from alista_fast.models.probing import atom_norms
from tests.models.table import K, M, N, dictionary, nmse_db, sparse_codes
from tests.ops.cases import as_operator


def subsampled_fft(side, share, gains=1):
    kept = torch.randperm(side**2, generator=torch.Generator().manual_seed(0))
    kept = kept[: round(share * side**2)]

    def forward(x):
        return torch.fft.fft2((x * gains).view(-1, side, side), norm="ortho").flatten(1)[:, kept]

    def adjoint(r):
        spectrum = r.new_zeros(r.shape[0], side**2).index_copy(1, kept, r)
        return torch.fft.ifft2(spectrum.view(-1, side, side), norm="ortho").flatten(1) * gains

    return af.LinearOperator(forward, adjoint, (len(kept), side**2), dtype=torch.complex64)


@torch.no_grad()
def test_a_512_by_512_image_is_recovered_from_a_quarter_of_its_spectrum():
    D = subsampled_fft(512, 0.25)
    x = sparse_codes((), 512**2, 0.02, torch.complex64)
    assert nmse_db(af.AdaptiveALISTA(D)(D.forward(x)), x) < -30


def test_fit_improves_on_the_starting_values():
    D = subsampled_fft(12, 0.5)
    x = sparse_codes((20,), 144, 0.05, torch.complex64)
    model = af.fit(af.AdaptiveALISTA(D, 6), sparsity=0.05, snr_db=math.inf, steps=25)
    error = nmse_db(model(D.forward(x)), x)
    assert error < nmse_db(af.AdaptiveALISTA(D, 6)(D.forward(x)), x) - 5
    assert model.fitted.score_db < -35


@pytest.mark.filterwarnings("ignore::alista_fast.FitWarning")
def test_fit_takes_an_operator_and_example_codes():
    D, x = as_operator(dictionary()), sparse_codes((30,))
    assert nmse_db(af.fit(D, codes=x, steps=2)(D.forward(x)), x) < -3


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.backends("fastest", "emulator-reverse", "cuda")
def test_an_operator_decodes_as_its_matrix_does_with_itself_for_weights(dtype, backend):
    D = dictionary(dtype=dtype).to(backend.device)
    D[:, 3] = 0
    model, dense = af.AdaptiveALISTA(as_operator(D), K), af.AdaptiveALISTA(D, K)
    dense.dictionary.configure([Stage(0, math.inf)], 0.1)
    dense.log_gamma.data, dense.log_c.data = model.log_gamma.data, model.log_c.data
    b = (sparse_codes((3,), dtype=dtype).to(D) @ D.T).requires_grad_()
    found, wanted = (
        (x, torch.autograd.grad(x.abs().sum(), [b, *each.parameters()]))
        for each in (model, dense)
        for x in [each(b)]
    )
    assert_close(found, wanted)
    assert_close(model.D.to_matrix(), D)
    assert_close(model.W.to_matrix(), dense.W)


def test_the_norms_of_a_large_operators_atoms_are_estimated():
    assert_close(
        atom_norms(subsampled_fft(96, 0.25)), torch.full((96**2,), 0.5).double(), rtol=0.03, atol=0
    )
    gains = torch.logspace(-2, 2, 96**2) * (torch.arange(96**2) != 7)
    found = atom_norms(subsampled_fft(96, 0.25, gains))
    assert_close(found, gains.double() / 2, rtol=0.3, atol=0)


@pytest.mark.parametrize("offset", [0.0, 0.7, 5.0])
def test_atoms_that_share_a_mean_do_not_blow_up(offset):
    D = torch.randn(100, 200, generator=torch.Generator().manual_seed(0)) + offset
    x = sparse_codes((8,), 200)
    assert nmse_db(af.AdaptiveALISTA(as_operator(D))(x @ D.T), x) < 1


def test_missing_measurements():
    D, x = subsampled_fft(24, 0.8), sparse_codes((3,), 24**2, 0.03, torch.complex64)
    mask = torch.rand(3, D.shape[0], generator=torch.Generator().manual_seed(1)) < 0.5
    b = torch.where(mask, D.forward(x), torch.nan)
    assert nmse_db(af.AdaptiveALISTA(D)(b, mask=mask), x) < -30
    found, info = af.AdaptiveALISTA(D).solve(b, mask=mask)
    assert info.converged.all()
    assert nmse_db(found, x) < -80


def test_a_model_of_an_operator_moves_and_copies_like_any_other():
    D = subsampled_fft(6, 0.5)
    model, b = af.AdaptiveALISTA(D, K), D.forward(sparse_codes((2,), 36, dtype=torch.complex64))
    twin = copy.deepcopy(model).to("meta").to_empty(device="cpu")
    twin.load_state_dict(model.state_dict())
    assert torch.equal(twin(b), model(b))
    assert_close(twin.double()(b.cdouble()).cfloat(), model(b))
    assert model(b[:0]).shape == (0, 36)
    assert model(b[0].numpy()).shape == (36,)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"adjoint": lambda r: 2 * r @ dictionary()}, ValueError, "not the adjoint"),
        ({"adjoint": lambda r: r @ dictionary(seed=1)}, ValueError, "not the adjoint"),
        ({"adjoint": lambda r: r}, ValueError, r"adjoint has shape \(4, 12\).*\(4, 20\)"),
        ({"forward": lambda x: x[:, :N].double()}, TypeError, "forward has dtype torch.float64"),
        ({"forward": lambda x: x[:, :N].numpy()}, TypeError, "forward is a ndarray"),
        ({"forward": lambda x: x[:, :N] / 0}, ValueError, "forward gave inf"),
        ({"shape": (N, 0)}, ValueError, r"shape is \(12, 0\)"),
        ({"dtype": torch.int64}, TypeError, "dtype is torch.int64"),
    ],
)
def test_a_faulty_operator_is_refused(change, error, message):
    D = dictionary()
    sound = {"forward": lambda x: x @ D.T, "adjoint": lambda r: r @ D, "shape": (N, M)}
    with pytest.raises(error, match=message):
        af.LinearOperator(**sound | change)


def test_what_an_operator_cannot_do_is_an_error(tmp_path):
    D, b = dictionary(), torch.ones(N)
    with pytest.raises(TypeError, match="ALISTA needs a matrix"):
        af.ALISTA(as_operator(D))
    with pytest.raises(ValueError, match="no single G"):
        af.AdaptiveALISTA(as_operator(D), engine="fused")(b)
    with pytest.raises(TypeError, match="Save the model's state_dict"):
        af.AdaptiveALISTA(as_operator(D)).save(tmp_path / "model.safetensors")
    detaching = af.LinearOperator(lambda x: x.detach() @ D.T, lambda r: r @ D, (N, M))
    with pytest.raises(RuntimeError, match="forward detaches"):
        af.AdaptiveALISTA(detaching)(b)
