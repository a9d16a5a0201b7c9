"""The emulator would notice a missing barrier in the real kernels."""

import json
import os
import subprocess
import sys

from buildtools.graph import ROOT


def lines_with(text):
    return {
        f"{file}:{number}"
        for file in ("csrc/cuda/team.cuh", "csrc/cuda/product.cuh")
        for number, line in enumerate((ROOT / file).read_text().splitlines(), start=1)
        if text in line
    }


def test_the_stack_fails_without_each_barrier_that_it_needs():
    output = subprocess.check_output(
        [sys.executable, "-m", "tests.emulator.drop_barriers"],
        cwd=ROOT,
        # With a GPU in sight autograd starts threads, and then refuses to work in a fork.
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        text=True,
    )
    outcomes = json.loads(output.splitlines()[-1])
    assert outcomes.pop("none") == "unchanged"
    assert set(outcomes) >= lines_with("__sync")
    unnoticed = {barrier for barrier, outcome in outcomes.items() if outcome == "unchanged"}
    assert not unnoticed
