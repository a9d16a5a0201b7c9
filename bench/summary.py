"""Turns finished benchmark cases into a table of ratios, and a plot of it."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np


class Row(NamedTuple):
    group: str
    seconds: float
    ratio: float | None  # the best peer's time over ours
    peak_bytes: int | None
    remarks: list[str]


def seconds(case):
    return case.stats.stats.median / case.extra_info.get("share_of_work", 1)


def rows(cases):
    groups = defaultdict(lambda: defaultdict(list))
    for case in cases:
        groups[case.group][case.extra_info.get("role")].append(case)
    return [
        _row(group if len(roles["ours"]) == 1 else f"{group}, {_label(case)}", case, roles)
        for group, roles in groups.items()
        for case in roles["ours"]
    ]


def _label(case):
    return case.extra_info.get("label", case.name)


def _row(name, case, roles):
    time, info, remarks = seconds(case), case.extra_info, []
    others = roles["baseline"] + roles["engine"]
    ratios = {other.name: seconds(other) / time for other in others} | info.get("ratios", {})
    best = min(roles["baseline"], key=lambda peer: ratios[peer.name], default=None)
    if best:
        remarks.append(f"{_label(best)} {seconds(best) * 1e3:.3g} ms")
        sizes = [other.extra_info.get("peak_bytes") for other in roles["baseline"]]
        if info.get("peak_bytes") and all(sizes):
            remarks.append(f"{info['peak_bytes'] / min(sizes):.2f} of the memory")
    if floor := info.get("floor_seconds"):
        remarks.append(f"floor {floor * 1e3:.3g} ms ({time / floor:.2f}x)")
    if roles["engine"]:
        better = min(roles["engine"], key=lambda engine: ratios[engine.name])
        remarks.append(f"{1 / ratios[better.name]:.2f}x the better engine ({_label(better)})")
    if info.get("tail"):
        remarks.append(f"99th percentile {np.percentile(case.stats.stats.data, 99) / time:.2f}x")
    return Row(name, time, best and ratios[best.name], info.get("peak_bytes"), remarks)


def table(found):
    width = max(len(row.group) for row in found)
    yield f"{'':<{width}} {'ms':>10} {'MB':>7} {'ratio':>7}"
    for row in found:
        memory = "" if row.peak_bytes is None else f"{row.peak_bytes / 1e6:.1f}"
        ratio = f"{row.ratio:.1f}x" if row.ratio else ""
        numbers = f"{row.seconds * 1e3:10.3f} {memory:>7} {ratio:>7}"
        yield f"{row.group:<{width}} {numbers}  {'; '.join(row.remarks)}"


def plot(found, title, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 1.2 + 0.17 * len(found)), layout="constrained")
    axes = figure.subplots(1, 3, sharey=True, width_ratios=(2, 1, 1))
    columns = {
        "times as fast as the best peer": [row.ratio or np.nan for row in found],
        "milliseconds": [row.seconds * 1e3 for row in found],
        "peak megabytes": [(row.peak_bytes or np.nan) / 1e6 for row in found],
    }
    for axis, (label, values) in zip(axes, columns.items(), strict=True):
        axis.plot(values, range(len(found)), "o", markersize=4)
        axis.set(xscale="log", xlabel=label, ylim=(len(found), -1))
        axis.grid(alpha=0.3)
    axes[0].axvline(1, color="black", linewidth=1)
    axes[0].set_yticks(range(len(found)), [row.group for row in found], fontsize=7)
    figure.suptitle(title, fontsize=10)
    figure.savefig(path, dpi=100)
