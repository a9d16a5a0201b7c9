"""No decoder blows up, whatever the dictionary and the signal."""

import math

import pytest
import torch

import alista_fast as af
from bench.hard_problems import PROBLEMS
from bench.problems import measure

pytestmark = pytest.mark.filterwarnings("ignore::alista_fast.FitWarning")


def assert_bounded(model, problem, D):
    generator = torch.Generator().manual_seed(3)
    noise, dense = (torch.randn(32, n, dtype=D.dtype, generator=generator) for n in D.shape)
    x = torch.cat((problem.codes(D, 32, seed=1), dense, dense.abs(), torch.ones_like(dense[:1])))
    x = x[x.any(-1)]
    b = torch.cat((measure(x, D, 30), noise))
    with torch.no_grad():
        codes = model(b)
    assert ((b - codes @ D.T).norm(dim=1) / b.norm(dim=1)).max() < 4
    assert (codes[: len(x)].norm(dim=1) / x.norm(dim=1)).max() < 4


@pytest.mark.parametrize("kind", [af.AdaptiveALISTA, af.ALISTA])
@pytest.mark.parametrize("name", PROBLEMS)
def test_starting_values(name, kind):
    D = PROBLEMS[name].dictionary(0)
    assert_bounded(kind(D), PROBLEMS[name], D)


@pytest.mark.parametrize(
    ("name", "snr_db"), [("wide-blur", math.inf), ("ricker", math.inf), ("fine-dct", 30)]
)
def test_fitted_where_atoms_are_nearly_alike(name, snr_db):
    problem = PROBLEMS[name]
    D = problem.dictionary(0)[:48, :96] if name == "fine-dct" else problem.dictionary(0)[:48, :48]
    assert_bounded(af.fit(D, sparsity=problem.sparsity, snr_db=snr_db, steps=80), problem, D)
