"""The standard problem through each door that users come in by, beside the same in plain torch."""

import copy
import math
import subprocess
import sys

import numpy as np
import pytest
import torch

import alista_fast as af
from bench.baselines import as_baseline
from bench.measure import compare
from bench.problems import fitted, nmse_db, sparse_codes


def functional(model, with_gram):
    D, W, scalars = model.D, model.W, (model.gamma, model.beta, model.c, model.s)
    gram = D.T @ W if with_gram else None
    return lambda b: af.functional.adaptive_alista(b, D, W, *scalars, gram=gram)[0]


def compiled(model):
    torch.compiler.reset()
    return torch.compile(copy.deepcopy(model), fullgraph=True)


TENSOR_DOORS = {
    "functional op with gram": lambda model: functional(model, True),
    "functional op": lambda model: functional(model, False),
    "compiled model": compiled,
    "solve": lambda model: lambda b: model.solve(b)[0],
}


def scikit_learn(model):
    from alista_fast.sklearn import SparseDecoder

    atoms = model.D.numpy(force=True).T
    return SparseDecoder(atoms, snr_db=math.inf).fit(atoms[:1]).transform


ARRAY_DOORS = {"NumPy": lambda model: model, "scikit-learn": scikit_learn}


@pytest.mark.parametrize("kind", [*TENSOR_DOORS, *ARRAY_DOORS, "eager", "compiled"])
@pytest.mark.parametrize("batch", [1, 1000])
@torch.no_grad()
def test_doors(benchmark, device, batch, kind):
    model = fitted("adaptive", device)
    x = sparse_codes(batch).to(device)
    b = x @ model.D.T
    if kind in ARRAY_DOORS:
        decoder, b = ARRAY_DOORS[kind](model), b.numpy(force=True)
    else:
        decoder = TENSOR_DOORS[kind](model) if kind in TENSOR_DOORS else as_baseline(model, kind)
    role = kind if kind in ("eager", "compiled") else "ours"
    compare(benchmark, f"adaptive, batch {batch}", role, device, lambda: decoder(b))
    benchmark.extra_info["label"] = kind
    assert nmse_db(torch.as_tensor(decoder(b)).to(device), x) < -60


@pytest.mark.parametrize("kind", ["ours", "eager", "compiled"])
def test_gradients_for_the_matrices(benchmark, device, kind):
    model = fitted("adaptive", device)
    x = sparse_codes(64).to(device)
    D, W = model.D.requires_grad_(), model.W.requires_grad_()
    b, scalars = x @ D.detach().T, [t.detach() for t in (model.gamma, model.beta, model.c, model.s)]
    plain = as_baseline(model, "eager").requires_grad_(False)

    def decode(D, W):
        if kind == "ours":
            return af.functional.adaptive_alista(b, D, W, *scalars)[0]
        return plain(b, [(W, D.T @ W)])

    run = torch.compile(decode, fullgraph=True) if kind == "compiled" else decode

    def step():
        return torch.autograd.grad(run(D, W), (D, W), x)

    compare(benchmark, "adaptive backward for D and W, batch 64", kind, device, step)
    assert all(gradient.isfinite().all() for gradient in step())


def test_command_line(benchmark, device, tmp_path):
    """The whole process, most of which is torch's import."""
    model, x = fitted("adaptive", device), sparse_codes(100_000)
    files = [tmp_path / name for name in ("decoder.safetensors", "signals.npy", "codes.npy")]
    model.save(files[0])
    np.save(files[1], x @ model.D.cpu().T)
    command = [sys.executable, "-m", "alista_fast", "decode", *files[:2], "-o", files[2]]
    benchmark.group, benchmark.extra_info["role"] = "alista-fast decode, batch 100000", "ours"
    benchmark.pedantic(lambda: subprocess.run([*command, "--device", str(device)], check=True))
    assert nmse_db(torch.from_numpy(np.load(files[2])), x) < -60
