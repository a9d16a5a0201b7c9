"""Recovers photographs from half as many Gaussian measurements as pixels, against SPAMS's lasso.

python -m bench.photographs [--train FOLDER --test FOLDER]
"""

import argparse
import timeit
from pathlib import Path
from statistics import fmean

import numpy as np
import spams
import torch
from skimage import io, util

import alista_fast as af
from alista_fast import photographs
from bench.measure import describe_machine

PENALTIES = (0.0003, 0.001, 0.003, 0.01, 0.03, 0.1)


def read_folder(folder):
    images = (
        util.img_as_float32(io.imread(path, as_gray=True)) for path in sorted(folder.iterdir())
    )
    return [torch.from_numpy(image)[None] for image in images]


def spams_lasso(D, penalty):
    """SPAMS's LARS on unit atoms, with as many threads as torch has."""
    norms = D.norm(dim=0)
    atoms = np.asfortranarray(D / norms)
    options = {"lambda1": penalty, "mode": 2, "numThreads": torch.get_num_threads()}
    return lambda b: (
        torch.from_numpy(spams.lasso(b.numpy().T, atoms, **options).toarray().T) / norms
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--train", type=Path, help="grey images; scikit-image's by default")
    parser.add_argument("--test", type=Path, help="grey images; scikit-image's by default")
    options = parser.parse_args()
    basis, sensing = photographs.dct_basis(), photographs.sensing_matrix()
    if options.train:
        codes = torch.cat([*map(photographs.to_blocks, read_folder(options.train))]) @ basis
    else:
        codes = photographs.training_codes()
    if options.test:
        images = read_folder(options.test)
    else:
        images = [photographs.bundled_photograph(photographs.TEST_PHOTOGRAPH).mean(0, keepdim=True)]
    signals = [photographs.to_blocks(image) @ sensing.T for image in images]

    def mean_psnr(decode):
        return fmean(
            photographs.psnr(photographs.from_blocks(decode(b) @ basis.T, image.shape), image)
            for b, image in zip(signals, images, strict=True)
        )

    def microseconds(decode):
        b = torch.cat(signals)
        return min(timeit.repeat(lambda: decode(b), number=1, repeat=3)) / len(b) * 1e6

    D = sensing @ basis
    decoder = af.fit(D, codes=codes).requires_grad_(False)
    lasso_psnr, penalty = max((mean_psnr(spams_lasso(D, p)), p) for p in PENALTIES)
    ours, theirs = microseconds(decoder), microseconds(spams_lasso(D, penalty))
    print(describe_machine(D.device))
    print(
        f"spams.lasso at its best penalty, {penalty}: {lasso_psnr:.2f} dB, {theirs:.0f} µs a block"
    )
    print(
        f"af.fit: {mean_psnr(decoder):.2f} dB, {ours:.0f} µs a block, {theirs / ours:.1f}x faster"
    )


if __name__ == "__main__":
    main()
