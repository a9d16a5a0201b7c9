"""Decodes several measurement vectors whose codes share a support, as snapshots of an array do.

With L snapshots, B = D X, and most rows of X are zero. Row by row, X is one code with groups of L
for the dictionary D ⊗ I, and B is its signal.
"""

import argparse

import torch

import alista_fast as af

SENSORS, ATOMS, SNAPSHOTS = 40, 100, 4
SPARSITY, SNR_DB = 0.15, 30


def error_db(estimate: torch.Tensor, truth: torch.Tensor) -> float:
    return float(20 * ((estimate - truth).norm() / truth.norm()).log10())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, help="in place of fit's default")
    options = {"sparsity": SPARSITY, "snr_db": SNR_DB, "steps": parser.parse_args().steps}

    torch.manual_seed(0)
    D = torch.randn(SENSORS, ATOMS)
    X = torch.randn(500, ATOMS, SNAPSHOTS) * (torch.rand(500, ATOMS, 1) < SPARSITY)
    B = D @ X
    B += B.std((1, 2), keepdim=True) * 10 ** (-SNR_DB / 20) * torch.randn_like(B)

    model = af.AdaptiveALISTA(torch.kron(D, torch.eye(SNAPSHOTS)), group_size=SNAPSHOTS)
    together = af.fit(model, **options)
    alone = af.fit(D, **options)  # This one warns: a single snapshot has too few measurements.
    with torch.no_grad():
        print(f"together: {error_db(together(B.flatten(1)).view_as(X), X):.1f} dB")
        print(f"each snapshot alone: {error_db(alone(B.mT).mT, X):.1f} dB")


if __name__ == "__main__":
    main()
