import numpy as np
import pytest

from alista_fast import coherence
from bench.weight_baselines import column_coherences
from tests.weights.dictionaries import ALL, gaussian, unit


@pytest.mark.parametrize(
    ("kind", "expected"), [("orthonormal", 0), ("tight-frame", 0.5), ("repeated-atoms", 1)]
)
def test_known_mutual_coherences(library, kind, expected):
    D = library.to(ALL[kind])
    assert coherence(D, D) == pytest.approx(expected)


@pytest.mark.parametrize("complex_valued", [False, True])
def test_ignores_scales_and_zero_atoms(library, complex_valued):
    count = 600  # more than one block
    D = unit(gaussian(30, count, complex_valued=complex_valued))
    W = D + 0.05 * gaussian(30, count, seed=1)
    expected = column_coherences(D.conj(), W / np.sum(D.conj() * W, axis=0)).max()
    D, W = (np.pad(x * np.geomspace(1e-20, 1e20, count), ((0, 0), (1, 0))) for x in (D, W))
    assert coherence(library.to(D), library.to(W)) == pytest.approx(expected)


def test_a_weight_that_misses_its_atom_is_infinitely_coherent():
    assert coherence(np.eye(2), [[1, 1], [0, 0]]) == np.inf
