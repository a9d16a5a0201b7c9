"""Takes each barrier out of the real kernels in turn, and prints as JSON what then goes wrong.

Run as `python -m tests.emulator.drop_barriers`. The kernels may crash, so each trial is forked.
"""

import json
import multiprocessing
import resource
import sys

import pytest
import torch

from tests.backends import Backend
from tests.emulator.controls import ORDERS, load_emulator
from tests.ops.cases import Case, adaptive

# Each has several warps to a block. Between them they reach every barrier of the stack's kernels.
CASES = (
    Case("selection", N=40, M=132, support=(4, 9, 20), batch=(1,), threshold=0.02),
    adaptive("groups", N=40, M=132, group_size=3, batch=(1,), threshold=0.25),
    Case("tiled-product", N=40, M=70, K=1, batch=(9,)),
)
WRONG = 42
PATIENCE_SECONDS = 30


def results(case):
    tensors = {name: tensor.requires_grad_() for name, tensor in case.tensors().items()}
    outputs = case.run(tensors, "fused")
    loss = sum(output.sin().sum() for output in outputs)
    return [*outputs, *torch.autograd.grad(loss, list(tensors.values()))]


def trial(barrier, expected):
    for order in ORDERS:
        load_emulator().configure(order, drop=barrier)
        for case in CASES:
            try:
                if not all(map(torch.equal, results(case), expected[case])):
                    sys.exit(WRONG)
            except RuntimeError as error:
                if "emulated block" not in str(error):
                    raise
                sys.exit(WRONG)


def outcome(barrier, expected):
    child = multiprocessing.get_context("fork").Process(target=trial, args=(barrier, expected))
    child.start()
    child.join(PATIENCE_SECONDS)
    code = child.exitcode
    child.kill()
    if code is None or code < 0:
        return "crashed or hung"
    return {0: "unchanged", WRONG: "wrong"}[code]


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    torch.set_num_threads(1)
    Backend("emulator-forward").activate(pytest.MonkeyPatch())
    expected = {case: results(case) for case in CASES}
    barriers = ["none", *load_emulator().barriers()]
    print(json.dumps({barrier: outcome(barrier, expected) for barrier in barriers}))
