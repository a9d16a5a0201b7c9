"""The benchmarks' device option, and the summary of ratios.

Cases that do the same job share a `benchmark.group`. `extra_info["role"]` is "ours" or "baseline".
A case that times only part of the job says how much in `extra_info["share_of_work"]`, and any
case may give `extra_info["peak_bytes"]`.
"""

from collections import defaultdict

import pytest
import torch

from bench.measure import describe_machine

_FINISHED = pytest.StashKey[list]()


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="where the benchmarks run: cpu or cuda")


@pytest.fixture(scope="session")
def device(request):
    return torch.device(request.config.getoption("--device"))


@pytest.fixture(autouse=True)
def _remember(request):
    if "benchmark" in request.fixturenames:
        request.config.stash.setdefault(_FINISHED, []).append(request.getfixturevalue("benchmark"))


def seconds(case):
    return case.stats.stats.median / case.extra_info.get("share_of_work", 1)


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    groups = defaultdict(lambda: defaultdict(list))
    for case in config.stash.get(_FINISHED, []):
        if case.stats:
            groups[case.group][case.extra_info.get("role")].append(case)
    if not groups:
        return
    terminalreporter.section("medians, and ratios to the fastest baseline")
    terminalreporter.line(describe_machine(torch.device(config.getoption("--device"))))
    for group, roles in groups.items():
        best = min(roles["baseline"], key=seconds, default=None)
        for case in roles["ours"]:
            line = f"{group:<52} {seconds(case) * 1e3:10.3f} ms"
            if best:
                line += f" {seconds(best) / seconds(case):7.1f}x"
                sizes = [other.extra_info.get("peak_bytes") for other in roles["baseline"]]
                if (ours := case.extra_info.get("peak_bytes")) and all(sizes):
                    line += f"  {ours / min(sizes):.2f} of the memory"
                line += f"  over {best.name} at {seconds(best) * 1e3:.3f} ms"
            terminalreporter.line(line)
