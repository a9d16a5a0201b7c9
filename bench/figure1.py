"""Reproduces the paper's Figure 1: NMSE by layer, for every model at four noise levels.

python -m bench.figure1 [--data FOLDER]

Each finished fit is recorded, so the same command takes up an interrupted run where it stopped.
"""

import argparse
import csv
import hashlib
import json
import math
import time
from pathlib import Path

import torch

import alista_fast as af
from alista_fast.atomic import replacing
from bench.measure import describe_machine
from bench.problems import add_data_option, measure, nmse_db, standard_problem

LAYERS = 16
NOISE_DB = (math.inf, 40.0, 30.0, 20.0)
PENALTY = 0.2  # The best of 0.1, 0.2 and 0.4 for both solvers after 16 steps.
SOLVERS = {"ISTA": af.ista, "FISTA": af.fista}
MODELS = {
    "LISTA": af.LISTA,
    "LISTA-CP": af.LISTACP,
    "LISTA-CPSS": af.LISTACPSS,
    "TiLISTA": af.TiLISTA,
    "ALISTA": af.ALISTA,
}
NAMES = (*SOLVERS, *MODELS)


def evaluate(name, D, x, snr_db, steps):
    """One curve, with the parameters and the processor time that it took."""
    b = measure(x, D, snr_db)
    if name in SOLVERS:
        estimates = [SOLVERS[name](b, D, PENALTY, k + 1) for k in range(LAYERS)]
        parameters = seconds = 0
    else:
        start = time.process_time()
        model = af.fit(MODELS[name](D, LAYERS), sparsity=0.1, snr_db=snr_db, steps=steps)
        seconds = time.process_time() - start
        parameters = sum(p.numel() for p in model.parameters())
        with torch.no_grad():
            estimates = model.estimates(b)
    curve = [nmse_db(estimate, x) for estimate in estimates]
    return {"curve": curve, "parameters": parameters, "seconds": seconds}


def all_results(D, x, steps, folder):
    """The results by model and noise level. Those that `folder` holds are not computed again."""
    problem = hashlib.sha256(D.numpy().tobytes() + x.numpy().tobytes()).hexdigest()[:12]
    records = folder / f"{problem}-{steps or 'default'}-steps"
    records.mkdir(parents=True, exist_ok=True)
    results = {}
    for name in reversed(NAMES):
        for snr_db in NOISE_DB:
            path = records / f"{name}-{snr_db:g}.json"
            if not path.exists():
                result = evaluate(name, D, x, snr_db, steps)
                with replacing(path) as file:
                    file.write(json.dumps(result).encode())
                print(f"{name}, {noise_label(snr_db)}: {result['curve'][-1]:.1f} dB", flush=True)
            results[name, snr_db] = json.loads(path.read_text())
    return results


def published_curves(folder):
    """The values that the paper plots, if the authors' folder has them."""
    if folder is None or not (path := folder / "figure1.csv").exists():
        return {}
    with path.open(newline="") as file:
        _, *rows = csv.reader(file)
    return {(name, float(snr_db)): list(map(float, curve)) for snr_db, name, *curve in rows}


def noise_label(snr_db):
    return "no noise" if snr_db == math.inf else f"{snr_db:g} dB"


def table(results, published):
    """Rows of text: the parameters, the mean training time, and the last layer's NMSE."""
    rows = [["model", "parameters", "training", *map(noise_label, NOISE_DB)]]
    for name in NAMES:
        runs = [results[name, snr_db] for snr_db in NOISE_DB]
        seconds = sum(run["seconds"] for run in runs) / len(runs)
        rows.append([name, f"{runs[0]['parameters']:,}", f"{seconds:.0f} s"])
        for run, snr_db in zip(runs, NOISE_DB, strict=True):
            theirs = published.get((name, snr_db))
            rows[-1].append(f"{run['curve'][-1]:.1f}" + (f" ({theirs[-1]:.1f})" if theirs else ""))
    return rows


def plot(results, published, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 8.4), layout="constrained")
    panels = figure.subplot_mosaic([[0, 1], [2, 3], ["table", "table"]], height_ratios=(3, 3, 2))
    layers = range(1, LAYERS + 1)
    for i, snr_db in enumerate(NOISE_DB):
        for j, name in enumerate(NAMES):
            panels[i].plot(layers, results[name, snr_db]["curve"], f"C{j}", label=name)
            if theirs := published.get((name, snr_db)):
                panels[i].plot(layers, theirs, f"C{j}:", linewidth=1.2)
        panels[i].set(title=noise_label(snr_db), xlabel="layer", ylabel="NMSE in dB")
        panels[i].grid(alpha=0.3)
    panels[0].legend(fontsize="small")
    heading, *rows = table(results, published)
    panels["table"].table(rows, colLabels=heading, bbox=(0, 0, 1, 1), edges="horizontal")
    credit = " Dotted curves and values in brackets: Liu et al., ICLR 2019." if published else ""
    panels["table"].set_title(f"NMSE in dB at layer {LAYERS}.{credit}", fontsize="medium")
    panels["table"].axis("off")
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_data_option(parser)
    parser.add_argument("--out", type=Path, default=Path("build/figure1"), help="records and plot")
    parser.add_argument("--steps", type=int, help="of each fit, in place of its default")
    options = parser.parse_args()
    D, x = standard_problem(options.data)
    published = published_curves(options.data)
    results = all_results(D, x, options.steps, options.out)
    print(f"Training is in processor time, on {describe_machine(D.device)}.")
    for row in table(results, published):
        print("| " + " | ".join(row) + " |")
    plot(results, published, options.out / "figure1.png")
    print(f"The plot is {options.out / 'figure1.png'}")


if __name__ == "__main__":
    main()
