"""Dictionaries and codes on which learned decoders are known to fail."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch

from bench.problems import gaussian_dictionary, sparse_codes


class Problem(NamedTuple):
    dictionary: Callable  # from a seed
    sparsity: float
    snr_db: float = 30.0
    amplitudes: Callable | None = None  # turns normal values into others

    def codes(self, D, count, seed):
        x = sparse_codes(count, D.shape[1], self.sparsity, seed)
        if D.is_complex():
            values = torch.randn(x.shape, dtype=D.dtype, generator=_generator(seed + 1))
            return values * (x != 0)
        return x if self.amplitudes is None else self.amplitudes(x)


def _generator(seed):
    return torch.Generator().manual_seed(seed)


def _unit(D):
    return D / D.norm(dim=0)


def _offsets(rows, atoms):
    """Each sample's distance from each atom's centre, in samples."""
    return torch.arange(rows)[:, None] - torch.arange(atoms) * rows / atoms


def blur(sigma, size=200):
    return _unit(torch.exp(-0.5 * (_offsets(size, size) / sigma) ** 2))


def ricker(width=3.0, size=200):
    squares = (_offsets(size, size) / width) ** 2
    return _unit((1 - squares) * torch.exp(-squares / 2))


def conditioned(seed, condition=100.0, rows=100, atoms=200):
    left, _, right = torch.linalg.svd(gaussian_dictionary(rows, atoms, seed), full_matrices=False)
    return _unit(left * torch.logspace(0, -math.log10(condition), rows) @ right)


def binary(seed, rows=100, atoms=200):
    return (torch.rand(rows, atoms, generator=_generator(seed)) < 0.5).float()


def fine_dct(rows=64, atoms=256):
    return _unit(
        torch.cos(math.pi * (torch.arange(rows)[:, None] + 0.5) * torch.arange(atoms) / atoms)
    )


def steering(sensors=32, angles=128):
    """A line of sensors half a wavelength apart, and directions evenly spaced in their sine."""
    sines = torch.arange(angles) * 2 / angles - 1
    return _unit(torch.exp(1j * math.pi * torch.arange(sensors)[:, None] * sines))


def partial_fourier(seed, rows=100, atoms=256):
    chosen = torch.randperm(atoms, generator=_generator(seed))[:rows]
    return _unit(torch.fft.fft(torch.eye(atoms))[chosen])


def spread_over_60_db(x):
    """Magnitudes whose logarithms are uniform."""
    return x.sign() * 1000 ** -torch.erf(x.abs() / math.sqrt(2))


def _gaussian(rows=100, atoms=200):
    return lambda seed: gaussian_dictionary(rows, atoms, seed)


PROBLEMS = {
    "tall": Problem(_gaussian(200, 100), 0.1),
    "blur": Problem(lambda _: blur(1.0), 0.05),
    "condition-100": Problem(conditioned, 0.1),
    "binary": Problem(binary, 0.1),
    "signs": Problem(_gaussian(), 0.1, amplitudes=torch.sign),
    "spread": Problem(_gaussian(), 0.1, amplitudes=spread_over_60_db),
    "condition-100-clean": Problem(lambda seed: conditioned(seed, 100, 250, 500), 0.1, math.inf),
    "wide": Problem(_gaussian(250, 2000), 0.02, 40.0),
    "fourier": Problem(partial_fourier, 0.08, math.inf),
    "wide-blur": Problem(lambda _: blur(2.0), 0.05),
    "ricker": Problem(lambda _: ricker(), 0.05),
    "fine-dct": Problem(lambda _: fine_dct(), 0.02),
    "steering": Problem(lambda _: steering(), 0.025, 20.0),
}
