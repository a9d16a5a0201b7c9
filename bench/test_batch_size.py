"""Time and memory for very large batches. Both should be the same for each signal."""

import pytest
import torch

import alista_fast as af
from bench.measure import peak_bytes
from bench.problems import gaussian_dictionary, sparse_codes

_DISTINCT = 10_000


@pytest.mark.parametrize("batch", [100_000, pytest.param(1_000_000, marks=pytest.mark.long)])
@pytest.mark.parametrize("work", ["decode", "train"])
def test_batch_size(benchmark, device, work, batch, capsys):
    D = gaussian_dictionary()
    b = (sparse_codes(_DISTINCT) @ D.T).repeat(batch // _DISTINCT, 1).to(device)
    model = af.AdaptiveALISTA(D).to(device)

    def run():
        with torch.set_grad_enabled(work == "train"):
            x = model(b)
        if x.requires_grad:
            torch.autograd.grad(x, list(model.parameters()), x.detach())
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return x

    memory = peak_bytes(run, device)
    benchmark.group = f"adaptive, {work}, batch {batch:,}"
    benchmark.extra_info |= {"role": "ours", "peak_bytes": memory}
    benchmark.pedantic(run, rounds=1)
    with capsys.disabled():
        microseconds = 1e6 * benchmark.stats.stats.median / batch
        print(f"\n{benchmark.group}: {microseconds:.1f} µs and {memory / batch:.0f} bytes a signal")
