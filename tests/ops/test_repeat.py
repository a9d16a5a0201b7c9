"""The kernel that repeats the last layer, against the same rule in plain torch."""

import pytest
import torch

import alista_fast as af
from alista_fast._ops.engines import ZERO, decode
from alista_fast._ops.matrices import Matrices
from alista_fast._ops.repeat import Rule, repeat
from alista_fast._ops.schedule import ADAPTIVE, NONNEGATIVE, Schedule, State
from tests.ops.cases import BY_NAME, CASES, ENGINES, adaptive

# The cases' layers are random, so the rule is loose enough to end in each way.
RULE = Rule(most_repeats=4, patience=2, most_active=9, misfit=0.7, enough=0.45, gain=0.9)
REPEAT_CASES = [case for case in CASES if case.op == "adaptive_alista" and not case.stacked]
REPEAT_CASES.append(adaptive("tall", N=150, M=7))


def arguments(case, device="cpu"):
    given = case.tensors(device=device)
    shared, per_atom = (None, given["c"]) if case.per_atom else (given["c"], None)
    flags = ADAPTIVE | (NONNEGATIVE if case.nonnegative else 0)
    scalars = given["gamma"], shared, given["beta"], given["s"]
    schedule = Schedule(*scalars, atom_weight=per_atom, group=case.group_size, flags=flags)
    start = State(given["x"], given["previous"]) if case.started else ZERO
    return given["b"].reshape(-1, case.N), Matrices(given["D"], given["W"]), schedule, start


def repeated(case, engine, device="cpu", rule=RULE):
    *problem, start = arguments(case, device)
    return repeat(*problem, rule, engine, start)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("case", REPEAT_CASES, ids=str)
def test_matches_the_reference(backend, engine, case):
    found, wanted = repeated(case, engine, backend.device), repeated(case, "reference")
    torch.testing.assert_close(found, wanted, rtol=1e-10, atol=1e-10, check_device=False)


def test_the_cases_end_in_every_way():
    endings = {
        (min(repeats, 1) + (repeats == RULE.most_repeats), converged)
        for found in (repeated(case, "reference") for case in REPEAT_CASES)
        for repeats, converged in zip(found.repeats.tolist(), found.converged.tolist(), strict=True)
    }
    assert endings >= {(0, False), (0, True), (1, False), (1, True), (2, False)}


@pytest.mark.parametrize("engine", ENGINES)
def test_a_layer_that_blows_up_leaves_the_first_code(backend, engine):
    b, matrices, schedule, _ = arguments(BY_NAME["adaptive-plain"], backend.device)
    schedule = schedule._replace(gamma=schedule.gamma * 30)
    found = repeat(b, matrices, schedule, RULE, engine, ZERO)
    torch.testing.assert_close(found.x, decode(b, matrices, schedule, "reference").x)
    torch.testing.assert_close(
        found.residual, (b - found.x @ matrices.D.T).norm(dim=1) / b.norm(dim=1)
    )
    assert not found.converged.any()


@pytest.mark.parametrize("engine", ENGINES)
def test_zero_broken_and_extreme_signals_in_float32(backend, engine):
    D = BY_NAME["adaptive-several-panels"].tensors(torch.float32, backend.device)["D"][:40, :50]
    scales = torch.tensor([1, 1e-20, 1e20, 0, torch.nan, torch.inf], device=D.device)[:, None]
    x, info = af.AdaptiveALISTA(D, 2, engine=engine).solve(scales * (D[:, 3] - D[:, 8]))
    torch.testing.assert_close(x[:3] / scales[:3], x[:1].expand(3, -1))
    assert info.converged.tolist() == [True] * 4 + [False] * 2
    assert (info.residual[:4] <= 1e-5).all()
    assert not x[3].any()
    assert x[4:].isnan().all()
    assert info.residual[4:].isnan().all()
