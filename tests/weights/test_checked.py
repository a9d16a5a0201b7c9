"""Input as users have it, on every solver."""

from functools import partial

import numpy as np
import pytest
import scipy.sparse
import torch
from numpy.testing import assert_allclose, assert_array_equal

from alista_fast import analytic_weights, coherence, conv_weights
from tests.weights.dictionaries import gaussian

pytestmark = pytest.mark.filterwarnings("error")

# Each solver, an input, and the axis along which its atoms lie.
SOLVERS = {
    "frobenius": (analytic_weights, gaussian(5, 9), 1),
    "frobenius-tall": (analytic_weights, gaussian(9, 5), 1),
    "minimax": (partial(analytic_weights, objective="minimax"), gaussian(5, 9), 1),
    "filters": (conv_weights, gaussian(5, 2, 2, 3), 0),
}
each_solver = pytest.mark.parametrize(("solver", "D", "axis"), SOLVERS.values(), ids=SOLVERS)

LAYOUTS = {
    "fortran": np.asfortranarray,
    "negative-strides": lambda x: np.flip(np.flip(x).copy()),
    "every-other": lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
    "big-endian": lambda x: x.astype(">f8"),
    "read-only": lambda x: np.frombuffer(x.tobytes()).reshape(x.shape),
    "misaligned": lambda x: np.frombuffer(b"\0" + x.tobytes(), offset=1).reshape(x.shape),
    "list": np.ndarray.tolist,
}


@each_solver
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_layout_does_not_matter(solver, D, axis, layout):
    given = LAYOUTS[layout](D.copy())
    W = solver(given)
    assert W.dtype == np.float64
    assert_allclose(W, solver(D), atol=1e-10)
    assert_array_equal(given, D)


@each_solver
def test_zero_strides_and_memory_maps(solver, D, axis, tmp_path):
    repeated = np.broadcast_to(D[:1], D.shape)
    assert_allclose(solver(repeated), solver(repeated.copy()), atol=1e-10)
    np.save(tmp_path / "D.npy", D)
    W = solver(np.load(tmp_path / "D.npy", mmap_mode="r"))
    assert type(W) is np.ndarray
    assert_allclose(W, solver(D), atol=1e-10)


@each_solver
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, bool])
def test_integers_give_the_default_float(library, solver, D, axis, dtype):
    integers = (40 * D).astype(int).astype(dtype) if dtype is not bool else D > 0
    W = solver(library.to(integers))
    assert W.dtype == library.to(0.0).dtype
    assert_allclose(library.back(W), solver(integers.astype(float)), atol=1e-6)


@each_solver
@pytest.mark.parametrize(
    ("dtype", "scale"), [("f4", 1e-20), ("f4", 1e20), ("c8", 1e20), ("f8", 1e-200), ("f8", 1e200)]
)
def test_weights_scale_inversely(library, solver, D, axis, dtype, scale):
    W = library.solve(solver, (D * scale).astype(dtype))
    assert_allclose(W * scale, solver(D), atol=1e-5)


@each_solver
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision(solver, D, axis, dtype):
    D = torch.tensor(D, dtype=dtype)
    torch.testing.assert_close(solver(D), solver(D.double()).to(dtype))


@each_solver
def test_a_zero_atom_gets_zero_weights_and_changes_no_other(library, solver, D, axis):
    W = library.solve(solver, np.insert(D, 2, 0, axis=axis))
    assert not np.take(W, 2, axis=axis).any()
    assert_allclose(np.delete(W, 2, axis=axis), solver(D), atol=1e-10)
    assert not library.solve(solver, 0 * D).any()


@each_solver
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_values_that_are_not_finite(library, solver, D, axis, value):
    D = D.copy()
    D.flat[3] = value
    with pytest.raises(ValueError, match="must be finite"):
        solver(library.to(D))


EYE = np.eye(3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: analytic_weights(np.ones(3)), r"D must be \(N, M\).*\(3,\)"),
        (lambda: analytic_weights(np.ones((3, 0))), r"D must be \(N, M\).*\(3, 0\)"),
        (lambda: analytic_weights(scipy.sparse.eye(3)), "D must be a dense array"),
        (lambda: analytic_weights("D.npy"), "D must be a dense array"),
        (lambda: analytic_weights(EYE, "max"), "'frobenius' or 'minimax', got 'max'"),
        (lambda: analytic_weights(EYE, ridge=-1), "ridge.*-1"),
        (lambda: analytic_weights(EYE, ridge=np.nan), "ridge.*nan"),
        (lambda: analytic_weights(EYE, "minimax", ridge=0.1), "no ridge"),
        (lambda: analytic_weights(EYE, "minimax", tolerance=0), "tolerance.*0"),
        (lambda: analytic_weights(EYE[None], "minimax"), r"one \(N, M\).*\(1, 3, 3\)"),
        (lambda: conv_weights(EYE), r"filters must be.*\(3, 3\)"),
        (lambda: coherence(EYE[:2], EYE[:2].T), r"\(2, 3\) and \(3, 2\)"),
        (lambda: coherence(EYE, torch.eye(3)), "one array library"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
