from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import hadamard

from alista_fast import recovery_guarantee
from alista_fast.functional import alista

LAYERS = 24
# Spikes and Hadamard columns: every correlation across the two is 1/8, the least possible.
TWO_BASES = np.hstack([np.eye(64), hadamard(64) / 8])


@cache
def dictionary(kind):
    if kind == "two-bases":
        return TWO_BASES
    D = np.random.default_rng(0).normal(size=(70, 30) if kind == "tall" else (58, 70))
    return D * np.geomspace(0.01, 100, 70) if kind == "unequal-norms" else D


def hard_codes(D, W, nonzeros, magnitude, seed):
    """Random codes, and for each atom the code that pushes it hardest towards a false non-zero."""
    generator = torch.Generator().manual_seed(seed)
    overlaps = (W.T @ D).fill_diagonal_(0)
    random = 2 * torch.rand(overlaps.shape, generator=generator, dtype=D.dtype) - 1
    scores = torch.cat([overlaps, torch.rand(overlaps.shape, generator=generator)])
    support = scores.abs().topk(nonzeros).indices
    values = torch.cat([overlaps.sign(), random]).gather(1, support)
    return torch.zeros_like(scores).scatter(1, support, magnitude * values)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("kind", ["two-bases", "gaussian", "unequal-norms", "tall"])
@settings(max_examples=8, deadline=None, derandomize=True)
@given(
    nonzeros=st.integers(1, 4),
    magnitude=st.floats(1e-6, 1e6),
    step_size=st.just(1.0) | st.floats(0.2, 1.03),
    seed=st.integers(0, 1000),
)
def test_no_false_nonzero_and_no_error_above_the_bound(
    kind, dtype, nonzeros, magnitude, step_size, seed
):
    D = torch.tensor(dictionary(kind), dtype=dtype)
    W, gamma, theta, bound, *_ = recovery_guarantee(
        D, nonzeros, magnitude, layers=LAYERS, step_size=step_size
    )
    x = hard_codes(D, W, nonzeros, magnitude, seed)
    b = x @ D.T
    for k in range(1, LAYERS + 1):
        estimate = alista(b, D, W, gamma[:k], theta[:k], engine="fused")
        assert not estimate[x == 0].any()
        assert (estimate - x).abs().sum(dim=1).max() <= bound[k - 1]
    assert bound[-1] < bound[0] or kind == "tall"


def test_the_thresholds_cannot_be_lowered():
    D = torch.tensor(TWO_BASES)
    W, gamma, theta, *_ = recovery_guarantee(D, 4, 1.0, layers=1)
    x = hard_codes(D, W, 4, 1.0, seed=0)
    assert alista(x @ D.T, D, W, gamma, 0.99 * theta, engine="fused")[x == 0].any()


@pytest.mark.parametrize(("step_size", "rate"), [(1.0, 5 / 8), (0.5, 13 / 16), (1.2, 0.95)])
def test_gives_the_papers_formulas(step_size, rate):
    guarantee = recovery_guarantee(TWO_BASES, 3, 2.0, layers=8, step_size=step_size)
    errors = 3 * 2.0 * rate ** np.arange(9)
    assert (guarantee.coherence, guarantee.rate) == pytest.approx((1 / 8, rate))
    np.testing.assert_allclose(guarantee.gamma, step_size)
    np.testing.assert_allclose(guarantee.theta, np.outer(step_size / 8 * errors[:-1], np.ones(128)))
    np.testing.assert_allclose(guarantee.error_bound, errors[1:])


def test_a_zero_atom_changes_nothing():
    padded = recovery_guarantee(np.pad(TWO_BASES, ((0, 0), (0, 1))), 2, 1.0)
    assert np.isfinite(padded.theta).all()
    np.testing.assert_allclose(
        padded.error_bound, recovery_guarantee(TWO_BASES, 2, 1.0).error_bound
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nonzeros": 5}, "nonzeros=5 is beyond the guarantee: at coherence 0.125 .* at most 4"),
        ({"D": np.ones((2, 2))}, "at most 0"),
        ({"D": np.zeros((2, 2))}, "an atom that is not zero"),
        ({"nonzeros": 0.1}, "nonzeros must be a count"),
        ({"layers": 0}, "layers must be a count"),
        ({"magnitude": -1}, "magnitude.*-1"),
        ({"step_size": 1.5}, "step_size must lie between 0 and 1.455, got 1.5"),
    ],
)
def test_errors_name_the_cause(changes, message):
    with pytest.raises(ValueError, match=message):
        recovery_guarantee(**{"D": TWO_BASES, "nonzeros": 2, "magnitude": 1.0} | changes)
