"""Batches that fill a GPU. Only these take the tiled product, and give a block several signals.

Each is a shuffle of a few signals, so every copy must have the bits that its original had.
"""

import dataclasses

import pytest
import torch
from torch.testing import assert_close

import alista_fast as af
from alista_fast._ops.repeat import repeat
from tests.ops import lasso_cases
from tests.ops.cases import BY_NAME
from tests.ops.test_repeat import RULE, arguments

pytestmark = pytest.mark.backends("emulator-reverse", "cuda")

_EMULATED_MULTIPROCESSORS = 2
_ORIGINALS = 3


def assert_copies_agree(run, b, backend):
    multiprocessors = _EMULATED_MULTIPROCESSORS
    if not backend.is_emulator:
        multiprocessors = torch.cuda.get_device_properties(b.device).multi_processor_count
    generator = torch.Generator().manual_seed(0)
    rows = torch.randint(len(b), (9 * multiprocessors + 1,), generator=generator).to(b.device)
    wanted = [result[rows] for result in run(b)]
    assert wanted[0].any()
    assert_close(list(run(b[rows])), wanted, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("name", ["several-panels", "beyond-shared-memory"])
def test_the_stack_and_its_gradient(backend, name, dtype):
    case = dataclasses.replace(BY_NAME[name], batch=(_ORIGINALS,))
    tensors = case.tensors(dtype, backend.device)

    def run(b):
        # Unlike b's, the gradient of the start passes through no library product.
        start = b.new_zeros(len(b), case.M, requires_grad=True)
        (x,) = case.run(tensors | {"b": b, "x0": start}, "fused")
        return x, *torch.autograd.grad(x, start, x)

    assert_copies_agree(run, tensors["b"], backend)


@pytest.mark.parametrize("wide", [False, True])
def test_repeating(backend, wide):
    case = dataclasses.replace(BY_NAME["adaptive-several-panels"], batch=(_ORIGINALS,))
    b, matrices, schedule, start = arguments(case, backend.device)
    matrices = matrices._replace(D=matrices.D.float(), W=matrices.W.float(), wide=wide)
    schedule = schedule.to(torch.float32)
    assert_copies_agree(
        lambda b: repeat(b, matrices, schedule, RULE, "fused", start), b.float(), backend
    )


def test_the_lasso(backend):
    case = dataclasses.replace(lasso_cases.BY_NAME["beyond-shared-memory"], batch=_ORIGINALS)
    b, D, penalty = case.tensors(device=backend.device)

    def run(b):
        x, info = af.lasso(b, D, penalty, max_steps=6, return_info=True, engine="fused")
        return x, *info

    assert_copies_agree(run, b, backend)
