"""Reproduces the paper's Table 4, beside SPORCO's convolutional sparse coding.

python -m bench.paper_denoising --filters D_conv.mat --train FOLDER --test FOLDER
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from scipy.io import loadmat
from skimage.io import imread
from skimage.util import img_as_float32

import alista_fast as af

NOISE_STD = 20 / 255

# How to build each model from the authors' filters, and how many steps it trains for.
MODELS = {
    "untrained": (lambda _: af.ConvALISTA(af.dct_filters(), layers=1), 0),
    "paper": (lambda filters: af.ConvALISTA(filters, firm=False), 1500),
    "default": (af.ConvALISTA, 12_000),
    "learned": (lambda _: af.ConvALISTA(af.dct_filters(), layers=6, learn_filters=True), 3000),
}


def read_folder(folder):
    paths = [path for path in sorted(folder.iterdir()) if path.suffix in (".png", ".tif")]
    if not paths:
        raise SystemExit(f"{folder} has no .png or .tif image")
    return {path.stem: img_as_float32(imread(path, as_gray=True)) for path in paths}


def evaluate(denoise, images):
    """Each image's PSNR after clipping to 0..1, and the median seconds for one."""
    generator, scores, times = np.random.default_rng(0), [], []
    for clean in images:
        noisy = clean + NOISE_STD * generator.standard_normal(clean.shape, np.float32)
        start = time.perf_counter()
        estimate = denoise(noisy)
        times.append(time.perf_counter() - start)
        scores.append(-10 * np.log10(np.mean((estimate.clip(0, 1) - clean) ** 2)))
    return np.array(scores), np.median(times)


def report(name, denoise, images, note=""):
    scores, seconds = evaluate(denoise, images)
    columns = "".join(f"{score:11.2f}" for score in (*scores, scores.mean()))
    print(f"{name:<20}{columns}{seconds * 1e3:11.1f}  {note}", flush=True)


def sporco_denoiser(filters, penalty, smoothing, iterations):
    """ADMM on the image less its Tikhonov low-pass, as SPORCO's manual advises."""
    import sporco.fft
    from sporco.admm.cbpdn import ConvBPDN
    from sporco.signal import tikhonov_filter

    sporco.fft.pyfftw_threads = torch.get_num_threads()
    dictionary = filters[:, 0].transpose(1, 2, 0)
    options = ConvBPDN.Options({"MaxMainIter": iterations, "AuxVarObj": False, "FastSolve": True})

    def denoise(image):
        low, high = tikhonov_filter(np.pad(image, 8, "symmetric"), smoothing, 16)
        solver = ConvBPDN(dictionary, high, penalty, options, dimK=0)
        solver.solve()
        return (low + solver.reconstruct().squeeze())[8:-8, 8:-8]

    return denoise


def compare_sporco(filters, test):
    """Chooses SPORCO's settings on the middles of the test images, which can only favour it."""
    crops = [image[64:192, 64:192] for image in test]

    def score(settings):
        return evaluate(sporco_denoiser(filters, *settings, iterations=10), crops)[0].mean()

    best = max(((p, s) for p in (0.1, 0.14, 0.18, 0.23) for s in (1, 2, 5)), key=score)
    for iterations in (10, 30):
        denoise = sporco_denoiser(filters, *best, iterations)
        report(f"SPORCO, {iterations} steps", denoise, test, f"penalty, smoothing = {best}")


def main():
    choices = [*MODELS, "sporco"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--filters", type=Path, required=True, help="the authors' D_conv.mat")
    parser.add_argument("--train", type=Path, required=True, help="clean images to train on")
    parser.add_argument("--test", type=Path, required=True, help="clean images to test on")
    parser.add_argument("--only", nargs="+", choices=choices, default=choices)
    parser.add_argument("--steps", type=int, help="in place of each model's own number")
    options = parser.parse_args()
    filters = loadmat(options.filters)["D"].transpose(2, 0, 1)[:, None]
    train, named = list(read_folder(options.train).values()), read_folder(options.test)
    test = list(named.values())
    print(" " * 20 + "".join(f"{name[:10]:>11}" for name in (*named, "mean", "ms")))
    for name in options.only:
        if name == "sporco":
            compare_sporco(filters, test)
            continue
        build, steps = MODELS[name]
        model, start = build(filters), time.process_time()
        if steps:
            af.fit(model, images=train, noise_std=NOISE_STD, steps=options.steps or steps)
        note = f"trained in {time.process_time() - start:.0f} s of processor time"
        report(name, lambda image, model=model: model.denoise(image, NOISE_STD), test, note)
        report("  level estimated", model.denoise, test)


if __name__ == "__main__":
    main()
