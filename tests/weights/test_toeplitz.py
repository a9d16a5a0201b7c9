import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from alista_fast import conv_weights
from alista_fast.weights import toeplitz_weights
from bench.weight_baselines import fourier_gradient
from tests.weights.dictionaries import gaussian


def circulant_weights(filters, grid, ridge=0.0):
    """Minimises over the explicit matrix of all circular shifts of the unit filters on a grid."""
    count, channels, height, width = filters.shape
    flat = filters.reshape(count, -1)
    norms = np.linalg.norm(flat, axis=1, keepdims=True)
    padded = np.zeros((count, channels, *grid), filters.dtype)
    padded[..., :height, :width] = (flat / norms).reshape(filters.shape)
    shifts = np.concatenate([np.roll(padded, shift, axis=(2, 3)) for shift in np.ndindex(grid)])
    seen = shifts[..., :height, :width].reshape(len(shifts), -1)
    gram = seen.T @ seen.conj() + ridge * np.eye(seen.shape[1])
    W = np.linalg.lstsq(gram, flat.T, rcond=1e-10)[0].T
    return (W / np.sum(W * flat.conj(), axis=1, keepdims=True)).reshape(filters.shape)


@pytest.mark.parametrize("complex_valued", [False, True])
@pytest.mark.parametrize("shape", [(5, 1, 3, 3), (7, 3, 2, 4), (1, 1, 4, 3), (2, 3, 3, 2)])
def test_matches_circulant_matrices_on_every_large_enough_grid(library, shape, complex_valued):
    filters = gaussian(*shape, complex_valued=complex_valued)
    filters *= np.geomspace(0.01, 100, len(filters))[:, None, None, None]
    W = library.solve(conv_weights, filters)
    assert_allclose(np.sum(W.conj() * filters, axis=(1, 2, 3)), 1, atol=1e-10)
    for extra in (0, 1, 4):
        grid = (2 * shape[2] - 1 + extra, 2 * shape[3] - 1 + extra)
        assert_allclose(W, circulant_weights(filters, grid), atol=1e-8)


def test_a_smaller_grid_has_another_answer():
    filters = gaussian(5, 1, 3, 3)
    assert np.abs(conv_weights(filters) - circulant_weights(filters, (4, 4))).max() > 1e-3


def test_one_dimensional_filters_with_a_ridge(library):
    filters = gaussian(4, 2, 6)
    expected = circulant_weights(filters[:, :, None], (1, 11), ridge=0.5)[:, :, 0]
    assert_allclose(library.solve(conv_weights, filters, ridge=0.5), expected, atol=1e-12)


def test_is_where_algorithm_2_goes():
    filters = gaussian(16, 5, 5)
    filters /= np.linalg.norm(filters, axis=(1, 2), keepdims=True)
    expected = fourier_gradient(filters, steps=1500)
    assert_allclose(conv_weights(filters[:, None])[:, 0], expected, atol=1e-10)


@pytest.mark.parametrize(
    "filters",
    [
        gaussian(4, 2, 2, 3),
        gaussian(1, 2, 4),
        gaussian(3, 1, 2, 2, complex_valued=True),
        np.eye(4).reshape(4, 1, 2, 2),
    ],
    ids=["real", "one-filter", "complex", "orthonormal"],
)
def test_gradients(filters):
    assert torch.autograd.gradcheck(conv_weights, torch.tensor(filters, requires_grad=True))


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_unchecked_solver_can_be_traced():
    filters = torch.tensor(gaussian(4, 1, 3, 2))
    compiled = torch.compile(toeplitz_weights, fullgraph=True, backend="eager")
    torch.testing.assert_close(compiled(filters), conv_weights(filters))
    torch.testing.assert_close(
        torch.vmap(toeplitz_weights)(filters[None])[0], conv_weights(filters)
    )
    assert toeplitz_weights(filters.to("meta")).shape == filters.shape
