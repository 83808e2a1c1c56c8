"""Figures of a module search. Each takes its result, draws on Matplotlib axes and returns them."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from coexpr_dask.errors import InputError, examples
from coexpr_dask.modules.annotation import strongest_terms
from coexpr_dask.modules.labels import module_name
from coexpr_dask.modules.linkage import leaf_order
from coexpr_dask.modules.result import Modules
from coexpr_dask.modules.soft_threshold import R2_CUT
from coexpr_dask.report.drawing import MAIN, MUTED, SECOND, figure, labelled_axes, plain_text
from coexpr_dask.report.module_colors import module_rgb

_MOST_LABELS = 30


@figure("The result of `find_modules`.")
def plot_soft_threshold(modules: Modules, ax: Axes | None = None) -> Axes:
    """The signed scale-free fit of each power; for a consensus, its median over the resamples."""
    fits = _needs(modules.soft_threshold, "no power given")
    signed = (-np.sign(fits["slope"]) * fits["r2"]).groupby(fits["power"]).median()
    ax = labelled_axes(ax, "power", "signed R² of the scale-free fit")
    ax.plot(signed.index, signed.to_numpy(), "o-", markersize=3, color=MAIN)
    ax.axhline(R2_CUT, color="#444", linestyle="--", linewidth=0.8)
    ax.axvline(modules.power, color=SECOND)
    return ax


@figure("The result of `find_modules`.")
def plot_dendrogram(modules: Modules, ax: Axes | None = None) -> Axes:
    """The gene tree, with a bar of colours for each labeling."""
    tree, order = modules.tree, leaf_order(modules.tree)
    n, low = len(order), tree[0, 2]
    span = max(tree[-1, 2] - low, 1e-6)
    x = np.empty(2 * n - 1)
    x[order] = np.arange(n)
    children = tree[:, :2].astype(int)
    for number, (left, right) in enumerate(children.tolist()):
        x[n + number] = (x[left] + x[right]) / 2
    heights = tree[:, 2:3]
    feet = np.where(children < n, heights - 0.05 * span, tree[np.maximum(children - n, 0), 2])
    ys = np.column_stack([feet[:, 0], heights, heights, feet[:, 1]])
    ax = labelled_axes(ax, "", "1 − TOM")
    ax.add_collection(
        LineCollection(
            list(np.dstack([x[children[:, [0, 0, 1, 1]]], ys])), colors="#333", linewidths=0.2, rasterized=True
        )
    )
    genes = modules.genes.set_index("gene").loc[modules.stages.index]
    bars = {"cut": modules.stages["cut"]} | ({"WGCNA": genes["wgcna_module"]} if "wgcna_module" in genes else {})
    bars["modules"] = genes["module"]
    bars |= {"all samples": genes["individual_module"]} if "individual_module" in genes else {}
    top = low - 0.08 * span
    for name, labels in bars.items():
        palette = np.array([module_rgb(label) for label in range(labels.max() + 1)])
        ax.imshow(
            palette[labels.to_numpy()[order]][None], extent=(-0.5, n - 0.5, top - 0.09 * span, top), aspect="auto"
        )
        ax.text(-0.01 * n, top - 0.045 * span, name, ha="right", va="center", fontsize="small")
        top -= 0.1 * span
    ax.set(xlim=(-0.5, n - 0.5), ylim=(top, low + 1.02 * span), xticks=[])
    ax.set_yticks([tick for tick in ax.get_yticks() if low <= tick <= low + span])
    ax.spines["bottom"].set_visible(False)
    return ax


@figure("The result of `find_modules`.")
def plot_eigengenes(modules: Modules, ax: Axes | None = None) -> Axes:
    """Heat map of each module's eigengene across the samples, grouped by the labels that explain them best."""
    table, groups = modules.eigengenes.T.rename(index=lambda name: module_name(int(name[2:]))), modules.sample_groups
    if groups is None or groups.nunique() > _MOST_LABELS:
        return _heat_map(labelled_axes(ax, "samples", ""), table, "eigengene", "RdBu_r", signed=True)
    ordered = table[groups.sort_values(kind="stable").index]
    ax = _heat_map(labelled_axes(ax, plain_text(f"samples by {groups.name}"), ""), ordered, "eigengene", "RdBu_r", True)
    sizes = groups.value_counts().sort_index()
    ends = sizes.cumsum() - 0.5
    ax.set_xticks(
        ends - sizes / 2, [plain_text(name[:24]) for name in sizes.index], rotation=45, ha="right", size="x-small"
    )
    for end in ends.iloc[:-1]:
        ax.axvline(end, color="white", linewidth=1)
    return ax


