"""Timing and memory, measured the same way for every benchmark."""

import ctypes
import gc
import platform
import re
from pathlib import Path

import torch

from alista_fast._ops.native import backend_name


def time_case(benchmark, group, role, device, work):
    """Times `work` until the device has finished it, after calls that compile and warm it."""

    def finished():
        work()
        torch.cuda.synchronize(device)

    timed = finished if device.type == "cuda" else work
    for _ in range(3):
        timed()
    benchmark.group, benchmark.extra_info["role"] = group, role
    benchmark(timed)


def peak_bytes(work, device):
    """The most memory that `work` adds, the kernels' own scratch included. Needs glibc on a CPU."""
    work()
    gc.collect()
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
    return _status("VmHWM") - before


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
