"""This processor's peak arithmetic and cache bandwidth, and the floor that they set."""

import ctypes
import os
import statistics
import subprocess
import tempfile
import time
import timeit
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch

_IN_L2 = 256 * 1024  # Larger than any L1 cache, and within any L2.


class Limits(NamedTuple):
    """What one core does in a second."""

    multiply_adds: float
    l2_bytes: float


@cache
def limits():
    with tempfile.TemporaryDirectory() as folder:
        library, source = Path(folder) / "limits.so", Path(__file__).with_suffix(".cpp")
        flags = ["-std=c++17", "-O3", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
        subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", library], check=True)
        loops = ctypes.CDLL(str(library))
    loops.multiply_adds.restype = loops.read_bytes.restype = ctypes.c_double
    data, long = torch.ones(_IN_L2 // 4), ctypes.c_long
    address = ctypes.c_void_p(data.data_ptr())

    def best_rate(loop, *arguments):
        def rate():
            start = time.perf_counter()
            work = loop(*arguments, ctypes.byref(ctypes.c_float(0.5)))
            return work / (time.perf_counter() - start)

        return max(rate() for _ in range(50))

    return Limits(
        best_rate(loops.multiply_adds, long(10**6)),
        best_rate(loops.read_bytes, address, long(_IN_L2), long(1000)),
    )


@torch.no_grad()
def floor_seconds(model, b):
    """The time for b W at peak arithmetic, and for the rows of G that are read at L2's peak."""
    measurements, atoms = model.D.shape
    rows = int((model.estimates(b)[:-1] != 0).sum())
    products = len(b) * measurements * atoms * len(model.dictionary.stages)
    seconds = products / limits().multiply_adds + rows * atoms * 4 / limits().l2_bytes
    return seconds / min(len(b), torch.get_num_threads())


@torch.no_grad()
def dense_floor_seconds(model, b):
    """The time of b W and of each later layer's x G, as the library's dense products."""
    W, x = model.W, model(b)
    gram, out = model.D.T @ W, torch.empty_like(x)

    def products():
        torch.mm(b, W, out=out)
        for _ in range(model.layers - 1):
            torch.mm(x, gram, out=out)

    return statistics.median(timeit.repeat(products, number=1, repeat=5))
