"""The plot of time and memory against genes."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure
from measure import Run

_COLORS = ("#d9822b", "#1f6f8b", "#7fb3c4")


def draw(lines: Mapping[str, Mapping[int, Run]], path: Path) -> None:
    figure = Figure((8, 3.2), layout="constrained")
    sizes = sorted({genes for runs in lines.values() for genes in runs})
    for ax, label in zip(figure.subplots(1, 2), ("seconds", "peak memory (GB)"), strict=True):
        for (name, runs), color in zip(lines.items(), _COLORS, strict=True):
            values = [run.seconds if label == "seconds" else run.peak_bytes / 1e9 for run in runs.values()]
            ax.loglog(list(runs), values, "o-", color=color, label=name)
        ax.set_xticks(sizes, [f"{genes:,}" for genes in sizes])
        ax.set_xticks([], minor=True)
        ax.yaxis.set_major_formatter("{x:g}")
        ax.set(xlabel="genes a species", ylabel=label)
        ax.spines[["top", "right"]].set_visible(False)
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110, metadata={"Software": None})
