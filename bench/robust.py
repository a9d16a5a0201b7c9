"""Reproduces the paper's test of Robust ALISTA: NMSE against the size of D's perturbation.

python -m bench.robust [--data FOLDER]
"""

import argparse
import math
import time

import torch

import alista_fast as af
from bench.problems import add_data_option, nmse_db, standard_problem

SIGMAS = (0.0001, 0.005, 0.01, 0.015, 0.02, 0.025, 0.03, 0.05)


def perturbed(D, sigma, seed):
    moved = D + sigma * torch.randn(D.shape, generator=torch.Generator().manual_seed(seed))
    return moved / moved.norm(dim=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_data_option(parser)
    parser.add_argument("--dictionaries", type=int, default=5, help="how many for each sigma")
    options = parser.parse_args()
    D, x = standard_problem(options.data)
    plain = af.fit(af.ALISTA(D), sparsity=0.1, snr_db=math.inf)
    start = time.process_time()
    robust = af.fit(af.RobustALISTA(D), sparsity=0.1, snr_db=math.inf)
    print(f"Robust ALISTA trained in {time.process_time() - start:.0f} s of processor time.")

    print("| σ | ALISTA with the nominal D | Robust ALISTA | its worst dictionary |")
    for sigma in SIGMAS:
        # The seeds differ from that of the generated D, whose own values they would repeat.
        observed = [perturbed(D, sigma, 100 + i) for i in range(options.dictionaries)]
        with torch.no_grad():
            unaware = torch.stack([plain(x @ A.T) for A in observed])
            aware = torch.stack([robust(x @ A.T, A) for A in observed])
        pooled = [nmse_db(found, x.expand_as(found)) for found in (unaware, aware)]
        worst = max(nmse_db(found, x) for found in aware)
        print(f"| {sigma:g} | {pooled[0]:.1f} | {pooled[1]:.1f} | {worst:.1f} |")


if __name__ == "__main__":
    main()
