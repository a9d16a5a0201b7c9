"""The paper's other models on the standard problem, beside their own reference engine."""

import pytest
import torch

import alista_fast as af
from bench.measure import compare
from bench.problems import gaussian_dictionary, nmse_db, sparse_codes

D = gaussian_dictionary()


@pytest.mark.parametrize("kind", ["ours", "eager reference"])
@pytest.mark.parametrize("job", ["decoding", "forward and backward"])
@pytest.mark.parametrize("name", ["TiLISTA", "LISTACPSS", "LISTA", "RobustALISTA"])
def test_family(benchmark, device, name, job, kind):
    model = getattr(af, name)(D.to(device), engine="auto" if kind == "ours" else "reference")
    x = sparse_codes(256).to(device)
    b = x @ model.D.T
    inputs = (b, model.D) if name == "RobustALISTA" else (b,)

    def work():
        with torch.set_grad_enabled(job != "decoding"):
            codes = model(*inputs)
        if codes.requires_grad:
            torch.autograd.grad(codes, list(model.parameters()), x, materialize_grads=True)
        return codes

    compare(benchmark, f"{name} {job}, batch 256", kind, device, work)
    assert nmse_db(work(), x) < -3
