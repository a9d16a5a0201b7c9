"""On the fused engine, a signal's code depends on that signal alone."""

import dataclasses

import pytest
import torch

from tests.ops.cases import BY_NAME

cases = pytest.mark.parametrize(
    "case", [BY_NAME[name] for name in ("many-signals", "adaptive-complex-groups")], ids=str
)


@cases
@pytest.mark.backends("cpu")
def test_the_thread_count_changes_no_bit(case, backend, set_threads):
    case = dataclasses.replace(case, batch=(301,))
    tensors = case.tensors(torch.float32)
    found = []
    for threads in (1, 2, 3):
        set_threads(threads)
        found.append(case.run(tensors, "fused")[0])
    assert all(torch.equal(codes, found[0]) for codes in found)


@cases
def test_the_other_signals_change_no_bit(case, backend):
    case = dataclasses.replace(case, batch=(67,))
    tensors = case.tensors(torch.float32, backend.device)
    wanted = case.run(tensors, "fused")[0]
    b = tensors["b"].clone()
    for first, factor in enumerate((0, 1e30, torch.nan, torch.inf), start=1):
        b[first::5] *= factor
    assert torch.equal(case.run(tensors | {"b": b}, "fused")[0][::5], wanted[::5])
    assert torch.equal(case.run(tensors | {"b": b[35]}, "fused")[0], wanted[35])
