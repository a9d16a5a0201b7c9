"""Decodes one signal at a time, as a receiver would, and reports how long each took."""

import argparse
import gc
import math
import time

import numpy as np
import torch
from matplotlib.figure import Figure

import alista_fast as af

MEASUREMENTS, ATOMS, SPARSITY = 250, 500, 0.1


def timed_loop(
    decoder: af.AdaptiveALISTA, signals: torch.Tensor
) -> tuple[torch.Tensor, np.ndarray]:
    """The codes, and the microseconds that each call took."""
    codes, microseconds = torch.zeros(len(signals), ATOMS), np.zeros(len(signals))
    gc.freeze()  # Or a collection would walk through all of torch's objects.
    with torch.inference_mode():
        for index, b in enumerate(signals):
            start = time.perf_counter()
            x = decoder(b)
            microseconds[index] = 1e6 * (time.perf_counter() - start)
            codes[index] = x
    gc.unfreeze()
    return codes, microseconds


def draw(microseconds: np.ndarray, path: str) -> None:
    figure = Figure(figsize=(6, 3), layout="constrained")
    axes = figure.subplots()
    axes.ecdf(microseconds, complementary=True)
    axes.set(xscale="log", yscale="log", xlabel="µs", ylabel="share of calls that took longer")
    axes.grid(which="both", alpha=0.3)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, help="in place of fit's default")
    parser.add_argument("--signals", type=int, default=10_000)
    parser.add_argument("--picture", default="latency.png")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    D = torch.randn(MEASUREMENTS, ATOMS)
    decoder = af.fit(D, sparsity=SPARSITY, snr_db=math.inf, steps=arguments.steps)
    truth = torch.randn(arguments.signals, ATOMS) * (
        torch.rand(arguments.signals, ATOMS) < SPARSITY
    )
    signals = truth @ D.T

    timed_loop(decoder, signals[:100])  # fills the caches
    codes, microseconds = timed_loop(decoder, signals)
    print(f"median: {np.median(microseconds):.1f} µs")
    print(f"99th percentile: {np.percentile(microseconds, 99):.1f} µs")
    print(f"error: {20 * ((codes - truth).norm() / truth.norm()).log10():.1f} dB")
    draw(microseconds, arguments.picture)


if __name__ == "__main__":
    main()
