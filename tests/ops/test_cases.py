"""Every case against the reference, on every backend and engine."""

from functools import cache

import pytest
import torch

from alista_fast._ops import stack_kernels
from tests.ops.cases import BY_NAME, CASES, FORMS, convert

every_case = pytest.mark.parametrize("case", CASES, ids=str)
every_form = pytest.mark.parametrize("engine", FORMS)


def outputs_and_gradients(case, engine, dtype=torch.float64, device="cpu"):
    tensors = {name: t.requires_grad_() for name, t in case.tensors(dtype, device).items()}
    outputs = case.run(tensors, engine)
    generator = torch.Generator().manual_seed(0)
    kind = torch.complex128 if case.complex else torch.float64
    weights = [torch.randn(x.shape, generator=generator, dtype=kind).to(x) for x in outputs]
    gradients = torch.autograd.grad(
        outputs, list(tensors.values()), weights, materialize_grads=True
    )
    found = {f"output {i}": x.detach() for i, x in enumerate(outputs)}
    return {
        name: t.cpu() for name, t in (found | dict(zip(tensors, gradients, strict=True))).items()
    }


@cache
def expected(case):
    return outputs_and_gradients(case, "reference")


def assert_close(found, wanted, relative):
    """Compares each element, with a tolerance relative to its tensor's largest."""
    for name, tensor in wanted.items():
        scale = max(1.0, float(tensor.abs().max())) if tensor.numel() else 1.0
        torch.testing.assert_close(
            convert(found[name], torch.float64),
            tensor,
            rtol=0,
            atol=relative * scale,
            msg=lambda text, name=name: f"{name}: {text}",
        )


@every_case
@every_form
def test_float64_codes_and_gradients(backend, engine, case):
    found = outputs_and_gradients(case, engine, device=backend.device)
    assert_close(found, expected(case), relative=1e-11)


@every_case
@every_form
def test_float32_one_layer_at_a_time(backend, engine, case):
    tensors = case.tensors()
    for k in range(case.K):
        rounded = {name: convert(t, torch.float32) for name, t in tensors.items()}
        exact = {name: convert(t, torch.float64) for name, t in rounded.items()}
        wanted = case.run(exact, "reference", slice(k, k + 1))
        on_device = {name: t.to(backend.device) for name, t in rounded.items()}
        found = case.run(on_device, engine, slice(k, k + 1))[0].cpu()

        # Each sum errs by a few roundings of the sum of its terms' magnitudes.
        x = exact.get("x0", exact.get("x", torch.zeros_like(wanted[0]))).abs()
        residual = exact["b"].abs()[..., None, :] + x[..., None, :] @ exact["D"].abs().mT
        terms = x + (residual @ exact["W"].abs())[..., 0, :]
        bound = 16 * torch.finfo(torch.float32).eps * terms.amax(-1, keepdim=True)
        assert ((found - wanted[0]).abs() <= bound).all()
        tensors |= dict(
            zip(("x0",) if case.op == "alista" else ("x", "previous"), wanted, strict=True)
        )


@pytest.mark.parametrize(
    "name",
    ["soft", "many-signals", "several-panels", "adaptive-several-panels", "adaptive-complex"],
)
def test_float32_gradients(backend, name):
    # No magnitude in these cases lies within float32's rounding of a threshold or a cutoff.
    found = outputs_and_gradients(BY_NAME[name], "fused", torch.float32, backend.device)
    assert_close(found, expected(BY_NAME[name]), relative=2e-5)


@every_form
@pytest.mark.parametrize(
    "name", ["started", "per-atom", "complex", "adaptive-started", "adaptive-groups"]
)
def test_gradcheck(backend, engine, name):
    case = BY_NAME[name]
    tensors = case.tensors(device=backend.device)

    def run(*values):
        return case.run(dict(zip(tensors, values, strict=True)), engine)

    inputs = [t.requires_grad_() for t in tensors.values()]
    with torch.random.fork_rng():
        torch.manual_seed(0)
        assert torch.autograd.gradcheck(run, inputs, eps=1e-7, fast_mode=True)


@every_form
@pytest.mark.parametrize("name", ["many-signals", "adaptive-groups"])
def test_a_call_repeats_bit_for_bit(backend, engine, name):
    first, second = (
        outputs_and_gradients(BY_NAME[name], engine, torch.float32, backend.device)
        for _ in range(2)
    )
    assert all(torch.equal(first[key], second[key]) for key in first)


@pytest.mark.parametrize("name", ["started", "adaptive-started"])
def test_each_gradient_alone(backend, name):
    case = BY_NAME[name]
    for argument in case.tensors():
        found = {}
        for engine in ("fused", "reference"):
            tensors = case.tensors(device=backend.device)
            loss = case.run(tensors | {argument: tensors[argument].requires_grad_()}, engine)[
                0
            ].sum()
            found[engine] = {argument: torch.autograd.grad(loss, tensors[argument])[0].cpu()}
        assert_close(found["fused"], found["reference"], relative=1e-11)


def test_the_cases_reach_the_supports_that_they_name():
    def density(name):
        return (expected(BY_NAME[name])["output 0"] != 0).double().mean()

    for case in CASES:
        if "empty-support" in case.name:
            assert density(case.name) == 0
        elif "full-support" in case.name:
            assert density(case.name) == 1
        elif "no-signals" not in case.name:
            assert 0 < density(case.name) <= 1, case.name


@pytest.mark.backends("fastest", "cuda")
def test_stepwise_engine_with_a_kept_gram(backend):
    case = BY_NAME["adaptive-started"]
    tensors = case.tensors(device=backend.device)
    learned = {name: t.requires_grad_() for name, t in tensors.items() if name not in ("D", "W")}
    found = {}
    for engine in ("stepwise", "reference"):
        x, _ = case.run(tensors | {"gram": tensors["D"].T @ tensors["W"]}, engine)
        gradients = torch.autograd.grad(x.square().sum(), list(learned.values()))
        found[engine] = dict(zip(["x_next", *learned], [x.detach(), *gradients], strict=True))
    assert_close(found["stepwise"], found["reference"], relative=1e-11)


@pytest.mark.backends("fastest", "cuda")
@pytest.mark.parametrize("name", ["many-signals", "complex", "adaptive-started"])
def test_gradients_summed_over_chunks(backend, monkeypatch, name):
    monkeypatch.setitem(stack_kernels._MOST_RECORDED, backend.device.type, 150)
    found = outputs_and_gradients(BY_NAME[name], "fused", device=backend.device)
    assert_close(found, expected(BY_NAME[name]), relative=1e-11)


@pytest.mark.parametrize("name", ["many-signals", "complex", "adaptive-started"])
def test_the_stepwise_engine_in_chunks(chunks_of_one, name):
    found = outputs_and_gradients(BY_NAME[name], "stepwise")
    assert_close(found, expected(BY_NAME[name]), relative=1e-11)
