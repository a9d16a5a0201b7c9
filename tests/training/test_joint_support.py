import runpy
import sys
from pathlib import Path

import pytest
import torch

import alista_fast as af


def test_the_example_gains_from_the_shared_support(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["joint_support", "--steps", "20"])
    script = Path(__file__).parents[2] / "examples" / "joint_support.py"
    with torch.random.fork_rng(devices=[]), pytest.warns(af.FitWarning):
        runpy.run_path(str(script), run_name="__main__")
    together, alone = (float(line.split()[-2]) for line in capsys.readouterr().out.splitlines())
    assert together < alone - 10
