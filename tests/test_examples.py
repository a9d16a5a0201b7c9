import runpy
import sys
from pathlib import Path

import pytest
import torch
from matplotlib.image import imread

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run_example(tmp_path, monkeypatch, capsys):
    """Runs an example, checks that it drew something, and returns the numbers that it printed."""

    def run(name, *options):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *options])
        with torch.random.fork_rng(devices=[]):
            runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        assert imread(f"{name}.png").std() > 0
        lines = (line.split(": ") for line in capsys.readouterr().out.splitlines())
        return {label: float(value.split()[0]) for label, value in lines}

    return run


def test_digits(run_example):
    printed = run_example("digits", "--steps", "120")
    assert printed["test accuracy"] > 0.85
    assert printed["non-zeros in a code"] < 32


def test_channel(run_example):
    printed = run_example("channel", "--steps", "10")
    assert printed["decoder"] < printed["best linear estimator"] - 15


def test_latency(run_example):
    printed = run_example("latency", "--steps", "10", "--signals", "200")
    assert 0 < printed["median"] <= printed["99th percentile"]
    assert printed["error"] < -30