@figure("The result of `find_modules`.")
def plot_hubs(modules: Modules, module: int = 1, ax: Axes | None = None) -> Axes:
    """One module's hubs, joined by the stronger half of their correlations. A thicker line is a stronger one."""
    if module not in modules.hub_correlations:
        raise InputError(f"There is no module {module}. There are: {examples(modules.hub_correlations, 12)}")
    table = modules.hub_correlations[module]
    places = np.exp(1j * (np.pi / 2 - np.linspace(0, 2 * np.pi, len(table), endpoint=False)))
    first, second = np.triu_indices(len(table), 1)
    strength = pd.Series(np.abs(table.to_numpy()[first, second])).rank(pct=True).fillna(0).to_numpy()
    ends = np.column_stack([places[first], places[second]])[strength >= 0.5]
    ax = labelled_axes(ax, "", "")
    widths = 5 * (strength[strength >= 0.5] - 0.4)
    ax.add_collection(LineCollection(list(np.stack([ends.real, ends.imag], axis=-1)), colors=MUTED, linewidths=widths))
    ax.scatter(places.real, places.imag, s=160, color=module_rgb(module), edgecolors="#333", zorder=2)
    for gene, place in zip(table.index, 1.16 * places, strict=True):
        side = "center" if abs(place.real) < 0.1 else "left" if place.real > 0 else "right"
        ax.text(place.real, place.imag, plain_text(modules.label(gene)[:20]), ha=side, va="center", size="small")
    ax.set(xlim=(-1.9, 1.9), ylim=(-1.3, 1.3), aspect="equal", title=f"Hubs of module {module_name(module)}")
    ax.set_axis_off()
    return ax


@figure("The result of `find_modules`.")
def plot_module_traits(modules: Modules, ax: Axes | None = None) -> Axes:
    """Heat map of -log10 padj, with each cell's r or F and, if it is significant, where the module is highest."""
    traits = _needs(modules.traits, "traits").query("module > 0")
    if traits.empty:
        raise InputError("No modules were found, so there is nothing to draw.")
    grids = {
        name: traits.pivot(index="module", columns="trait", values=name)
        for name in ("padj", "statistic", "test", "highest")
    }
    strength = -np.log10(grids["padj"].clip(lower=1e-10)).rename(index=module_name)
    ax = _heat_map(labelled_axes(ax, "", ""), strength, "−log10 padj (up to 10)", "Oranges")
    if len(strength) <= _MOST_LABELS // 2 and strength.shape[1] <= 7:
        for (row, column), value in np.ndenumerate(grids["statistic"].to_numpy()):
            text = f"r {value:.2f}" if grids["test"].iloc[row, column] == "cor" else f"F {value:.3g}"
            text += (
                plain_text(f"\n{grids['highest'].iloc[row, column][:14]}") if strength.iloc[row, column] > 1.3 else ""
            )
            dark = strength.iloc[row, column] > 0.6 * max(strength.max(axis=None), 2)
            ax.text(column, row, text, ha="center", va="center", size="xx-small", color="white" if dark else "black")
    return ax


@figure("The result of `find_modules`.")
def plot_precision_recall(modules: Modules, ax: Axes | None = None, *, bootstrap: bool = False) -> Axes:
    """How well the consensus, or each resample, recovers the modules of all samples."""
    matches = _needs(modules.bootstrap_matches if bootstrap else modules.matches, "resamples")
    ax = labelled_axes(ax, "", "modules × resamples" if bootstrap else "modules")
    names = ["precision", "recall"]
    ax.hist(
        [matches[name].dropna() for name in names], np.linspace(0, 1, 11).tolist(), color=[MAIN, SECOND], label=names
    )
    ax.legend(frameon=False, loc="upper left")
    return ax


@figure("The result of `find_modules`.")
def plot_enrichment(modules: Modules, ax: Axes | None = None, *, module: int | None = None, top: int = 20) -> Axes:
    """The strongest terms, of all modules or of one, in their module's colour."""
    table = strongest_terms(_needs(modules.enrichment, "gene_sets"), top)
    table = (table if module is None else table[table["module"] == module]).head(top)
    ax = labelled_axes(ax, "−log10 padj", "")
    strength = -np.log10(table["padj"].clip(lower=1e-300))
    ax.barh(
        range(len(table)),
        strength,
        color=[module_rgb(label) for label in table["module"]],
        edgecolor="#444",
        linewidth=0.4,
    )
    names = [
        f"{str(text or term)[:40]} ({label})"
        for text, term, label in table[["description", "term", "module"]].to_numpy()
    ]
    ax.set_yticks(range(len(table)), list(map(plain_text, names)), fontsize="x-small")
    ax.invert_yaxis()
    return ax


def _needs(table: pd.DataFrame | None, what: str) -> pd.DataFrame:
    if table is None:
        raise InputError(f"This figure needs a search with {what}.")
    return table


def _heat_map(ax: Axes, table: pd.DataFrame, label: str, colors: str, signed: bool = False) -> Axes:
    limit = np.nanmax(np.abs(table.to_numpy()), initial=0 if signed else 2)
    image = ax.imshow(table.to_numpy(), aspect="auto", cmap=colors, vmin=-limit if signed else 0, vmax=limit)
    step = -(-len(table) // _MOST_LABELS)
    ax.set_yticks(range(0, len(table), step), table.index[::step], fontsize="x-small")
    names = [plain_text(name) for name in table.columns] if table.shape[1] <= _MOST_LABELS else []
    ax.set_xticks(range(len(names)), names, rotation=45, ha="right", fontsize="x-small")
    ax.figure.colorbar(image, ax=ax, label=label)
    return ax
