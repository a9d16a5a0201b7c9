"""Compares `fit` with the lasso at its best penalty, where learned decoders are known to fail.

python -m bench.hard_dictionaries [--seeds 3] [PROBLEM ...]
"""

import argparse
import math
import warnings
from statistics import fmean

import torch

import alista_fast as af
from bench.hard_problems import PROBLEMS
from bench.problems import measure, nmse_db

SIGNALS = 1000
PENALTIES = [0.3 / 1.5**k for k in range(24)]


def best_lasso(b, D, x):
    """The lasso's NMSE at the best penalty, which is chosen on the test codes themselves.

    It tries shares of each signal's largest correlation and of the mean one, from the top down.
    """
    norms = D.norm(dim=0)
    peaks = (b @ (D / norms).conj()).abs().amax(-1, keepdim=True)
    best = math.inf
    for scale in (peaks, peaks.mean()):
        errors = []
        for share in PENALTIES:
            errors.append(nmse_db(af.lasso(b, D / norms, share * scale) / norms, x))
            if errors[-1] > min(errors) + 0.1:
                break
        best = min(best, *errors)
    return best


def compare(problem, seed):
    """The NMSE of the lasso, the layers and `solve`, and whether `fit` chose the lasso."""
    D = problem.dictionary(seed)
    given = {"sparsity": problem.sparsity}
    if problem.amplitudes:
        given = {"codes": problem.codes(D, 10_000, 100 + seed)}
    with warnings.catch_warnings(action="ignore", category=af.FitWarning):
        decoder = af.fit(D, snr_db=problem.snr_db, seed=seed, **given)
    x = problem.codes(D, SIGNALS, 200 + 2 * seed)
    b = measure(x, D, problem.snr_db, 300 + seed)
    # With little noise the lasso's best penalty is near zero, where each solve takes minutes.
    lasso = best_lasso(b, D, x) if problem.snr_db < 40 else math.nan
    chose_lasso = decoder.fitted.lasso_penalty is not None
    return lasso, nmse_db(decoder(b), x), nmse_db(decoder.solve(b)[0], x), chose_lasso


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("problems", nargs="*", help=f"of {', '.join(PROBLEMS)}; all by default")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.problems) - set(PROBLEMS):
        parser.error(f"no such problem: {', '.join(unknown)}")
    print("| NMSE in dB | lasso | layers | solve | solve - lasso, worst | fits that chose lasso |")
    print("|---|---|---|---|---|---|")
    for name in options.problems or PROBLEMS:
        with torch.no_grad():
            runs = [compare(PROBLEMS[name], seed) for seed in range(options.seeds)]
        *errors, chose_lasso = zip(*runs, strict=True)
        worst = max(solve - lasso for lasso, _, solve, _ in runs)
        cells = [f"{value:.1f}".replace("nan", "") for value in (*map(fmean, errors), worst)]
        print(f"| {name} | {' | '.join(cells)} | {sum(chose_lasso)} |", flush=True)


if __name__ == "__main__":
    main()
