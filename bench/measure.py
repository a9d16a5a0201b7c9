"""Timing and memory, measured the same way for every benchmark."""

import ctypes
import platform
import re
import statistics
import time
import timeit
from pathlib import Path

import torch

from alista_fast._ops.native import backend_name

_SECONDS_PER_CASE = 0.3
_TURNS, _SECONDS_PER_TURN = 9, 0.025
_ROLES = {"ours": "ours", "replayed": "ours", "fused": "engine", "stepwise": "engine"}

# The group in progress, and each of our cases in it with its work.
_ours = {}


def _until_finished(work, device):
    def finished():
        work()
        torch.cuda.synchronize(device)

    return finished if device.type == "cuda" else work


def replayed(work):
    """`work` as a CUDA graph, which takes Python out of its time."""
    work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    return graph.replay


def time_case(benchmark, group, role, device, work):
    """Times `work` until the device has finished it, after calls that compile and warm it."""
    timed = _until_finished(work, device)
    timed()
    once = timeit.timeit(timed, number=1)
    rounds = min(5000, max(3 if once < 1 else 1, round(_SECONDS_PER_CASE / once)))
    benchmark.group, benchmark.extra_info["role"] = group, role
    benchmark.pedantic(timed, rounds=rounds, warmup_rounds=rounds // 4)


def compare(benchmark, group, kind, device, work):
    """Times one contender and measures its memory. `kind` is "ours", an engine, or a peer.

    A shared machine's speed drifts within seconds. So a peer or an engine also takes short turns
    with each of our cases in its group, which must have run before it, and that gives their ratios.

    On a GPU, compiled torch is replayed from a CUDA graph, and so is ours as the kind "replayed".
    """
    role = _ROLES.get(kind, "baseline")
    direct = work
    if device.type == "cuda" and kind in ("replayed", "compiled"):
        work = replayed(direct)
    time_case(benchmark, group, role, device, work)
    benchmark.extra_info["label"] = kind
    if benchmark.disabled:
        return
    if role != "engine":
        benchmark.extra_info["peak_bytes"] = peak_bytes(direct, device)
    timed = _until_finished(work, device)
    if group not in _ours:
        _ours.clear()
    if role == "ours":
        _ours.setdefault(group, []).append((benchmark, timed))
    elif (median := benchmark.stats.stats.median) < 0.5:
        for case, ours in _ours.get(group, []):
            if role == "engine" and median > 2 * case.stats.stats.median:
                continue  # It is clearly not the better one.
            ratio = statistics.median(_turn(timed) / _turn(ours) for _ in range(_TURNS))
            case.extra_info.setdefault("ratios", {})[benchmark.name] = ratio


def _turn(work):
    """The median time of a call during one turn."""
    times = []
    while sum(times) < _SECONDS_PER_TURN:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def peak_bytes(work, device):
    """The most memory that `work` adds, the kernels' own scratch included. Needs glibc on a CPU."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        work()
        return torch.cuda.max_memory_allocated(device) - before
    # Freed memory goes back to the system first, or `work` would reuse it unseen.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _status("VmRSS")
    work()
    return max(0, _status("VmHWM") - before)


def _status(field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def describe_machine(device):
    if device.type == "cuda":
        return f"{torch.cuda.get_device_name(device)}, torch {torch.__version__}"
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s+: (.*)", info.read_text()) if info.exists() else None
    return (
        f"{found[1] if found else platform.processor()}, {backend_name(device)}, "
        f"{torch.get_num_threads()} threads, torch {torch.__version__}"
    )
