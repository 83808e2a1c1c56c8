"""The inputs of the survey, and its calls of every public function."""

import contextlib
import inspect
import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

TREE = "((Species_A:1,Species_B:1):1,Species_C:2);"


def simulate_survey(folder: str, genes: str, samples: str, zeros: str, gaps: str) -> None:
    import coexpr_dask as cx

    n, m, rng = int(genes), int(samples), np.random.default_rng(1)
    clade = cx.simulate_species(n, 2 * m, n_species=3, zeros=float(zeros), gaps=float(gaps), seed=1)
    tables = {f"sp{number}": table.iloc[:, :m] for number, table in enumerate(clade.expression, 1)}
    first, changed = tables["sp1"], clade.expression[0].iloc[:, m:].copy()
    changed.iloc[: n // 20] = rng.permuted(changed.iloc[: n // 20], axis=1)
    filled = first.fillna(first.mean())
    programmes = np.linalg.svd(filled.sub(filled.mean(axis=1), axis=0), full_matrices=False)[0][:, :8]
    labels = pd.Series(np.abs(programmes).argmax(axis=1) + 1, first.index, name="module")
    traits = {"half": np.where(np.arange(m) < m / 2, "early", "late"), "age": rng.normal(50, 9, m).round(1)}
    tables |= {"changed": changed, "linear": (2**first - 1).clip(0).round(3), "labels": labels}
    tables |= {"sheet": pd.DataFrame(traits, first.columns.rename("sample"))}
    tables |= {"groups": clade.orthogroups.set_index("Orthogroup")}
    cells = cx.simulate_cells(max(300, 20 * m), n, depth=3000 * (1 - float(zeros)), seed=1)
    listed = labels.index[(labels == 1) & (first.mean(axis=1) > first.mean(axis=None))]
    texts = {"targets.txt": listed[:3], "related.txt": listed[3:43], "tfs.txt": cells.regulators, "tree.nwk": [TREE]}
    texts["one_to_one.txt"] = [first.mean(axis=1)[clade.orthogroups["Species_A"][:20]].idxmax()]
    sizes = rng.integers(10, 200, n // 4)
    texts["sets.gmt"] = ["\t".join([f"set{i}", "", *rng.choice(first.index, k, False)]) for i, k in enumerate(sizes)]
    Path(folder).mkdir(parents=True)
    with contextlib.chdir(folder):
        for name, table in tables.items():
            table.to_csv(f"{name}.tsv", sep="\t")
        for name, lines in texts.items():
            Path(name).write_text("\n".join(lines))
        cells.to_anndata().write_h5ad("cells.h5ad")
        cells.rankings.to_feather("rankings.feather")
        cells.annotations.to_csv("motifs.tbl", sep="\t", index=False)
        cells.drugs.to_csv("drugs.tsv", sep="\t", index=False)


class Timed:
    """The package, with each call timed. A refused call gives None, and so does any call that is handed that."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    def __getattr__(self, name: str) -> Callable[..., Any]:
        from matplotlib import pyplot

        import coexpr_dask as cx

        function = getattr(cx, name)

        def timed(*arguments: Any, **keywords: Any) -> Any:
            started = time.perf_counter()
            try:
                result = None if any(one is None for one in arguments) else function(*arguments, **keywords)
            except cx.InputError as error:
                print(name, error, file=sys.stderr)
                return None
            if name.startswith("plot_") and result is not None:
                result.figure.canvas.draw()
                pyplot.close(result.figure)
            if all(one is not None for one in arguments):
                self.seconds[name] = time.perf_counter() - started
            return result

        return timed


def every_function(folder: str) -> None:
    """Print the seconds of each call, as JSON. Libraries are loaded by the first call that needs them."""
    import coexpr_dask

    cx = Timed()
    with tempfile.TemporaryDirectory(dir=folder) as work, contextlib.chdir(folder):
        for calls in (_conservation, _modules, _conditions, _cells):
            calls(cx, Path(work))
    functions = {name for name in coexpr_dask.__all__ if inspect.isfunction(getattr(coexpr_dask, name))}
    print("Not timed:", *sorted(functions - cx.seconds.keys()), file=sys.stderr)
    print(json.dumps(cx.seconds))


def _conservation(cx: Timed, work: Path) -> None:
    tables = [cx.read_expression(f"sp{number}.tsv") for number in (1, 2, 3)]
    two, gene = tables[:2], Path("one_to_one.txt").read_text()
    cx.ingest(tables[0], work / "expression")
    orthologs = cx.read_orthologs("groups.tsv", species=["Species_A", "Species_B"])
    networks = [cx.calculate_pcc_mr(two[0], cache_dir=work), cx.calculate_similarity(two[1], cache_dir=work)]
    cx.calculate_mi_clr(two[0], cache_dir=work)
    cx.similarity_graph(two[0], store=work / "lazy")
    cx.open_similarity(networks[0].path)
    ccs = cx.calculate_ccs(*networks, orthologs)
    ors = cx.test_ors_significance(cx.calculate_ors(ccs, directional=True))
    cx.summarize_conservation(ors)
    cx.handle_multicopy_orthologs(orthologs, "max", ccs_values=ccs)
    cx.collapse_orthologs(orthologs, *networks)
    cx.compare_neighborhoods(*networks, orthologs)
    cx.plot_logors(ors)
    cx.plot_pair(*networks, orthologs, *ors.loc[0, ["gene_sp1", "gene_sp2"]])
    cx.plot_by_type(ors)
    cx.plot_by_copy_number(ors)
    cx.cache_list(work)
    cx.cache_clear(work)
    cx.plot_ccs_background(cx.compare(*two, orthologs=orthologs))
    cx.plan_comparison(*two, orthologs=orthologs)
    result = cx.compare(*tables, orthologs="groups.tsv", tree="tree.nwk", gene_sets="sets.gmt", neighborhoods=True)
    for name in ("partners", "counterparts", "conserved_neighbors", "plot_partners"):
        getattr(cx, name)(result, gene)
    cx.find_branches(result, "tree.nwk")
    cx.find_cliques(result)
    for name in ("species", "tree", "distance", "reliability", "conserved_sets", "measures"):
        getattr(cx, f"plot_{name}")(result)
    cx.plot_split_half(cx.split_half(two[0]))
    cx.plot_saturation(cx.saturation(*two, orthologs))
    cx.plot_methods(cx.compare_methods(*two, orthologs))
    labels = pd.read_csv("labels.tsv", sep="\t", index_col=0)["module"]
    cx.module_conservation(labels, ors)
    theirs = labels.rename(index=lambda gene: gene.replace("A", "B"))
    preserved = cx.module_preservation(*two, orthologs=orthologs, modules=labels, test_modules=theirs)
    cx.plot_preservation(preserved)
    cx.plot_module_overlap(preserved)


def _modules(cx: Timed, work: Path) -> None:
    table, labels = cx.read_expression("sp1.tsv"), pd.read_csv("labels.tsv", sep="\t", index_col=0)["module"]
    cx.prepare_expression(table)
    cx.size_factors(pd.read_csv("linear.tsv", sep="\t", index_col=0).fillna(0).round() + 1)
    cx.balanced_samples(pd.read_csv("sheet.tsv", sep="\t"), "half")
    cx.pick_soft_threshold(table)
    cx.calculate_tom(table, 8, store=work / "tom")
    found = cx.find_modules(table, traits="sheet.tsv", gene_sets="sets.gmt", resamples=3)
    cx.module_traits(cx.module_eigengenes(table, labels), "sheet.tsv")
    cx.module_enrichment(labels, "sets.gmt")
    for name in ("match_modules", "module_overlap"):
        getattr(cx, name)(labels, found and found.labels)
    for name in (
        "dendrogram",
        "eigengenes",
        "enrichment",
        "hubs",
        "module_traits",
        "precision_recall",
        "soft_threshold",
    ):
        getattr(cx, f"plot_{name}")(found)
    linear = cx.read_expression("linear.tsv")
    cx.masked_nmf(linear.iloc[:200])
    chosen = cx.find_signatures("targets.txt", "related.txt", linear)
    for name in ("selection", "loadings", "activities"):
        getattr(cx, f"plot_{name}")(chosen)


def _conditions(cx: Timed, _: Path) -> None:
    tables = [cx.read_expression(name) for name in ("sp1.tsv", "changed.tsv")]
    for method in ("ztest", "dgca", "magic", "discordant", "codc", "moda"):
        getattr(cx, f"diff_{method}")(*tables)
    cx.plot_cut_heights(cx.compare_conditions("moda", *tables))
    result = cx.compare_conditions("dgca", *tables)
    for name in ("classes", "correlations", "gene_pair", "rewired"):
        getattr(cx, f"plot_{name}")(result)


def _cells(cx: Timed, _: Path) -> None:
    import anndata

    data = anndata.read_h5ad("cells.h5ad")
    files = {"rankings": "rankings.feather", "annotations": "motifs.tbl"}
    result = cx.cell_networks(data, group="group", regulators="tfs.txt", drugs="drugs.tsv", **files)
    cx.plot_module_groups(result)
    cx.plot_network(result and result.network)
    cx.find_drugs(result and result.network, "drugs.tsv")
    modules = cx.cell_modules(cx.representative_cells(data, group="group"))
    counts = data[data.obs["group"] == "active"].to_df().T
    logs = np.log1p(1e4 * counts / counts.sum()).loc[modules.members(modules.of_interest.get("active", 1))]
    cx.prune_by_motifs(cx.infer_regulation(logs, "tfs.txt"), *files.values())
    cx.motif_enrichment(logs.index, files["rankings"])
