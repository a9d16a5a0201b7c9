"""Fits the default decoder for each noise level, and once for unknown noise.

python -m bench.noise [--data FOLDER]
"""

import argparse
import math
import time

import torch

import alista_fast as af
from bench.problems import add_data_option, measure, nmse_db, standard_problem

LEVELS = (math.inf, 40, 30, 20)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_data_option(parser)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    D, x = standard_problem(options.data)
    print("| fitted for | no noise | 40 dB | 30 dB | 20 dB | non-zeros a layer | seconds to fit |")
    print("|---|---|---|---|---|---|---|")
    for snr_db in (*LEVELS, None):
        start = time.perf_counter()
        decoder = af.fit(D, sparsity=0.1, snr_db=snr_db, seed=options.seed)
        seconds = time.perf_counter() - start
        with torch.no_grad():
            errors = [f"{nmse_db(decoder(measure(x, D, level)), x):.1f}" for level in LEVELS]
        nonzeros = decoder.dictionary.density * D.shape[1]
        print(f"| {snr_db=} | {' | '.join(errors)} | {nonzeros:.0f} | {seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main()
