"""Without gradients a model replays its kernel calls. That must never show in a result."""

import copy
import math
import pickle

import pytest
import torch

import alista_fast as af
from alista_fast.models.dictionary import Stage

generator = torch.Generator().manual_seed(0)
D, OTHER_D = torch.randn(2, 12, 20, generator=generator)
B = torch.randn(5, 12, generator=generator)


def assert_replays_rightly(model, b):
    wanted = model(b).detach()
    with torch.no_grad():
        assert torch.equal(model(b), wanted)
        assert torch.equal(model(b), wanted)


def scale_in_place(model):
    model.log_gamma.data.sub_(0.3)


def move_the_data(model):
    model.log_gamma.data = model.log_gamma.data - 0.3


def replace_the_parameter(model):
    model.log_gamma = torch.nn.Parameter(model.log_gamma.detach() - 0.3)


def use_a_strided_parameter(model):
    model.log_gamma.data = torch.linspace(-1, 0, 8, device=model.log_gamma.device)[::2]


def load_another(model):
    model.load_state_dict(af.AdaptiveALISTA(OTHER_D, 4).state_dict())


def add_a_stage(model):
    model.dictionary.configure([Stage(0, 0.1), Stage(2, math.inf)], 0.1)


def parametrise(model):
    torch.nn.utils.parametrize.register_parametrization(model, "beta", torch.nn.Tanh())


def clip_at_zero(model):
    model.nonnegative = True


@pytest.mark.backends("fastest", "emulator-forward", "cuda")
@pytest.mark.parametrize(
    "change",
    [
        scale_in_place,
        move_the_data,
        replace_the_parameter,
        use_a_strided_parameter,
        load_another,
        add_a_stage,
        parametrise,
        clip_at_zero,
        torch.nn.Module.double,
    ],
)
def test_a_change_is_seen(backend, change):
    model, b = af.AdaptiveALISTA(D, 4).to(backend.device), B.to(backend.device)
    assert_replays_rightly(model, b)
    assert model._shortcut.calls
    before = model(b)
    change(model)
    assert not torch.equal(model(b), before)
    assert_replays_rightly(model, b)
    scale_in_place(model)
    assert_replays_rightly(model, b)


@pytest.mark.parametrize("b", [B[0], B[:0], B[::2], B.double(), B[None], B.repeat(9, 1)])
def test_other_signals_than_the_first(b):
    model = af.ALISTA(D, 4)
    assert_replays_rightly(model, B)
    assert_replays_rightly(model, b)


@torch.no_grad()
def test_swapped_parameters_and_copies():
    model = af.ALISTA(D, 4)
    before = model(B)
    copies = copy.deepcopy(model), pickle.loads(pickle.dumps(model))
    swapped = torch.func.functional_call(model, {"log_gamma": model.log_gamma - 0.3}, (B,))
    assert torch.equal(model(B), before)
    scale_in_place(model)
    assert torch.equal(model(B), swapped)
    assert all(torch.equal(other(B), before) for other in copies)
