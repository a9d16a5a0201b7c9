"""`af.lasso` against other libraries, and on input as it really comes."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import alista_fast as af
from alista_fast._ops import choice, native

linear_model = pytest.importorskip("sklearn.linear_model")
nnls = pytest.importorskip("scipy.optimize").nnls
Lasso, MultiTaskLasso = linear_model.Lasso, linear_model.MultiTaskLasso

pytestmark = pytest.mark.filterwarnings("error::alista_fast.ConvergenceWarning")
N, M, B = 20, 36, 5


def problem(rows=N, atoms=M, signals=B, dtype=np.float64):
    rng = np.random.default_rng(0)
    D = rng.standard_normal((rows, atoms))
    D /= np.linalg.norm(D, axis=0)
    x = rng.standard_normal((signals, atoms)) * (rng.random((signals, atoms)) < 0.15)
    b = x @ D.T + 0.05 * rng.standard_normal((signals, rows))
    return b.astype(dtype), D.astype(dtype)


def objective(x, b, D, penalty):
    x, b, D = (array.astype(np.float64) for array in (x, b, D))
    return np.square(b - x @ D.T).sum(-1) / 2 + (penalty * np.abs(x)).sum(-1)


def by_spams(b, D, penalty, **options):
    spams = pytest.importorskip("spams")
    b, D = (np.asfortranarray(array, np.float64) for array in (b.T, D))
    return spams.lasso(b, D=D, lambda1=penalty, numThreads=1, **options).toarray().T


def by_sklearn(b, D, penalty, model=Lasso, **options):
    lasso = model(penalty / len(D), fit_intercept=False, tol=1e-13, max_iter=10**6, **options)
    return lasso.fit(D.astype(np.float64), b.T.astype(np.float64)).coef_


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-4), (np.float64, 1e-8)])
@pytest.mark.parametrize("penalty", [0.3, 0.02])
@pytest.mark.parametrize("nonnegative", [False, True])
def test_agrees_with_scikit_learn_and_spams(dtype, error, penalty, nonnegative):
    b, D = problem(dtype=dtype)
    x = af.lasso(b, D, penalty, nonnegative=nonnegative)
    assert (type(x), x.dtype) == (np.ndarray, dtype)
    np.testing.assert_allclose(x, by_sklearn(b, D, penalty, positive=nonnegative), atol=error)
    np.testing.assert_allclose(x, by_spams(b, D, penalty, pos=nonnegative), atol=error)


def test_groups_agree_with_the_multi_task_lasso():
    b, D = problem(signals=3)
    x = af.lasso(b.T.ravel(), np.kron(D, np.eye(3)), 0.2, group_size=3)
    wanted = by_sklearn(b, D, 0.2, MultiTaskLasso)
    np.testing.assert_allclose(x.reshape(M, 3).T, wanted, atol=1e-8)


@pytest.mark.parametrize("penalty", [0.1, 0.003])
def test_float32_converges_on_atoms_that_are_nearly_alike(penalty):
    D = np.exp(-np.square(np.arange(40)[:, None] - np.arange(80) / 2) / 8).astype(np.float32)
    D /= np.linalg.norm(D, axis=0)
    b = (D[:, [10, 30, 51]] + D[:, [13, 60, 52]]).T + 0.1 * problem(40, signals=3, dtype="f")[0]
    best = objective(by_spams(b, D, penalty), b, D, penalty)
    assert (objective(af.lasso(b, D, penalty), b, D, penalty) <= best * (1 + 1e-5)).all()


def test_float32_with_a_penalty_near_its_rounding():
    b, D = problem(dtype=np.float32)
    np.testing.assert_allclose(af.lasso(b, D, 1e-6), by_spams(b, D, 1e-6), atol=1e-4)


def test_says_when_it_has_not_converged():
    b, D = problem()
    b[0] = 0
    with pytest.warns(af.ConvergenceWarning, match="4 of 5 signals within 3 steps"):
        af.lasso(b, D, 0.01, max_steps=3)
    _, info = af.lasso(b, D, 0.01, max_steps=3, return_info=True)
    assert info.converged.tolist() == [True] + [False] * 4
    assert info.steps.tolist() == [0] + [3] * 4


def test_a_penalty_for_each_signal_or_atom():
    b, D = problem()
    each = np.linspace(0.05, 0.3, B)
    wanted = [af.lasso(signal, D, penalty) for signal, penalty in zip(b, each, strict=True)]
    np.testing.assert_allclose(af.lasso(b, D, each), wanted, atol=1e-8)
    np.testing.assert_allclose(af.lasso(b, D, each[:, None]), wanted, atol=1e-8)
    weights = np.linspace(0.05, 0.3, M)
    wanted = by_sklearn(b, D / weights, 1) / weights
    np.testing.assert_allclose(af.lasso(b, D, weights.tolist()), wanted, atol=1e-8)


def test_as_many_signals_as_atoms_is_never_guessed():
    b, D = problem(signals=M)
    penalty = np.where(np.arange(M) == 2, np.inf, 0.1)
    with pytest.raises(ValueError, match=r"each signal or for each atom.*\(36, 1\).*\(1, 36\)"):
        af.lasso(b, D, penalty)
    plain = af.lasso(b, D, 0.1)
    assert (plain[2].any(), plain[:, 2].any()) == (True, True)
    assert not af.lasso(b, D, penalty[:, None])[2].any()
    assert not af.lasso(b, D, penalty[None])[:, 2].any()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_penalty_of_zero_is_least_squares(dtype):
    b, D = problem(rows=50, dtype=dtype)
    np.testing.assert_allclose(af.lasso(b, D, 0), np.linalg.lstsq(D, b.T, None)[0].T, atol=1e-5)
    wanted = [nnls(D, signal)[0] for signal in b]
    np.testing.assert_allclose(af.lasso(b, D, 0, nonnegative=True), wanted, atol=1e-5)
    b, D = problem(dtype=dtype)
    np.testing.assert_allclose(af.lasso(b, D, 0) @ D.T, b, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_unpenalised_atom_is_an_intercept(dtype):
    b, D = problem(dtype=dtype)
    oracle = Lasso(0.1 / N, tol=1e-13, max_iter=10**6).fit(D.astype(float), b.T.astype(float) + 3)
    x = af.lasso(b + 3, np.c_[D, np.ones(N, dtype)], [0.1] * M + [0])
    np.testing.assert_allclose(x, np.c_[oracle.coef_, oracle.intercept_], atol=1e-5)


def test_a_penalty_above_every_correlation_or_a_zero_signal_gives_zero():
    b, D = problem(dtype=np.float32)
    for penalty in (1.001 * np.abs(b @ D).max(1), 1e60, np.inf):
        assert not af.lasso(b, D, penalty).any()
    for penalty in (0, 0.1):
        assert not af.lasso(0 * b, D, penalty).any()
        assert not af.lasso(b, 0 * D, penalty).any()


def test_atoms_of_very_different_norms():
    b, D = problem(dtype=np.float32)
    norms = np.geomspace(0.01, 100, M, dtype=np.float32)
    x = af.lasso(b, D * norms, 0.05)
    np.testing.assert_allclose(x * norms, by_sklearn(b, D * norms, 0.05) * norms, atol=1e-4)


def test_zero_and_repeated_atoms():
    b, D = problem(dtype=np.float32)
    x = af.lasso(b, D, 0.1)
    padded = af.lasso(b, np.c_[D, 0 * D[:, :1]], 0.1)
    np.testing.assert_allclose(padded[:, :M], x, atol=1e-4)
    assert not padded[:, M].any()
    twice = np.c_[D, D, -D]
    np.testing.assert_allclose(af.lasso(b, twice, 0.1) @ twice.T, x @ D.T, atol=1e-4)


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_extreme_scales(scale):
    b, D = problem(dtype=np.float32)
    x = af.lasso(b, D, 0.1)
    np.testing.assert_allclose(af.lasso(b * scale, D, 0.1 * scale) / scale, x, atol=1e-4)
    np.testing.assert_allclose(af.lasso(b, D * scale, 0.1 * scale) * scale, x, atol=1e-4)
    np.testing.assert_allclose(af.lasso(b * scale, D * scale, 0.1 * scale**2), x, atol=1e-4)
    wanted = af.fista(b, D, 0.1, 9)
    np.testing.assert_allclose(af.fista(b * scale, D, 0.1 * scale, 9) / scale, wanted, atol=1e-5)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (2, 1, 3)])
def test_batch_shapes(shape):
    b, D = problem(signals=int(np.prod(shape)))
    x, info = af.lasso(b.reshape(*shape, N), D, np.full(shape, 0.1), return_info=True)
    assert [field.shape for field in info] == [shape] * 3
    np.testing.assert_array_equal(x, af.lasso(b, D, 0.1).reshape(*shape, M))
    assert af.fista(b.reshape(*shape, N), D, np.full(shape, 0.1), 2).shape == x.shape


@pytest.mark.parametrize(
    "untidy",
    [
        np.asfortranarray,
        lambda a: a[::-1].copy()[::-1],
        lambda a: a.astype(">f8"),
        lambda a: np.broadcast_to(a, a.shape),
        lambda a: torch.tensor(a.T.copy()).T,
    ],
)
def test_layouts(untidy):
    b, D = problem()
    arrays = untidy(b), untidy(D), untidy(np.full((B, M), 0.1))
    np.testing.assert_allclose(af.lasso(*arrays), af.lasso(b, D, 0.1), atol=1e-9)
    np.testing.assert_array_equal(arrays[0], b)
    np.testing.assert_array_equal(arrays[2], 0.1)


def test_mixed_dtypes():
    b, D = (np.round(8 * array) for array in problem())
    x = af.lasso(b, D, 5)
    for signals, atoms, codes in ("iif", "fdf", "dfd", "did", "Ddd", "dDd"):
        found = af.lasso(b.astype(signals), D.astype(atoms), 5)
        assert found.real.dtype == codes
        np.testing.assert_allclose(found, x, atol=1e-4)
    np.testing.assert_allclose(af.lasso(1j * b, D, 5), 1j * x, atol=1e-8)
    with torch.autocast("cpu"):
        found = af.lasso(torch.tensor(b).half(), torch.tensor(D).half(), 5)
    np.testing.assert_allclose(found, x, atol=1e-3)


def test_no_gram_matrix_is_built_where_it_would_not_fit(monkeypatch):
    b, D = problem()
    wanted = af.lasso(b, D, 0.1)
    monkeypatch.setattr(choice, "_MOST_GRAM_BYTES", 100)
    monkeypatch.setattr(native, "module", None)
    np.testing.assert_allclose(af.lasso(b, D, 0.1), wanted, atol=1e-8)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"D": problem()[1].T}, "Is D transposed"),
        ({"D": np.full((N, M), np.nan)}, r"D holds nan at \(0, 0\)"),
        ({"penalty": -0.1}, "penalty is -0.1"),
        ({"penalty": np.nan}, "penalty is nan"),
        ({"penalty": [1, 1, -2, 1, 1]}, r"penalty holds -2 at \(2,\)"),
        ({"penalty": np.ones(7)}, r"penalty has shape \(7,\)"),
        ({"penalty": np.arange(M), "group_size": 3}, "equal within each group of 3"),
        ({"group_size": 5}, "group_size is 5"),
        ({"tolerance": -1}, "tolerance is -1"),
        ({"max_steps": 0}, "max_steps is 0"),
        ({"engine": "fast"}, "engine is 'fast'"),
    ],
)
def test_errors(arguments, message):
    b, D = problem()
    with pytest.raises(ValueError, match=message):
        af.lasso(**{"b": b, "D": D, "penalty": 0.1} | arguments)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 20), st.integers(1, 40), st.integers(-20, 20), st.floats(0.02, 0.9))
def test_any_shape_scale_and_penalty_is_optimal(rows, atoms, exponent, share):
    b, D = problem(rows, atoms, dtype=np.float32)
    b = b * np.float32(10.0**exponent)
    penalty = share * np.abs(b @ D).max(1, keepdims=True)
    x = af.lasso(b, D, penalty)
    pull = (b - x.astype(float) @ D.T) @ D / penalty
    assert np.abs(pull).max() < 1.01
    np.testing.assert_allclose(pull[x != 0], np.sign(x[x != 0]), atol=0.01)
