import copy
import math
import random

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import alista_fast as af
from alista_fast.training.examples import Examples
from bench.problems import gaussian_dictionary, measure, nmse_db, sparse_codes

pytestmark = pytest.mark.filterwarnings("ignore::alista_fast.FitWarning")

D = gaussian_dictionary(16, 24)
CODES = sparse_codes(100, 24)


def fitted_state(**options):
    return af.fit(D, codes=CODES, snr_db=30, steps=25, **options).state_dict()


def assert_same(state, other):
    assert_close(state, other, rtol=0, atol=0, equal_nan=True)


def random_states():
    return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()


def test_the_seed_alone_decides_the_model_in_any_gradient_mode():
    before = random_states()
    state = fitted_state()
    assert random_states() == before
    for mode in (torch.no_grad, torch.inference_mode):
        with torch.random.fork_rng(), mode():
            torch.manual_seed(5)
            assert_same(fitted_state(), state)
    assert not torch.equal(fitted_state(seed=1)["log_c"], state["log_c"])


def test_fitting_again_starts_afresh_and_leaves_gradients_alone():
    model = af.fit(D, codes=CODES * torch.arange(24), steps=5)
    model.beta.grad = torch.ones(16)
    af.fit(model, codes=CODES, snr_db=30, steps=25)
    assert_same(model.state_dict(), fitted_state())
    assert model.beta.grad.tolist() == [1] * 16
    assert model.log_c.grad is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sparsity": 10}, "sparsity is 10, but must be the fraction"),
        ({"snr_db": math.nan}, "snr_db is nan"),
        ({"steps": 0}, "steps is 0"),
        ({"seed": 0.5}, "seed is 0.5"),
        ({"codes": CODES.T}, r"codes has shape \(24, 100\), but D has shape \(16, 24\)"),
        ({"codes": CODES.abs(), "sparsity": 0.1}, "both sparsity and codes"),
        ({"codes": CODES * 0}, "codes are all zero"),
        ({"codes": CODES * math.nan}, "codes holds nan"),
        ({"codes": CODES.double() * 1e60}, "codes, in the model's torch.float32, holds"),
        ({"codes": CODES * 1j}, "codes has dtype torch.complex64"),
        ({"codes": CODES}, "but the model has nonnegative=True"),
        ({"codes": CODES.abs(), "signals": D.T}, "there are 24 signals but 100 codes"),
        ({"signals": CODES}, r"signals has shape \(100, 24\)"),
        ({}, "no parameter that requires a gradient"),
    ],
)
def test_refused_arguments_leave_the_model_as_it_was(options, message):
    model = af.AdaptiveALISTA(D, 4, nonnegative=True).requires_grad_(False)
    model.beta += 0.1
    before = copy.deepcopy(model.state_dict())
    with pytest.raises((TypeError, ValueError), match=message):
        af.fit(model, **options)
    assert_same(model.state_dict(), before)


def test_held_out_and_fresh_codes_are_never_trained_on():
    numbered = torch.arange(1.0, 101)[:, None].expand(100, 24)
    examples = Examples(af.AdaptiveALISTA(D), None, None, numbered, None, 0)
    batches = examples.draw(2000), examples.held_out, examples.fresh
    used = [set(codes[..., 0].flatten().tolist()) for _, codes in batches]
    assert [len(part) for part in used] == [80, 10, 10]
    assert len(set.union(*used)) == 100


def test_atom_weights_are_dropped_where_all_atoms_are_alike():
    D = gaussian_dictionary(40, 60)
    assert af.fit(D, codes=sparse_codes(5000, 60), snr_db=20, steps=50).atom_weight is None


def test_pairs_teach_a_learned_dictionary():
    x = sparse_codes(1000, 24)
    b, wrong = measure(x, D), D + 0.05 * gaussian_dictionary(16, 24, seed=4)
    fixed, learned = (
        af.fit(af.AdaptiveALISTA(start, 6), codes=x, signals=b, steps=100)
        for start in (wrong, torch.nn.Parameter(wrong.clone()))
    )
    assert nmse_db(learned(b), x) < nmse_db(fixed(b), x)
    assert (learned.D - wrong).abs().max() > 0
