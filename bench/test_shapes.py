"""Decoding over shapes, batches, densities and dtypes. The engines are also timed one by one."""

import copy
import random
from functools import lru_cache
from typing import NamedTuple

import pytest
import torch

import alista_fast as af
from bench.baselines import as_baseline
from bench.limits import dense_floor_seconds
from bench.measure import compare
from bench.problems import gaussian_dictionary, nmse_db, sparse_codes

# Multiply-adds in one layer's dense product, which keeps each baseline within a second or two.
MOST_WORK = 2e9


class Cell(NamedTuple):
    rows: int
    atoms: int
    batch: int
    sparsity: float = 0.1
    dtype: torch.dtype = torch.float32
    family: type = af.AdaptiveALISTA

    def __str__(self):
        kind = str(self.dtype).removeprefix("torch.")
        name = "ALISTA" if self.family is af.ALISTA else "adaptive"
        return f"{name} {self.rows}x{self.atoms}, batch {self.batch}, {self.sparsity:.0%}, {kind}"


CELLS = [
    Cell(16, 32, 1),
    Cell(16, 32, 100_000),
    Cell(37, 101, 7, family=af.ALISTA),
    Cell(37, 101, 20_000, family=af.ALISTA),
    Cell(64, 256, 3000, 0.04),
    Cell(300, 200, 500),
    Cell(250, 500, 256, 0.01),
    Cell(250, 500, 256, 0.3),
    Cell(250, 500, 1, 1.0),
    Cell(250, 500, 1000, 1.0),
    Cell(250, 500, 256, dtype=torch.float64),
    Cell(100, 256, 1, 0.08, torch.complex64),
    Cell(100, 256, 1000, 0.08, torch.complex64),
    Cell(250, 2000, 256, 0.02),
    Cell(1000, 2000, 1),
    Cell(1000, 2000, 256),
    Cell(2048, 8192, 1, 0.02),
    Cell(2048, 8192, 29, 0.02),
]


def random_cells(seed):
    draw = random.Random(seed)
    for _ in range(4):
        atoms = round(2 ** draw.uniform(5, 11))
        rows = round(atoms * draw.uniform(0.3, 0.8))
        batch = min(round(10 ** draw.uniform(0, 5)), round(MOST_WORK / 4 / atoms**2))
        family = draw.choice([af.ALISTA, af.AdaptiveALISTA])
        yield Cell(rows, atoms, batch, round(draw.uniform(0.01, 0.1), 2), family=family)


def pytest_generate_tests(metafunc):
    cells = [*CELLS, *random_cells(metafunc.config.getoption("--shape-seed"))]
    kinds = ["ours", "fused", "stepwise", "eager", "compiled"]
    cases = [pytest.param(cell, kind, id=f"{cell}-{kind}") for cell in cells for kind in kinds]
    metafunc.parametrize(("cell", "kind"), cases)


@lru_cache(maxsize=1)
def problem(cell, device):
    """A model at its starting values, since fitting the largest would take minutes, and signals."""
    assert cell.batch * cell.atoms**2 <= MOST_WORK
    D = gaussian_dictionary(cell.rows, cell.atoms)
    if cell.dtype.is_complex:
        D = torch.complex(D, gaussian_dictionary(cell.rows, cell.atoms, seed=7)) / 2**0.5
    D = D.to(device, cell.dtype)
    b = sparse_codes(cell.batch, cell.atoms, cell.sparsity).to(D) @ D.T
    model = af.ALISTA(D, sparsity=cell.sparsity) if cell.family is af.ALISTA else cell.family(D)
    if cell.sparsity == 1:  # Thresholds as low as those that photographs get.
        model.log_c.sub_(4)
        model.log_gamma.sub_(1)
    # What `fit` would store.
    density = float((model.estimates(b[:16]) != 0).float().mean())
    model.dictionary.density = density
    return model, b


@torch.no_grad()
def test_decoding(benchmark, device, cell, kind):
    model, b = problem(cell, device)
    decoder = as_baseline(model, kind)
    if kind in ("fused", "stepwise"):
        decoder = copy.copy(model)
        decoder.engine = kind
    compare(benchmark, str(cell), kind, device, lambda: decoder(b))
    if device.type == "cpu" and kind == "ours" and cell.sparsity == 1 and cell.batch > 1:
        benchmark.extra_info["floor_seconds"] = dense_floor_seconds(model, b)
    assert nmse_db(decoder(b)[:64], model(b[:64])) < -20
