"""The layers under torch's transforms and modes."""

import copy
import pickle

import pytest
import torch
from torch.autograd import forward_ad
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from alista_fast._ops import native
from tests.in_torch.layers import WITHOUT_GRADIENT, Layer, layers, results, signals
from tests.models.table import M, N, models

differentiable = layers(without=WITHOUT_GRADIENT)
CLOSE = {"rtol": 1e-4, "atol": 1e-4}


@layers()
def test_vmap(way):
    layer, b = Layer(way), signals(2, 3)
    assert_close(results(torch.vmap(layer, 1, 1), b), results(layer, b), **CLOSE)


@differentiable
def test_func_grad_alone_and_for_each_signal(way):
    layer, b = Layer(way), signals(2)
    gradient = torch.func.grad(lambda b: layer(b).sin().sum())
    wanted = results(layer, b)[1][0]
    assert_close((gradient(b), torch.vmap(gradient)(b)), (wanted, wanted), **CLOSE)


@models()
def test_func_grad_of_the_parameters_of_an_ensemble(entry):
    members, b = [entry.build(seed=seed) for seed in (0, 1)], entry.signals(3)

    def loss(parameters, buffers):
        return torch.func.functional_call(members[0], (parameters, buffers), (b,)).real.sum()

    found = torch.vmap(torch.func.grad(loss))(*torch.func.stack_module_state(members))
    for i, member in enumerate(members):
        wanted = torch.autograd.grad(
            member(b).real.sum(), list(member.parameters()), materialize_grads=True
        )
        assert_close([gradient[i] for gradient in found.values()], list(wanted), **CLOSE)


@differentiable
@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing(way, reentrant):
    layer, b = Layer(way), signals(3).requires_grad_()
    checkpoint(layer, b, use_reentrant=reentrant).sin().sum().backward()
    assert_close(b.grad, results(layer, b)[1][0], rtol=0, atol=0)


@layers()
def test_inference_mode_leaves_a_model_fit_for_training(way):
    layer, wanted = Layer(way), results(Layer(way), signals(3))
    with torch.inference_mode():
        layer.load_state_dict(layer.state_dict())
        assert_close(layer(signals(3)), wanted[0], **CLOSE)
        assert_close(Layer(way)(signals(3)), wanted[0], **CLOSE)
    assert_close(results(layer, signals(3)), wanted)


@layers(without=("op-", "lasso", "fista", "solve", "adaptive-o", "adaptive-masked"))
def test_deepcopy_and_pickle(way):
    model, b = Layer(way), signals(3)
    with torch.no_grad():
        wanted = model(b)
        for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
            assert torch.equal(twin(b), wanted)


@models()
def test_a_model_that_is_built_on_the_meta_device(entry):
    D, b = entry.dictionary().to("meta"), entry.signals(2, 3)
    with torch.device("meta"):
        model = entry.build(D)
    x = model(b.to("meta"))
    x.real.sum().backward()
    assert (x.shape, x.dtype, x.is_meta) == ((2, 3, M), b.dtype, True)
    model.load_state_dict(entry.build().state_dict(), assign=True)
    assert torch.equal(model(b), entry.build()(b))


@layers(
    "op-alista-fused",
    "op-adaptive-stepwise",
    "lasso-fused",
    "fista",
    "op-conv",
    "conv",
    "solve-adaptive",
)
def test_an_op_on_the_meta_device(way):
    found = Layer(way, "meta")(signals(3).to("meta"))
    assert found.is_meta
    assert found.shape == Layer(way)(signals(3)).shape


def right_or_refused(found, wanted):
    try:
        derivative = found()
    except (RuntimeError, NotImplementedError) as error:
        assert any(word in str(error) for word in ("reference", "jvp")), error  # noqa: PT017
    else:
        assert_close(derivative, wanted, rtol=1e-4, atol=1e-5)


def central_difference(function, b, direction, step=1e-6):
    return (function(b + step * direction) - function(b - step * direction)) / (2 * step)


@layers(without=(*WITHOUT_GRADIENT, "adaptive-observed"))
def test_higher_and_forward_derivatives_are_right_or_raise(way):
    layer, b = Layer(way, dtype=torch.float64), signals(1, dtype=torch.float64)
    direction = torch.linspace(-1, 1, N, dtype=torch.float64)[None]

    def loss(b):  # Linear, so that the gradient which arrives at the layer needs none itself.
        return layer(b).sum()

    def by_double_backward():
        return torch.autograd.functional.vhp(loss, b, direction)[1]

    def by_dual_numbers():
        with torch.no_grad(), forward_ad.dual_level():
            return forward_ad.unpack_dual(layer(forward_ad.make_dual(b, direction))).tangent

    gradient = torch.func.grad(loss)
    slope, curvature = (central_difference(f, b, direction) for f in (layer, gradient))
    right_or_refused(by_double_backward, curvature)
    right_or_refused(lambda: torch.func.vjp(gradient, b)[1](direction)[0], curvature)
    right_or_refused(lambda: torch.func.jvp(gradient, (b,), (direction,))[1], curvature)
    right_or_refused(by_dual_numbers, slope)
    right_or_refused(lambda: torch.func.jvp(layer, (b,), (direction,))[1], slope)


@models()
def test_the_reference_engine_has_those_derivatives(entry):
    model, b = entry.build(dtype=torch.float64), entry.signals(1, dtype=torch.float64)
    model.engine = "reference"
    assert torch.autograd.gradcheck(
        model, b.requires_grad_(), check_forward_ad=True, fast_mode=True
    )
    assert torch.autograd.gradgradcheck(model, b, fast_mode=True)


@pytest.fixture(scope="module")
def other_device():
    """Torch's lazy tensors, which compute on the CPU but have no memory for a kernel to read."""
    pytest.importorskip("torch._lazy.ts_backend").init()
    return torch.device("lazy")


@layers("alista", "adaptive-learned", "adaptive-stages", "tilista", "robust")
def test_a_device_without_kernels_uses_the_reference(way, other_device, monkeypatch):
    layer, b = Layer(way), signals(3)
    wanted = results(layer, b)
    monkeypatch.delattr(native, "call")
    x, (gradient,) = results(layer.to(other_device), b.to(other_device))
    assert x.device.type == other_device.type
    assert_close((x.cpu(), (gradient.cpu(),)), wanted, **CLOSE)
