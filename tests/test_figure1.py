"""The command that reproduces Figure 1."""

import math

import pytest

from bench import figure1
from bench.problems import gaussian_dictionary, sparse_codes


@pytest.mark.filterwarnings("ignore::alista_fast.FitWarning")
def test_an_interrupted_run_resumes_and_other_data_starts_afresh(tmp_path, monkeypatch):
    monkeypatch.setattr(figure1, "NOISE_DB", (math.inf,))
    monkeypatch.setattr(figure1, "LAYERS", 3)
    D, x, evaluate, calls = gaussian_dictionary(12, 16), sparse_codes(20, 16), figure1.evaluate, []

    def interrupted_once(name, *arguments):
        calls.append(name)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return evaluate(name, *arguments)

    monkeypatch.setattr(figure1, "evaluate", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        figure1.all_results(D, x, 1, tmp_path)
    results = figure1.all_results(D, x, 1, tmp_path)
    assert sorted(calls) == sorted([*figure1.NAMES, calls[2]])
    assert all(len(result["curve"]) == 3 for result in results.values())
    assert figure1.table(results, {})[-1][:2] == ["ALISTA", "6"]
    assert figure1.all_results(D, 2 * x, 1, tmp_path) != results
