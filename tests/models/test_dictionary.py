"""What a model prepares from D is never stale."""

import copy
import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import alista_fast as af
from alista_fast.models.dictionary import Stage
from tests.models.table import dictionary, models

fixed_models = models(where=lambda entry: not entry.learned)


def rebuilt(entry, model):
    """A new model with the same D and parameters, which has never held any others."""
    fresh = entry.build(model.D.detach().clone())
    own = {name: t for name, t in model.state_dict().items() if "dictionary" not in name}
    fresh.load_state_dict(own, strict=False)
    return fresh


@models(where=lambda entry: entry.learned)
def test_a_fused_optimisers_step_on_a_learned_dictionary(entry):
    model, b = entry.build(), entry.signals(4)
    before = model(b)
    before.square().sum().backward()
    torch.optim.Adam([model.D], lr=0.05, fused=True).step()
    with torch.no_grad():
        assert not torch.allclose(model(b), before, atol=1e-3)
        assert torch.equal(model(b), rebuilt(entry, model)(b))


@models()
@pytest.mark.parametrize("assign", [False, True])
def test_load_state_dict(entry, assign):
    model, source, b = entry.build(seed=5), entry.build(), entry.signals(4)
    model(b)
    state = copy.deepcopy(source.state_dict())
    model.load_state_dict(state, assign=assign)
    if not entry.learned:
        state["dictionary._D"].zero_()
    assert torch.equal(model.D, source.D)
    assert torch.equal(model(b), source(b))


@models()
def test_to_another_precision(entry):
    model, b = entry.build().double(), entry.signals(4, dtype=torch.float64)
    assert model.D.dtype == b.dtype
    assert_close(model(b), rebuilt(entry, model)(b), rtol=0, atol=1e-13)


@models()
def test_to_empty_and_then_a_state(entry):
    source, b = entry.build(), entry.signals(4)
    model = entry.build(seed=5).to("meta").to_empty(device="cpu")
    model.load_state_dict(source.state_dict())
    assert torch.equal(model(b), source(b))


@models()
def test_a_deep_copy_is_independent(entry):
    model, b = entry.build(), entry.signals(4)
    twin, wanted = copy.deepcopy(model), model(b)
    model.load_state_dict(entry.build(seed=5).state_dict())
    assert torch.equal(twin(b), wanted)


@fixed_models
def test_editing_the_array_or_what_was_handed_out(entry):
    D, b = entry.dictionary().numpy(), entry.signals(4)
    model = entry.build(D)
    wanted = model(b)
    D[:] = 0
    for handed_out in (model.D, model.W, model.state_dict()["dictionary._D"]):
        handed_out.detach().zero_()
    assert torch.equal(model(b), wanted)
    assert torch.equal(model.float()(b), wanted)
    assert torch.equal(model.D, entry.dictionary())


@fixed_models
def test_functional_call_with_another_dictionary(entry):
    model, other, b = entry.build(seed=5), entry.build(), entry.signals(4)
    state = {name: t for name, t in other.state_dict().items() if "_extra_state" not in name}
    assert_close(torch.func.functional_call(model, state, (b,)), other(b))


def test_changing_the_stages_leaves_nothing_of_the_old_ones():
    D, b = dictionary(), torch.ones(12)
    model, wanted = af.AdaptiveALISTA(D), af.AdaptiveALISTA(D)
    model.dictionary.configure([Stage(0, 0.3), Stage(1, math.inf), Stage(2, math.inf)], 0.1)
    for each in (model, wanted):
        each.dictionary.configure([Stage(0, 0.0), Stage(1, 0.1), Stage(5, 0.3)], 0.1)
    assert torch.equal(model(b), wanted(b))


def test_loading_keeps_the_addresses_that_a_cuda_graph_would_hold():
    model = af.ALISTA(dictionary())
    addresses = [buffer.data_ptr() for buffer in model.buffers()]
    model.load_state_dict(af.ALISTA(dictionary(seed=5)).state_dict())
    assert [buffer.data_ptr() for buffer in model.buffers()] == addresses


def test_a_move_that_changes_nothing_leaves_a_pending_backward_pass_alone():
    model = af.ALISTA(dictionary())
    loss = model(torch.ones(12)).sum()
    model.to("cpu")
    loss.backward()
    assert model.log_theta.grad.abs().sum() > 0


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_state_whose_dictionary_is_not_finite_is_refused(bad):
    model = af.ALISTA(dictionary())
    state = model.state_dict()
    state["dictionary._D"][2, 3] = bad
    with pytest.raises(ValueError, match=rf"D holds {bad} at \(2, 3\)"):
        model.load_state_dict(state)
    assert torch.equal(model.D, dictionary())
