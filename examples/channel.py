"""Estimates a radio channel on every subcarrier from a few noisy pilots.

The channel is a handful of echoes, so its complex impulse response is sparse.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure

import alista_fast as af

SUBCARRIERS, PILOTS, TAPS, ECHOES = 256, 48, 96, 6
SNR_DB = 20

random = np.random.default_rng(0)


def complex_normal(*shape: int) -> np.ndarray:
    return (random.standard_normal(shape) + 1j * random.standard_normal(shape)) / np.sqrt(2)


def impulse_responses(count: int) -> np.ndarray:
    """Echoes at random delays, which are weaker the later they come."""
    present = random.permuted(np.tile(np.arange(TAPS) < ECHOES, (count, 1)), axis=1)
    return present * complex_normal(count, TAPS) * np.exp(-np.arange(TAPS) / TAPS)


def received(h: np.ndarray, D: np.ndarray) -> np.ndarray:
    """The channels at the pilots, with noise."""
    clean = h @ D.T
    noise = np.linalg.norm(clean, axis=1, keepdims=True) / np.sqrt(PILOTS) * 10 ** (-SNR_DB / 20)
    return clean + noise * complex_normal(*clean.shape)


def nmse_db(estimates: np.ndarray, truth: np.ndarray) -> float:
    return 20 * np.log10(np.linalg.norm(estimates - truth) / np.linalg.norm(truth))


def draw(
    truth: np.ndarray, estimate: np.ndarray, pilots: np.ndarray, b: np.ndarray, path: str
) -> None:
    figure = Figure(figsize=(9, 3), layout="constrained")
    delays, spectrum = figure.subplots(1, 2, width_ratios=(2, 3))
    delays.vlines(range(TAPS), 0, abs(truth), color="0.6", linewidth=3, label="true")
    delays.plot(abs(estimate), ".", label="estimated")
    delays.set(xlabel="delay in taps", ylabel="magnitude")
    spectrum.plot(abs(np.fft.fft(truth, SUBCARRIERS)), color="0.6", linewidth=3, label="true")
    spectrum.plot(abs(np.fft.fft(estimate, SUBCARRIERS)), linewidth=1, label="estimated")
    spectrum.plot(pilots, abs(b), ".", label="noisy pilots")
    spectrum.set(xlabel="subcarrier")
    figure.legend(*spectrum.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, help="in place of fit's default")
    parser.add_argument("--picture", default="channel.png")
    arguments = parser.parse_args()

    pilots = np.sort(random.choice(SUBCARRIERS, PILOTS, replace=False))
    D = np.exp(-2j * np.pi * np.outer(pilots, range(TAPS)) / SUBCARRIERS).astype(np.complex64)
    examples = impulse_responses(4000)
    decoder = af.fit(D, codes=examples, snr_db=SNR_DB, steps=arguments.steps)
    wiener = np.linalg.lstsq(received(examples, D), examples, rcond=None)[0]

    h = impulse_responses(500)
    b = received(h, D)
    estimates = decoder(b)
    print(f"decoder: {nmse_db(estimates, h):.1f} dB")
    print(f"best linear estimator: {nmse_db(b @ wiener, h):.1f} dB")
    draw(h[0], estimates[0], pilots, b[0], arguments.picture)


if __name__ == "__main__":
    main()
