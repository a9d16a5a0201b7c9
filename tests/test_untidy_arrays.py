"""Arrays of any shape, layout and dtype, through every way of decoding."""

import os

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

import alista_fast as af
from tests.decoders import ways
from tests.models.table import K, M, N, dictionary, sparse_codes

quick = settings(max_examples=25, derandomize=True, database=None, deadline=None)
array_ways = ways(without=("op-", "learned"))


def signals(*batch):
    return sparse_codes(batch) @ dictionary().T


def misaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


def as_a_field(array):
    records = np.zeros(array.shape, [("flag", np.uint8), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


def layouts(array, folder):
    """The same numbers, held in every way that NumPy has."""
    np.save(folder / f"{array.shape}.npy", array)
    yield np.load(folder / f"{array.shape}.npy", mmap_mode="r")
    yield np.asfortranarray(array)
    yield array[::-1, ::-1].copy()[::-1, ::-1]
    yield array.repeat(2, axis=1)[:, ::2]
    yield array.astype(array.dtype.newbyteorder())
    yield np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)
    yield from (misaligned(array), as_a_field(array), np.ma.array(array))


@array_ways
def test_numpy_layouts(way, tmp_path):
    D, b = dictionary().numpy(), signals(3).numpy()
    wanted = way.make(D, K)(b)
    for odd_D, odd_b in zip(layouts(D, tmp_path), layouts(b, tmp_path), strict=True):
        np.testing.assert_array_equal(way.make(odd_D, K)(odd_b), wanted, strict=True)
        np.testing.assert_array_equal(odd_D, D)
        np.testing.assert_array_equal(odd_b, b)
    repeated = np.broadcast_to(b[0], b.shape)
    np.testing.assert_array_equal(*(way.make(D, K)(same) for same in (repeated, repeated.copy())))


def test_weights_of_numpy_layouts(tmp_path):
    D = dictionary().numpy()
    for odd in layouts(D, tmp_path):
        np.testing.assert_allclose(af.analytic_weights(odd), af.analytic_weights(D), atol=1e-6)


@ways()
@pytest.mark.parametrize("batch", [(), (0,), (2, 0), (2, 1, 3)], ids=str)
@torch.no_grad()
def test_batch_shapes(way, batch):
    decode, b = way.make(dictionary(), K), signals(*batch)
    assert_close(decode(b), decode(b.reshape(-1, N)).reshape(*batch, M))
    if way.takes_arrays:
        assert_close(decode(b.numpy()), decode(b).numpy())


@ways()
@pytest.mark.parametrize("dtype", [torch.int16, torch.uint8, torch.int64, torch.bool], ids=str)
def test_integers_are_decoded_in_the_dictionarys_precision(way, dtype):
    decode, b = way.make(dictionary(), K), (3 * signals(2)).abs().to(dtype)
    assert_close(decode(b), decode(b.float()), rtol=0, atol=0)


@array_ways
def test_an_integer_dictionary(way):
    D, b = (4 * dictionary()).round().numpy(), signals(2).numpy()
    np.testing.assert_array_equal(way.make(D.astype(int), K)(b), way.make(D, K)(b), strict=True)


@ways(without=("op-", "lasso", "fista"))
def test_a_floating_signals_code_has_its_dtype(way):
    single, double = (way.make(dictionary().to(t), K) for t in (torch.float32, torch.float64))
    b = signals(2)
    assert_close(single(b.double()), single(b).double(), rtol=0, atol=0)
    assert_close(double(b), double(b.double()).float(), rtol=0, atol=0)


@ways()
def test_an_imaginary_part_is_never_dropped(way):
    decode, b = way.make(dictionary(), K), signals(2)
    if way.name.startswith(("lasso", "fista")):
        assert_close(decode(1j * b), 1j * decode(b), rtol=0, atol=2e-2)
    else:
        with pytest.raises(TypeError, match=r"complex64.*float32"):
            decode(1j * b)


@st.composite
def restrided(draw, tensor):
    """The same values in a view with any order of axes, gaps, an offset, and lazy signs."""
    order = draw(st.permutations(range(tensor.ndim)))
    step, offset = draw(st.integers(1, 3)), draw(st.integers(0, 3))
    memory = tensor.new_full([offset + step * tensor.shape[axis] for axis in order], torch.nan)
    view = memory[(slice(offset, None, step),) * tensor.ndim].permute(tuple(np.argsort(order)))
    if draw(st.booleans()):
        view = view.conj() if tensor.is_complex() else view._neg_view()
    return view.copy_(tensor)


@st.composite
def problems(draw):
    rows, atoms = draw(st.integers(1, 40)), draw(st.integers(1, 70))
    batch = draw(st.lists(st.integers(0, 4), max_size=3))
    dtype = draw(st.sampled_from([torch.float64, torch.complex128]))
    D = dictionary(draw(st.integers(0, 9)), dtype, rows, atoms)
    return sparse_codes(batch, atoms, dtype=dtype) @ D.T, D


def adaptive_arguments(b, D):
    scalars = torch.tensor([[0.5, 0.4], [0.1, 0.3], [0.7, 0.9], [1.2, 1.7]], dtype=torch.float64)
    return b, D, af.analytic_weights(D, ridge=0.1), *scalars


@quick
@given(problems(), st.sampled_from(["fused", "stepwise"]), st.data())
def test_any_shape_and_strides_give_the_references_codes_and_gradients(problem, engine, data):
    def results(arguments, engine):
        arguments = [t.detach().requires_grad_() for t in arguments]
        x, _ = af.functional.adaptive_alista(*arguments, engine=engine)
        gradient = data.draw(restrided(x.detach()))
        return x, torch.autograd.grad(x, arguments, gradient, materialize_grads=True)

    clean = adaptive_arguments(*problem)
    odd = [data.draw(restrided(t)) for t in clean]
    assert_close(results(odd, engine), results(clean, "reference"), rtol=1e-8, atol=1e-8)
    assert_close(odd, list(clean), rtol=0, atol=0)


@quick
@given(problems(), st.integers(-66, 66), st.integers(-40, 40), st.data())
@torch.no_grad()
def test_any_scale_of_signals_and_atoms_scales_the_code(problem, signal_power, atom_power, data):
    b, D = (t.to(torch.complex64 if t.is_complex() else torch.float32) for t in problem)
    signal_scale, atom_scale = 2.0**signal_power, 2.0**atom_power
    odd_b, odd_D = data.draw(restrided(b * signal_scale)), data.draw(restrided(D * atom_scale))
    for decode in (
        lambda b, D, scale: af.AdaptiveALISTA(D, 4)(b),
        lambda b, D, scale: af.lasso(b, D, 0.1 * scale),
    ):
        found = decode(odd_b, odd_D, signal_scale * atom_scale) * (atom_scale / signal_scale)
        assert_close(found, decode(b, D, 1), rtol=0, atol=1e-4)


@pytest.mark.skipif(
    not os.environ.get("ALISTA_FAST_HUGE"), reason="needs 9 GB; set ALISTA_FAST_HUGE=1"
)
@pytest.mark.backends("fastest", "cuda")
@torch.no_grad()
def test_more_than_two_billion_elements(backend):
    atoms = 1024
    D, one = dictionary(rows=2, atoms=atoms).to(backend.device), torch.ones(1).to(backend.device)
    b = torch.randn(2**31 // atoms + 1000, 2, generator=torch.Generator().manual_seed(0)).to(D)
    x = af.functional.alista(b, D, D, one, 0.5 * one, engine="fused")
    assert x.numel() > 2**31
    for rows in (slice(None, None, 4099), slice(-2000, None)):
        assert_close(x[rows], af.reference.alista(b[rows], D, D, one, 0.5 * one))
