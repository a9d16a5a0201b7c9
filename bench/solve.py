"""Prints how often `solve` recovers signals of the standard problem, and how often it says so.

Run as `python -m bench.solve`.
"""

import argparse
import math

import alista_fast as af
from bench.problems import gaussian_dictionary, measure, sparse_codes

RECOVERED = 1e-3  # the largest error, as a share of the code's norm

# The noise that `fit` is told of, and the signals' non-zeros and noise.
TRIALS = {
    math.inf: [(0.1, math.inf), (0.15, math.inf), (0.2, math.inf), (0.3, math.inf)],
    40: [(0.1, 40)],
    30: [(0.1, 30)],
    20: [(0.1, 20)],
    None: [(0.1, math.inf), (0.1, 40), (0.1, 30), (0.1, 20), (0.3, math.inf)],
}
COLUMNS = (
    "fitted for",
    "noise",
    "non-zeros",
    "converged",
    "recovered",
    "failures that converged",
    "mean layers",
)


def noise_name(snr_db):
    return {None: "unknown", math.inf: "none"}.get(snr_db, f"{snr_db} dB")


def results(model, sparsity, snr_db, count):
    x = sparse_codes(count, sparsity=sparsity)
    estimates, info = model.solve(measure(x, model.D, snr_db))
    recovered = (estimates - x).norm(dim=1) <= RECOVERED * x.norm(dim=1)
    shares = [info.converged]
    shares += [recovered, info.converged[~recovered]] if snr_db == math.inf else [[], []]
    return (
        *(f"{flags.double().mean():.1%}" if len(flags) else "" for flags in shares),
        f"{info.layers.double().mean():.1f}",
    )


def print_row(cells):
    print("|", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--signals", type=int, default=2000)
    count = parser.parse_args().signals
    print_row(COLUMNS)
    print_row("---" for _ in COLUMNS)
    for stated, trials in TRIALS.items():
        model = af.fit(gaussian_dictionary(), sparsity=0.1, snr_db=stated)
        for sparsity, snr_db in trials:
            setting = noise_name(stated), noise_name(snr_db), f"{sparsity:.0%}"
            print_row((*setting, *results(model, sparsity, snr_db, count)))


if __name__ == "__main__":
    main()
