"""The paper's standard problem, drawn afresh or read from the authors' files."""

import math
from functools import cache
from pathlib import Path

import numpy as np
import torch

import alista_fast as af

FAMILIES = {"ALISTA": af.ALISTA, "adaptive": af.AdaptiveALISTA}


def gaussian_dictionary(rows=250, atoms=500, seed=0):
    D = torch.randn(rows, atoms, generator=torch.Generator().manual_seed(seed))
    return D / D.norm(dim=0)


def sparse_codes(count, atoms=500, sparsity=0.1, seed=1):
    generator = torch.Generator().manual_seed(seed)
    values = torch.randn(count, atoms, generator=generator)
    return values * (torch.rand(count, atoms, generator=generator) < sparsity)


def measure(x, D, snr_db=float("inf"), seed=2):
    """Signals with the paper's noise: each signal's standard deviation, less `snr_db`."""
    b = x @ D.T
    noise = torch.randn(b.shape, dtype=b.dtype, generator=torch.Generator().manual_seed(seed))
    return b + noise * b.std(-1, keepdim=True) * 10 ** (-snr_db / 20)


@cache
def fitted(family, device):
    """One of `FAMILIES`, fitted to the standard problem without noise. Do not change it."""
    model = FAMILIES[family](gaussian_dictionary().to(device))
    return af.fit(model, sparsity=0.1, snr_db=math.inf, progress=False)


def authors_problem(folder):
    """D and the 1,000 test codes of github.com/VITA-Group/ALISTA."""
    from scipy.io import loadmat

    variables = loadmat(Path(folder) / "D.mat")
    (D,) = (value for name, value in variables.items() if not name.startswith("__"))
    x = np.load(Path(folder) / "xtest_n500_p10.npy").T
    return (torch.tensor(array, dtype=torch.float32).contiguous() for array in (D, x))


def add_data_option(parser):
    parser.add_argument("--data", type=Path, help="has D.mat and xtest_n500_p10.npy")


def standard_problem(folder):
    """D and 1,000 test codes: the authors' if their folder is given, and otherwise generated."""
    return authors_problem(folder) if folder else (gaussian_dictionary(), sparse_codes(1000))


def nmse_db(estimates, x):
    return 20 * float(((estimates - x).detach().norm() / x.norm()).log10())
