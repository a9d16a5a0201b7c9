"""ISTA and FISTA, whose gradient step is taken at the extrapolated point."""

import math

import pytest
import torch

import alista_fast as af
from alista_fast._ops.engines import decode
from alista_fast._ops.matrices import Matrices
from alista_fast._ops.schedule import ADAPTIVE, LOOKAHEAD, Schedule, State
from tests.ops import cases
from tests.ops.lasso_cases import BY_NAME, lasso_cases

every_form = pytest.mark.parametrize("engine", cases.FORMS)


def with_gradients(run, tensors):
    leaves = [t.requires_grad_() for t in tensors]
    x = run(*leaves)
    return [t.detach().cpu() for t in (x, *torch.autograd.grad(x.abs().sin().sum(), leaves))]


@pytest.mark.parametrize("accelerated", [False, True])
def test_they_are_the_textbook_iterations(accelerated):
    b, D, penalty = BY_NAME["plain"].tensors()
    L = torch.linalg.eigvalsh(D.T @ D)[-1]
    x = y = b.new_zeros(len(b), D.shape[1])
    t = 1
    for _ in range(9):
        x, previous = (
            torch.nn.functional.softshrink(y + (b - y @ D.T) @ D / L, penalty.item() / L),
            x,
        )
        t, last = (1 + math.sqrt(1 + 4 * t**2)) / 2, t
        y = x + accelerated * (last - 1) / t * (x - previous)
    solver = af.fista if accelerated else af.ista
    torch.testing.assert_close(solver(b, D, penalty, 9), x, rtol=0, atol=1e-12)


@lasso_cases("per-atom", "nonnegative", "complex-groups")
def test_many_steps_reach_the_lasso(case):
    tensors = case.tensors()
    assert case.violation(af.fista(*tensors, 5000, **case.options), *tensors) < 1e-6


@every_form
@lasso_cases("plain", "several-panels", "per-atom", "nonnegative", "groups", "complex-groups")
def test_fista_and_its_gradients_match_the_reference(backend, engine, case):
    def run(engine, device):
        return with_gradients(
            lambda *tensors: af.fista(*tensors, 5, **case.options, engine=engine),
            case.tensors(device=device),
        )

    with cases.forced(engine) as name:
        found = run(name, backend.device)
    torch.testing.assert_close(found, run("reference", "cpu"), rtol=0, atol=1e-11)


@every_form
@pytest.mark.parametrize("flags", [LOOKAHEAD, LOOKAHEAD | ADAPTIVE])
def test_lookahead_from_a_start_with_every_gradient(backend, engine, flags):
    def run(engine, device):
        def layers(b, D, W, gamma, beta, c, s, x, previous):
            schedule = Schedule(gamma, c / 3, beta, s, flags=flags)
            return sum(decode(b, Matrices(D, W), schedule, engine, State(x, previous), True))

        tensors = cases.BY_NAME["adaptive-started"].tensors(device=device)
        return with_gradients(layers, tensors.values())

    with cases.forced(engine) as name:
        found = run(name, backend.device)
    torch.testing.assert_close(found, run("reference", "cpu"), rtol=0, atol=1e-11)


def test_a_step_size_of_ones_own():
    b, D, _ = BY_NAME["plain"].tensors()
    wanted = torch.nn.functional.softshrink(0.3 * b @ D, 0.3 * 0.2)
    torch.testing.assert_close(af.ista(b, D, 0.2, 1, step_size=0.3), wanted)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"steps": 0}, "steps is 0"),
        ({"step_size": -1}, "step_size is -1"),
        ({"penalty": torch.ones(3, 21)}, "both signals and atoms"),
    ],
)
def test_errors(arguments, message):
    b, D, _ = BY_NAME["plain"].tensors()
    with pytest.raises(ValueError, match=message):
        af.fista(b, D, **{"penalty": 0.1, "steps": 3} | arguments)


def test_each_chunk_gets_its_own_signals_penalties(chunks_of_one):
    b, D, _ = BY_NAME["plain"].tensors()
    penalty = torch.linspace(0.05, 0.5, len(b), dtype=b.dtype)[:, None]
    found, wanted = (af.fista(b, D, penalty, 5, engine=e) for e in ("stepwise", "reference"))
    torch.testing.assert_close(found, wanted, rtol=0, atol=1e-11)
