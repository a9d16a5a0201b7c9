import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.linalg import null_space

from alista_fast import analytic_weights
from alista_fast.weights import frobenius_weights
from bench.weight_baselines import paper_gradient, tuned_gradient
from tests.weights.dictionaries import ALL, conditioned, gaussian, unit


def least_squares_weights(D, ridge):
    """Each column as d plus the least-squares step at right angles to d."""
    atoms = unit(D)
    system = np.vstack([atoms.conj().T, np.sqrt(ridge) * np.eye(len(D))])
    columns = []
    for d in atoms.T:
        free = null_space(d.conj()[None])
        columns.append(d - free @ np.linalg.lstsq(system @ free, system @ d, rcond=1e-9)[0])
    return np.transpose(columns)


@pytest.mark.parametrize("ridge", [0, 1e-30, 0.3])
@pytest.mark.parametrize("kind", ALL)
def test_solves_the_constrained_least_squares_problem(library, kind, ridge):
    D = ALL[kind]
    W = library.solve(analytic_weights, D, ridge=ridge)
    expected = least_squares_weights(D, ridge)
    assert_allclose(np.sum(W.conj() * D, axis=0), 1, atol=1e-9)
    assert_allclose(W * np.linalg.norm(D, axis=0), expected, atol=1e-8 * np.abs(expected).max())


def test_is_where_projected_gradient_goes():
    D = unit(gaussian(20, 40))
    W = analytic_weights(D)
    assert_allclose(W, tuned_gradient(D, tolerance=1e-13), atol=1e-10)
    assert_allclose(W, paper_gradient(D), atol=1e-4)


def test_single_precision_is_solved_in_double(library):
    D = conditioned(8, 16, 1e4).astype(np.float32)
    expected = least_squares_weights(D.astype(float), 0) / np.linalg.norm(D, axis=0)
    W = library.solve(analytic_weights, D)
    assert_allclose(W, expected, atol=1e-6 * np.abs(expected).max())


def test_rounding_to_single_precision_adds_no_rank(library):
    D = ALL["rank-deficient"]
    W = library.solve(analytic_weights, D.astype(np.float32))
    assert_allclose(W, analytic_weights(D), atol=1e-5)


@pytest.mark.parametrize("ridge", [0, 0.1])
def test_each_dictionary_of_a_batch_is_solved_alone(library, ridge):
    D = gaussian(2, 3, 8, 12)
    D[0, 1], D[1, 2] = ALL["rank-deficient"], 0
    W = library.solve(analytic_weights, D, ridge=ridge)
    for index in np.ndindex(2, 3):
        assert_allclose(W[index], analytic_weights(D[index], ridge=ridge), atol=1e-12)
    assert library.solve(analytic_weights, D[:0, ...], ridge=ridge).size == 0


@pytest.mark.parametrize("ridge", [0, 0.1])
@pytest.mark.parametrize(
    "kind", ["wide", "tall", "orthonormal", "tight-frame", "complex-tall", "partial-fourier"]
)
def test_gradients(kind, ridge):
    D = torch.tensor(ALL[kind], requires_grad=True)
    assert torch.autograd.gradcheck(lambda D: analytic_weights(D, ridge=ridge), D, fast_mode=True)


@pytest.mark.parametrize(("rows", "columns"), [(6, 9), (9, 6)])
def test_gradients_among_dictionaries_of_one_deficient_rank(rows, columns):
    left = torch.tensor(gaussian(rows, 3), requires_grad=True)
    right = torch.tensor(gaussian(3, columns, seed=1), requires_grad=True)
    assert torch.autograd.gradcheck(lambda a, b: analytic_weights(a @ b), (left, right))


@pytest.mark.parametrize("kind", ["wide", "tall", "complex-wide"])
def test_a_zero_atom_leaves_the_gradients_as_they_were(kind):
    D = torch.tensor(ALL[kind], requires_grad=True)
    padded = torch.nn.functional.pad(D.detach(), (0, 1)).requires_grad_()
    for dictionary in (D, padded):
        analytic_weights(dictionary).real.sum().backward()
    torch.testing.assert_close(padded.grad, torch.nn.functional.pad(D.grad, (0, 1)))


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("ridge", [0.0, 0.1])
def test_the_unchecked_solver_can_be_traced(ridge):
    D = torch.tensor(gaussian(3, 5, 9))
    expected = analytic_weights(D, ridge=ridge)
    compiled = torch.compile(frobenius_weights, fullgraph=True, backend="eager")
    torch.testing.assert_close(compiled(D, ridge), expected)
    torch.testing.assert_close(torch.vmap(frobenius_weights)(D, ridge=ridge), expected)
    assert frobenius_weights(D.to("meta"), ridge).shape == D.shape
