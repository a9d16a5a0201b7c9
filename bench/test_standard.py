"""The paper's standard problem, 16 layers in float32, through the modules."""

import math

import pytest
import torch

import alista_fast as af
from bench.baselines import as_baseline
from bench.limits import floor_seconds
from bench.measure import compare
from bench.problems import FAMILIES, fitted, nmse_db, sparse_codes

each_family = pytest.mark.parametrize("family", FAMILIES)
each_kind = pytest.mark.parametrize("kind", ["ours", "replayed", "eager", "compiled"])


@each_kind
@pytest.mark.parametrize("batch", [1, 32, 1000, pytest.param(100_000, marks=pytest.mark.gpu)])
@each_family
@torch.no_grad()
def test_decoding(benchmark, device, family, batch, kind):
    model = fitted(family, device)
    decoder = as_baseline(model, kind)
    x = sparse_codes(batch).to(device)
    b = x @ model.D.T
    compare(benchmark, f"{family} decoding, batch {batch}", kind, device, lambda: decoder(b))
    benchmark.extra_info["tail"] = batch == 1
    if device.type == "cpu" and kind == "ours":
        benchmark.extra_info["floor_seconds"] = floor_seconds(model, b)
    assert nmse_db(decoder(b), model(b)) < -30


@each_kind
@pytest.mark.parametrize("batch", [64, pytest.param(1000, marks=pytest.mark.gpu)])
@each_family
def test_forward_and_backward(benchmark, device, family, batch, kind):
    model = fitted(family, device)
    decoder = as_baseline(model, kind)
    x = sparse_codes(batch).to(device)
    b, scalars = x @ model.D.T, list(decoder.parameters())

    def step():
        return torch.autograd.grad(decoder(b), scalars, x, materialize_grads=True)

    compare(benchmark, f"{family} forward and backward, batch {batch}", kind, device, step)
    assert all(gradient.isfinite().all() for gradient in step())


@pytest.mark.parametrize("engine", ["auto", "reference"])
@each_family
def test_fit(benchmark, device, family, engine):
    D = fitted(family, device).D
    benchmark.group = f"{family} fit"
    benchmark.extra_info.update(role="ours" if engine == "auto" else "baseline", label=engine)
    model = benchmark.pedantic(
        lambda: af.fit(
            FAMILIES[family](D, engine=engine), sparsity=0.1, snr_db=math.inf, progress=False
        )
    )
    x = sparse_codes(1000).to(device)
    assert nmse_db(model(x @ D.T), x) < -50
