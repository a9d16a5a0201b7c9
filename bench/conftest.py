"""The benchmarks' options, and the summary of ratios.

Cases that do the same job share a `benchmark.group`, and say the rest in `extra_info`:

    role            "ours", "baseline", or "engine" for ours with one engine forced
    label           what to call the case in the summary
    share_of_work   how much of the job it timed, if not all
    ratios          each peer's or engine's time over ours, where the two took turns
    peak_bytes      the memory that it added
    floor_seconds   the least time that the method allows on this machine
    tail            whether to report the 99th percentile
"""

import pytest
import torch

from bench import summary
from bench.limits import limits
from bench.measure import describe_machine

_FINISHED = pytest.StashKey[list]()


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="where the benchmarks run: cpu or cuda")
    parser.addoption("--long", action="store_true", help="adds the cases that take minutes")
    parser.addoption("--plot", help="a picture to draw the summary in")
    parser.addoption("--shape-seed", type=int, default=0, help="draws the sweep's random shapes")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: is measured only with --device=cuda")
    config.addinivalue_line("markers", "long: takes minutes on a CPU, where it needs --long")


def pytest_collection_modifyitems(config, items):
    def is_left_out(item):
        if item.get_closest_marker("gpu") or "replayed" in item.name:
            return True
        return item.get_closest_marker("long") and not config.getoption("--long")

    if config.getoption("--device") == "cpu":
        config.hook.pytest_deselected(items=list(filter(is_left_out, items)))
        items[:] = [item for item in items if not is_left_out(item)]


@pytest.fixture(scope="session")
def device(request):
    return torch.device(request.config.getoption("--device"))


@pytest.fixture(autouse=True)
def _remember(request):
    if "benchmark" in request.fixturenames:
        request.config.stash.setdefault(_FINISHED, []).append(request.getfixturevalue("benchmark"))


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    rows = summary.rows(case for case in config.stash.get(_FINISHED, []) if case.stats)
    if not rows:
        return
    device = torch.device(config.getoption("--device"))
    machine = describe_machine(device)
    terminalreporter.section("medians, and ratios to the fastest peer")
    terminalreporter.line(machine)
    if device.type == "cpu":
        terminalreporter.line(
            f"one core's peaks: {2 * limits().multiply_adds / 1e9:.0f} GFLOP/s in float32, "
            f"{limits().l2_bytes / 1e9:.0f} GB/s from L2"
        )
    for line in summary.table(rows):
        terminalreporter.line(line)
    if path := config.getoption("--plot"):
        summary.plot(rows, machine, path)
