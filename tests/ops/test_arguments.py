"""Wrong arguments get an error that names them, and nothing crashes the process."""

import contextlib
import itertools
import re

import pytest
import torch

from alista_fast._ops.stack_kernels import Inputs
from tests.ops.cases import BY_NAME, FORMS

CASES = [BY_NAME["started"], BY_NAME["adaptive-started"]]
_SPELLED = {"x": "start[0]", "previous": "start[1]"}
every_argument = pytest.mark.parametrize(
    ("case", "name"),
    [(case, name) for case in CASES for name in case.tensors() if name != "D"],
    ids=str,
)


def assert_named(case, name, wrong, error, *values):
    tensors = case.tensors()
    for engine in (*FORMS, "reference"):
        with pytest.raises(error, match=f"^{re.escape(_SPELLED.get(name, name))} ") as raised:
            case.run(tensors | {name: wrong(tensors[name])}, engine)
        assert all(str(value) in str(raised.value) for value in values)


@every_argument
def test_wrong_shape(case, name):
    shape = tuple(case.tensors()[name].shape)
    wrong = (*shape, 2)
    wanted = {"b": f"(..., {case.N})", "gamma": "(K,)", "theta": (case.K, case.M)}
    wanted["c"] = wanted["theta"]
    assert_named(
        case, name, lambda t: t.new_ones(wrong), ValueError, wrong, wanted.get(name, shape)
    )


@every_argument
def test_wrong_dtype(case, name):
    assert_named(case, name, lambda t: t * 1j, TypeError, torch.complex128, torch.float64)
    if name != "b":
        assert_named(case, name, lambda t: t.float(), TypeError, torch.float32, torch.float64)


@every_argument
def test_wrong_device(case, name):
    assert_named(case, name, lambda t: t.to("meta"), ValueError, "meta", "cpu")


@every_argument
def test_wrong_type(case, name):
    assert_named(case, name, lambda t: t.numpy(), TypeError, "ndarray", "torch.Tensor")


def operator_inputs(device):
    def filled(*shape):
        return torch.full(shape, 1.5, device=device)

    B, N, M, K = 3, 5, 18, 2
    return Inputs(
        *(filled(*shape) for shape in [(B, N), (N, M), (N, M), (M, M), (K,), (K,), (K,), (K,)]),
        torch.ones(K, dtype=torch.int64, device=device),
        *(filled(*shape) for shape in [(K, M), (B,), (3,), (B, M), (B, M)]),
    )


def corruptions(t):
    yield from (None, t[:1], t[:0], t[..., :1], t[..., :0], t[None], t.flatten(), t.flatten()[0])
    yield from (t.double(), t.half(), t.int(), t.cfloat(), t.to("meta"), t.to_sparse())
    yield from (-t, 2**40 * t, t * torch.nan, t * torch.inf, t[:1].expand(t.shape), t._neg_view())
    yield torch._efficientzerotensor(t.shape, dtype=t.dtype, device=t.device)


def survives(op, *arguments):
    """A result or an error will do. Under the sanitizers, a stray read ends the process too."""
    with contextlib.suppress(Exception):
        op(*arguments)


@pytest.mark.backends("fastest", "emulator-reverse", "cuda")
@pytest.mark.parametrize("name", Inputs._fields)
def test_the_registered_operators_survive_any_tensor(name, backend):
    inputs, ops = operator_inputs(backend.device), torch.ops.alista_fast
    wanted = ops.stack(*inputs, 2, 0, True)
    needed = [field not in ("gram", "support", "fitted_range") for field in Inputs._fields]
    for wrong in corruptions(getattr(inputs, name)):
        changed = inputs._replace(**{name: wrong})
        survives(ops.stack, *changed, 2, 0, True)
        survives(ops.stack_backward, needed, *wanted, *changed, 2, 0, True)
    assert torch.equal(ops.stack(*inputs, 2, 0, True)[0], wanted[0])


@pytest.mark.backends("fastest", "emulator-reverse", "cuda")
def test_the_registered_operators_survive_any_option_or_gradient(backend):
    inputs, ops = operator_inputs(backend.device), torch.ops.alista_fast
    wanted = ops.stack(*inputs, 1, 0, True)
    needed = [field in ("b", "gamma", "atom_weight") for field in Inputs._fields]
    for group in (0, -1, 4, 2**40):
        with pytest.raises(ValueError, match=f"group_size is {group}"):
            ops.stack(*inputs, group, 0, True)
    for flags in (-1, 2**40, *range(0, 64, 5)):
        survives(
            ops.stack_backward, needed, *ops.stack(*inputs, 3, flags, True), *inputs, 3, flags, True
        )
    for wrong in corruptions(wanted[0]):
        survives(ops.stack_backward, needed, wrong, wrong, *inputs, 1, 0, True)
    for absent in itertools.combinations_with_replacement(Inputs._fields, 2):
        changed = inputs._replace(**dict.fromkeys(absent))
        survives(ops.stack, *changed, 1, 0, True)
        survives(ops.stack_backward, [True] * len(needed), *wanted, *changed, 1, 0, True)
    assert torch.equal(ops.stack(*inputs, 1, 0, True)[0], wanted[0])


@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.parametrize("engine", FORMS)
def test_the_zeros_that_autograd_makes_without_memory(case, engine):
    tensors = {name: t.requires_grad_() for name, t in case.tensors().items()}
    # The gradient of sgn is such a tensor.
    gradients = torch.autograd.grad(
        case.run(tensors, engine)[0].sgn().sum(), list(tensors.values())
    )
    assert not any(gradient.any() for gradient in gradients)


@pytest.mark.parametrize("name", ["b", "gamma", "x0"])
def test_a_tensor_whose_storage_was_freed(name):
    tensors = BY_NAME["started"].tensors()
    gram = tensors["D"].T @ tensors["W"]
    tensors[name].untyped_storage().resize_(0)
    with pytest.raises((ValueError, RuntimeError), match=r"memory|storage|allocated"):
        BY_NAME["started"].run(tensors | {"gram": gram}, "fused")
