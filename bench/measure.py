"""Timing and memory, measured the same way for every benchmark."""

import ctypes
import platform
import re
import timeit
from pathlib import Path

import torch

from alista_fast._ops.native import backend_name

_SECONDS_PER_CASE = 0.3


def time_case(benchmark, group, role, device, work):
    """Times `work` until the device has finished it, after calls that compile and warm it."""

    def finished():
        work()
        torch.cuda.synchronize(device)

    timed = finished if device.type == "cuda" else work
    timed()
    once = timeit.timeit(timed, number=1)
    rounds = min(5000, max(3, round(_SECONDS_PER_CASE / once)))
    benchmark.group, benchmark.extra_info["role"] = group, role
    benchmark.pedantic(timed, rounds=rounds, warmup_rounds=rounds // 4)


def compare(benchmark, group, kind, device, work):
    """Times one contender and measures its memory. `kind` is "ours", an engine, or a peer."""
    role = {"ours": "ours", "fused": "engine", "stepwise": "engine"}.get(kind, "baseline")
    time_case(benchmark, group, role, device, work)
    benchmark.extra_info["label"] = kind
    if role != "engine":
        benchmark.extra_info["peak_bytes"] = peak_bytes(work, device)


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
