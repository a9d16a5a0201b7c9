import math

import pytest
import torch

import alista_fast as af
from alista_fast.models.fitted import Fitted
from bench.problems import gaussian_dictionary, measure, sparse_codes

pytestmark = pytest.mark.filterwarnings("ignore::alista_fast.FitWarning")

D = gaussian_dictionary(24, 48)


@pytest.mark.parametrize("snr_db", [math.inf, 30.1, None])
def test_the_record_travels_in_the_state_and_survives_half_precision(snr_db):
    fresh = af.AdaptiveALISTA(D, layers=3)
    unfitted = fresh.state_dict()
    assert fresh.fitted is None
    model = af.fit(af.AdaptiveALISTA(D, layers=3), sparsity=0.07, snr_db=snr_db, steps=8)
    record = model.fitted
    assert (record.sparsity, record.snr_db) == (0.07, snr_db)
    state = model.half().state_dict()
    assert all(isinstance(value, torch.Tensor) for value in state.values())
    fresh.load_state_dict(state)
    assert isinstance(fresh.fitted, Fitted)
    assert fresh.fitted == record
    fresh.load_state_dict(unfitted)
    assert fresh.fitted is None


def test_atom_weights_are_learned_where_they_help_and_load_into_a_new_model():
    codes = sparse_codes(2000, 48, 0.4) * (torch.arange(48) < 20)
    model = af.fit(af.AdaptiveALISTA(D, layers=6), codes=codes, snr_db=30, steps=60)
    assert model.atom_weight[:20].max() < model.atom_weight[20:].min()
    fresh = af.AdaptiveALISTA(D, layers=6)
    unfitted = fresh.state_dict()
    fresh.load_state_dict(model.state_dict())
    b = measure(codes[:9], D)
    assert torch.equal(fresh(b), model(b))
    fresh.load_state_dict(unfitted)
    assert fresh.atom_weight is None
