"""The launch settings of the CUDA stack kernels that are worth trying, and their throughput.

ALISTA_FAST_CUDA_BLOCKS sets the blocks on each multiprocessor, which then loop over the signals,
and ALISTA_FAST_CUDA_WARPS the warps in a block. Zero leaves the default.
"""

from functools import cache

import pytest
import torch

from bench.measure import time_case
from bench.problems import fitted, sparse_codes

DEFAULT = (0, 0)
SETTINGS = [DEFAULT, (0, 2), (0, 8), (1, 4), (2, 4), (3, 4), (4, 4), (8, 4), (1, 8), (2, 8), (4, 8)]
codes = cache(sparse_codes)


@pytest.mark.gpu
@pytest.mark.parametrize(("blocks", "warps"), SETTINGS)
@pytest.mark.parametrize(("job", "batch"), [("decode", 1), ("decode", 100_000), ("train", 1000)])
def test_launch(benchmark, monkeypatch, device, job, batch, blocks, warps):
    model, x = fitted("adaptive", device), codes(batch).to(device)
    b = x @ model.D.T

    def work():
        with torch.set_grad_enabled(job == "train"):
            found = model(b)
        return torch.autograd.grad(found, model.beta, x)[0] if job == "train" else found

    wanted = work()
    monkeypatch.setenv("ALISTA_FAST_CUDA_BLOCKS", str(blocks))
    monkeypatch.setenv("ALISTA_FAST_CUDA_WARPS", str(warps))
    time_case(benchmark, f"{job}, batch {batch}", "ours", device, work)
    benchmark.extra_info["label"] = f"{blocks or 'default'} blocks of {warps or 'default'} warps"
    assert (work() - wanted).norm() <= 0.01 * wanted.norm()
