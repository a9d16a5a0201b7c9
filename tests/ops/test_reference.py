"""The reference against the formulas, written out for one signal at a time in NumPy."""

import numpy as np
import pytest
import torch

import alista_fast as af
from tests.ops.cases import CASES


def by_the_formulas(case, b, x, previous, given):
    for k in range(case.K):
        u = (b - given["D"] @ x) @ given["W"].conj()
        z = x + given["gamma"][k] * u
        if case.op == "adaptive_alista":
            z = z + given["beta"][k] * (x - previous)
        if case.nonnegative:
            z = np.maximum(z, 0)
        norms = np.linalg.norm(z.reshape(-1, case.group_size), axis=1)
        size = np.repeat(norms, case.group_size)
        if case.op == "alista":
            cutoff = [*sorted(norms, reverse=True), 0][case.support[k] if case.support else 0]
            theta = given["theta"][k]
            kept = np.where((size > theta) & (size > cutoff), size, np.maximum(size - theta, 0))
        else:
            theta = given["c"][k] * np.sqrt(np.mean(np.abs(u) ** 2))
            kept = np.minimum(size, given["s"][k] * np.maximum(size - theta, 0))
        x, previous = z * kept / np.where(size > 0, size, 1), x
    return x


@pytest.mark.parametrize("case", [c for c in CASES if len(c.batch) == 1 and c.batch[0]], ids=str)
def test_reference_follows_the_formulas(case):
    tensors = case.tensors()
    given = {name: t.numpy() for name, t in tensors.items()}
    found = case.run(tensors, "reference")[0].numpy()
    zeros = np.zeros_like(found)
    starts = given.get("x0", given.get("x", zeros)), given.get("previous", zeros)
    for i, (code, b, x, previous) in enumerate(zip(found, given["b"], *starts, strict=True)):
        own = given | {name: given[name][i] for name, _ in case.stacked}
        np.testing.assert_allclose(code, by_the_formulas(case, b, x, previous, own), atol=1e-12)


@pytest.mark.parametrize("engine", ["reference", "fused", "stepwise"])
@pytest.mark.parametrize(
    ("count", "wanted"),
    [
        (0, [3, -2, 2, 1, 0]),
        (1, [4, -2, 2, 1, 0]),
        (2, [4, -2, 2, 1, 0]),  # The second and third are tied, so neither is strictly greater.
        (3, [4, -3, 3, 1, 0]),
        (5, [4, -3, 3, 2, 0]),  # The last does not exceed theta.
    ],
)
def test_selection_by_hand(backend, engine, count, wanted):
    b, eye, one = (
        t.to(backend.device)
        for t in (torch.tensor([4.0, -3, 3, 2, 1]), torch.eye(5), torch.ones(1))
    )
    assert af.functional.alista(b, eye, eye, one, one, [count], engine=engine).tolist() == wanted
