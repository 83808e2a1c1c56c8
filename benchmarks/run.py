"""Simulate inputs, and time coexpr_dask beside its peers: python benchmarks/run.py [SUITE ...]

Rows are printed as Markdown. R coexpr and R WGCNA are timed where an Rscript on the PATH can load them.
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import scaling
from measure import HERE, Run, cli, python, run

SAMPLES = 200
TO_CCS = ("--no-genome-background", "--no-report")


class Bench:
    def __init__(self, work: Path, repeats: int, with_peers: bool) -> None:
        self.work, self.repeats, self.with_peers = work, repeats, with_peers
        self.out = work / "out"

    def rscript(self, package: str) -> str | None:
        """Return the first Rscript on the PATH that can load ``package``."""
        for folder in os.get_exec_path() if self.with_peers else []:
            program = shutil.which("Rscript", path=folder)
            if program and not subprocess.run([program, "-e", f"library({package})"], capture_output=True).returncode:
                return program
        return None

    def inputs(self, genes: int, samples: int = SAMPLES, **settings: float) -> Path:
        words = [f"{name}={value}" for name, value in {"n_genes": genes, "n_samples": samples, **settings}.items()]
        folder = self.work / "_".join(words)
        if not folder.exists():
            python("simulate", folder, *words)
        return folder

    def median(self, once: Callable[[], Run], repeats: int | None = None) -> Run:
        runs = []
        for _ in range(repeats or self.repeats):
            shutil.rmtree(self.out, ignore_errors=True)
            runs.append(once())
        return sorted(runs, key=lambda one: one.seconds)[len(runs) // 2]

    def compare(self, folder: Path, *flags: object, repeats: int | None = None) -> Run:
        first, second, orthologs = (next(folder.glob(f"{name}.tsv*")) for name in ("sp1", "sp2", "orthologs"))
        files = first, second, "--orthologs", orthologs
        return self.median(lambda: cli("compare", *files, "--out", self.out, *flags), repeats)

    def similarity(self, folder: Path, *flags: object) -> Run:
        return self.median(lambda: cli("similarity", folder / "sp1.tsv", "--out", self.out, *flags), 1)

    def network(self, folder: Path, method: str, cor_method: str = "pearson") -> Run:
        return self.median(lambda: python("one_network", folder / "sp1.tsv", method, cor_method))

    def r(self, folder: Path, what: str) -> Run | None:
        rscript = self.rscript("coexpr")
        return run(rscript, HERE / "coexpr.R", folder, os.cpu_count(), what) if rscript else None


def show(case: str, ours: Run, *others: tuple[str, Run | None], calls_alone: bool = False) -> None:
    def seconds(one: Run, alone: bool) -> float:
        return one.call_seconds if alone else one.seconds

    own = seconds(ours, calls_alone)
    beside = []
    for name, other in others:
        if other:
            theirs = seconds(other, calls_alone or name.startswith("bare"))
            ratio = f"{theirs / own:.1f}× faster" if theirs > 1.5 * own else f"{own / theirs:.2f}× its time"
            beside.append(f"{name} {theirs:.3g} s, {other.peak_bytes / 1e9:.1f} GB: **{ratio}**")
    print(f"| {case} | {own:.3g} s | {ours.peak_bytes / 1e9:.2f} GB | {'; '.join(beside)} |", flush=True)


def main_job(bench: Bench) -> None:
    """Also draws docs/scaling.png, if R coexpr was timed."""
    show("`--help`", bench.median(lambda: cli("--help")))
    theirs, to_ccs, whole = {}, {}, {}
    for genes in (5000, 10_000, 20_000, 40_000):
        folder, repeats = bench.inputs(genes), 1 if genes > 20_000 else None
        to_ccs[genes] = bench.compare(folder, *TO_CCS, repeats=repeats)
        api = bench.median(partial(python, "workflow", folder), repeats)
        whole[genes] = bench.compare(folder, repeats=1)
        if genes <= 20_000 and (peer := bench.r(folder, "workflow")):  # beyond that, it runs out of 24 GB
            theirs[genes] = peer
        plain = "NumPy", python("in_memory", folder) if genes <= 10_000 and bench.with_peers else None
        bare = "bare products", python("bare_products", genes, SAMPLES, genes // 4) if bench.with_peers else None
        show(f"{genes:,} genes, to CCS and ORS", to_ccs[genes], ("R coexpr", theirs.get(genes)), plain)
        show("the same, as Python calls", api, ("R coexpr", theirs.get(genes)))
        show("the same, everything on", whole[genes], bare, ("R coexpr", theirs.get(genes)))
    if theirs:
        lines = {"R coexpr": theirs, "coexpr_dask, the same work": to_ccs, "with p-values and the report": whole}
        scaling.draw(lines, HERE.parent / "docs/scaling.png")


def shapes(bench: Bench) -> None:
    """Inputs that the main job was not tuned to."""
    cases: dict[str, dict[str, Any]] = {
        "the usual": {},
        "12 samples": {"samples": 12},
        "2,000 samples": {"samples": 2000},
        "60% zeros": {"zeros": 0.6},
        "5% gaps": {"gaps": 0.05},
        "90% 1:1": {"one_to_one": 0.9, "duplicate_pairs": 0.1},
        "5% 1:1": {"one_to_one": 0.05},
        "a polyploid's table": {"one_to_one": 0.02, "duplicate_pairs": 1.3},
    }
    folders = {case: bench.inputs(10_000, **settings) for case, settings in cases.items()}
    if reference := os.environ.get("COEXPR_DASK_REFERENCE"):
        folders |= {path.name: path for path in Path(reference, "conservation/public").iterdir() if path.is_dir()}
    for case, folder in folders.items():
        peer = "R coexpr", bench.r(folder, "workflow") if "gaps" not in case else None
        ours = bench.compare(folder, *TO_CCS)
        show(f"{case}, to CCS and ORS", ours, peer)
        show("the same, as Python calls", bench.median(partial(python, "workflow", folder), 1), peer)
        show("the same, everything on", bench.compare(folder, repeats=1), ("to CCS", ours))
    show("the polyploid, `--collapse both`", bench.compare(folders["a polyploid's table"], "--collapse", "both"))


def storage(bench: Bench) -> None:
    ours, theirs = (bench.median(partial(python, "chunk_io", bench.out, by)) for by in ("ours", "zarr"))
    show("writing and reading 512 MB of tiles", ours, ("zarr-python", theirs), calls_alone=True)
    folder = bench.inputs(20_000)
    command = "compare", folder / "sp1.tsv", folder / "sp2.tsv", "--orthologs", folder / "orthologs.tsv", *TO_CCS
    runs = {
        trick: bench.median(partial(python, "without", trick, *command, "--out", bench.out))
        for trick in ("nothing", "flushing", "uncaching", "reused blocks")
    }
    usual = runs.pop("nothing")
    for trick, lesser in runs.items():
        show(f"20,000 genes, without {trick}", lesser, ("with", usual))


def first_calls(bench: Bench) -> None:
    """What a new installation adds, by compiling its kernels."""
    pair, table = conditions(bench, 2000, 112), bench.inputs(2000) / "sp1.tsv"
    commands = {"demo": [], "modules": [table]}
    commands |= {f"diff {name}": [pair / "cond1.tsv", pair / "cond2.tsv"] for name in ("ztest", "discordant", "codc")}
    for name, files in commands.items():
        once = partial(cli, *name.split(), *files, "--out", bench.out)
        with tempfile.TemporaryDirectory(dir=bench.work) as cache, mock.patch.dict(os.environ, NUMBA_CACHE_DIR=cache):
            show(f"`{name}`, first call", bench.median(once, 1), ("later", bench.median(once, 1)))


def genome(bench: Bench) -> None:
    folder = bench.inputs(40_000)
    bare = "bare products", python("bare_products", 40_000, SAMPLES, 10_000) if bench.with_peers else None
    threaded = bench.compare(folder, repeats=1)
    show("40,000 genes, everything on", threaded, bare)
    workers = bench.median(lambda: python("on_workers", folder, bench.out), 1)
    show(f"the same, on 2 workers of 1 GB ({workers.output.strip()})", workers, ("threads", threaded))
    show("the same, `--memory 1GB`", bench.compare(folder, "--memory", "1GB", repeats=1), bare)
    store = bench.out / "sp1.zarr"
    show("`neighbors`, 40,000 genes", python("query", store, "neighbors"), calls_alone=True)
    python("query", store, "edges")  # compiles
    read = "one checked read", python("query", store, "read")
    show("`edges`, top 50", python("query", store, "edges"), read, calls_alone=True)


def large(bench: Bench) -> None:
    for genes, samples in ((100_000, SAMPLES), (20_000, 2000), (2000, 20_000)):
        ours = bench.similarity(bench.inputs(genes, samples), "--memory", "2GB")
        show(f"`similarity`, {genes:,} genes × {samples:,} samples, `--memory 2GB`", ours)
    ours = bench.compare(bench.inputs(100_000), *TO_CCS, repeats=1)
    show("100,000 genes, to CCS and ORS", ours, ("20,000", bench.compare(bench.inputs(20_000), *TO_CCS, repeats=1)))
    show("submitting the largest graph, 100,000 genes", python("largest_graph"), calls_alone=True)


def measures(bench: Bench) -> None:
    for genes, method, cor_method in (
        (20_000, "mi_clr", "pearson"),
        (20_000, "pcc_mr", "spearman"),
        (1000, "pcc_mr", "kendall"),
    ):
        folder, name = bench.inputs(genes), method if method == "mi_clr" else cor_method
        ours = bench.network(folder, method, cor_method)
        show(f"{name}, {genes:,} genes", ours, ("R coexpr", bench.r(folder, name)), calls_alone=True)
        show(
            f"{name}, 40,000 genes, CLI",
            bench.similarity(bench.inputs(40_000), "--method", method, "--cor-method", cor_method),
        )
    for cor_method in ("pearson", "spearman"):
        complete = "complete", bench.network(bench.inputs(20_000), "pcc_mr", cor_method)
        with_gaps = bench.network(bench.inputs(20_000, gaps=0.05), "pcc_mr", cor_method)
        show(f"{cor_method}, 20,000 genes, 5% gaps", with_gaps, complete, calls_alone=True)


def readers(bench: Bench) -> None:
    table = bench.inputs(40_000, 2000) / "sp1.tsv"
    arrow = "`pyarrow.csv.read_csv`", bench.median(lambda: python("arrow_read", table))
    ours = bench.median(lambda: cli("ingest", table, "--out", bench.out, "--memory", "1GB"))
    show("`ingest`, 40,000 × 2,000, `--memory 1GB`", ours, arrow)
    for kind, (usual, *larger) in {
        "expression": ("40000 200", "400000 200", "40000 2000"),
        "orthogroups": ("50000", "500000"),
        "gene_sets": ("3000", "30000"),
        "sample_sheet": ("2000", "20000"),
    }.items():
        runs = {
            size: bench.median(partial(python, f"read_{kind}", bench.work, *size.split())) for size in (usual, *larger)
        }
        for size, ours in runs.items():
            show(f"{kind}, {size}", ours, ("the usual size", None if size == usual else runs[usual]), calls_alone=True)


def find_modules(bench: Bench, genes: int, *flags: object, repeats: int = 1) -> tuple[Path, Run]:
    table = bench.work / f"modules_{genes}.tsv"
    if not table.exists():
        python("simulate_modules", table, genes)
    command = "modules", table, "--out", bench.out, "--power", 12, "--no-report", *flags
    return table, bench.median(lambda: cli(*command), repeats)


def modules(bench: Bench) -> None:
    find_modules(bench, 1000)  # compiles
    for genes, repeats in ((5000, bench.repeats), (16_769, 1), (40_000, 1)):
        checked = find_modules(bench, genes, repeats=repeats)[1]
        table, ours = find_modules(bench, genes, "--original", repeats=repeats)
        case, peer = f"`modules --original`, {genes:,} genes", None
        if genes < 20_000 and (rscript := bench.rscript("WGCNA")):
            peer = run(rscript, HERE / "wgcna.R", table, os.cpu_count(), 12)
            labels = [line.split("\t")[1] for line in (bench.out / "modules.tsv").read_text().splitlines()[1:]]
            case += f" ({sum(a != b for a, b in zip(labels, peer.output.split()[-genes:], strict=True))} labels differ)"
        show(case, ours, ("R WGCNA", peer), ("bare product", python("bare_symmetric_product", genes)))
        show("the same, with the check", checked, ("`--original`", ours))


def consensus(bench: Bench) -> None:
    ten = "bare product × 10", python("bare_symmetric_product", round(16_769 * 10 ** (1 / 3)))
    show("consensus of 10, 16,769 genes", find_modules(bench, 16_769, "--resamples", 10, "--no-bootstrap")[1], ten)
    eleven = "bare product × 11", python("bare_symmetric_product", round(16_769 * 11 ** (1 / 3)))
    table, whole = find_modules(bench, 16_769, "--resamples", 10)
    show("the same, with bootstraps and the individual run", whole, ten, eleven)
    flags = "--power", 12, "--no-report", "--resamples", 10, "--deep-split", 4, "--overwrite"
    show("another cut of that", cli("modules", table, "--out", bench.out, *flags))


def preservation(bench: Bench) -> None:
    for genes in (10_000, 40_000):
        if not (folder := bench.work / f"preserved_{genes}").exists():
            python("simulate_preserved", folder, genes)
        if genes == 10_000:
            with mock.patch.dict(os.environ, OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1"):
                peer = run(rscript, HERE / "preservation.R", folder) if (rscript := bench.rscript("WGCNA")) else None
            show("one permutation, 10,000 genes", python("one_permutation", folder), ("WGCNA", peer), calls_alone=True)
        command = "preservation", folder / "reference.tsv", folder / "test.tsv", "--modules", folder / "labels.tsv"
        show(f"`preservation`, {genes:,} genes", bench.median(partial(cli, *command, "--out", bench.out), 1))


def neighborhoods(bench: Bench) -> None:
    with mock.patch.dict(os.environ, OPENBLAS_NUM_THREADS="1"):
        flags = "--neighborhoods", *TO_CCS, "--threads", 1
        show("three measures, 10,000 genes, one thread", bench.compare(bench.inputs(10_000), *flags, repeats=1))
        (sheet := bench.work / "studies.tsv").write_text(
            "sample\tstudy\n" + "".join(f"a{n:03d}\t{n // 50}\n" for n in range(SAMPLES))
        )
        flags = "--sample-sheet", sheet, "--aggregate-by", "study", "--threads", 1
        show("an aggregate of 4 studies of 50 samples, one thread", bench.similarity(bench.inputs(10_000), *flags))
    default, ours = (
        bench.compare(bench.inputs(40_000), "--memory", "1GB", *flag, repeats=1) for flag in ([], ["--neighborhoods"])
    )
    show("`--neighborhoods`, 40,000 genes", ours, ("without", default))
    gene = (bench.out / "conservation.tsv").read_text().splitlines()[1].split("\t")[0]
    show(
        "`partners`, 40,000 genes",
        sorted((cli("partners", bench.out, gene) for _ in range(3)), key=lambda one: one.seconds)[1],
    )


def conditions(bench: Bench, genes: int, samples: int, zeros: float = 0, gaps: float = 0) -> Path:
    folder = bench.work / f"conditions_{genes}_{samples}_{zeros}_{gaps}"
    if not folder.exists():
        python("simulate_conditions", folder, genes, samples, zeros, gaps)
    return folder


def differential(bench: Bench) -> None:
    def call(folder: Path, method: str, **settings: object) -> Run:
        return python("differential", folder, method, json.dumps({"original": True} | settings))

    def command(folder: Path, method: str) -> Run:
        files = folder / "cond1.tsv", folder / "cond2.tsv"
        return bench.median(lambda: cli("diff", *method.split(), *files, "--out", bench.out), 1)

    folder = conditions(bench, 2000, 112)
    plain = "NumPy z-test", python("ztest_in_memory", folder)
    for method in ("ztest", "dgca", "magic", "discordant", "codc", "moda"):
        show(f"{method}, 2,000 genes, one thread", call(folder, method, n_cores=1), plain, calls_alone=True)
        show("the same, CLI", command(folder, f"{method} --original"))
        show("with the shuffle test", call(folder, method, n_cores=1, original=False), plain, calls_alone=True)
    folder = conditions(bench, 10_000, 100)
    usual = call(folder, "ztest")
    show("ztest, 10,000 genes", usual, ("NumPy", python("ztest_in_memory", folder)), calls_alone=True)
    for case, shape in {
        "6 samples": (6,),
        "1,000": (1000,),
        "60% zeros": (100, 0.6),
        "5% gaps": (100, 0, 0.05),
    }.items():
        show(f"the same, {case}", call(conditions(bench, 10_000, *shape), "ztest"), ("usual", usual), calls_alone=True)
    bare = "bare products", python("bare_correlations", 40_000, 100)
    for method in ("ztest", "ztest --cor-method pearson", "dgca", "magic", "discordant", "codc", "moda"):
        line = f"{method} --original"
        show(f"`diff {line}`, 40,000 genes", command(conditions(bench, 40_000, 100), line), bare)
    show("`diff ztest`, 40,000 genes", command(conditions(bench, 40_000, 100), "ztest --memory 1GB"), bare)


def signatures(bench: Bench) -> None:
    for related, samples, flags in (
        (25, 40, []),
        (76, 40, []),
        (76, 40, ["--original"]),
        (76, 40, ["--cold", "--original"]),
        (300, 200, []),
    ):
        if not (folder := bench.work / f"signatures_{related}_{samples}").exists():
            python("simulate_signatures", folder, related, samples)
        command = "signatures", *(folder / name for name in ("targets.txt", "related.txt", "expr.tsv")), *flags
        ours = bench.median(partial(cli, *command, "--out", bench.out), 1)
        show(f"`signatures {' '.join(flags)}`, {related} related genes × {samples} samples", ours)


def cells(bench: Bench) -> None:
    for shape in ((200, 10), (1000, 40), (10_000, 100)):
        ours, peer = (python("inference", by, *shape) for by in ("ours", "peer"))
        case = "inference, {:,} cells and {} regulators".format(*shape)
        ranking = f"average precision {ours.output.split()[0]} against {peer.output.split()[0]}"
        show(f"{case} ({ranking})", ours, ("scikit-learn", peer), calls_alone=True)
    for shape in ((2000, 1500), (100_000, 20_000)):
        if not (folder := bench.work / "cells_{}_{}".format(*shape)).exists():
            python("simulate_cells", folder, *shape)
        files = {"regulators": "tfs.txt", "rankings": "rankings.feather", "annotations": "motifs.tbl"}
        command = "cells", folder / "cells.h5ad", "--group", "group", *(f"--{k}={folder / v}" for k, v in files.items())
        show(
            "`cells`, {:,} cells × {:,} genes".format(*shape),
            bench.median(partial(cli, *command, "--out", bench.out), 1),
        )


SUITES = {
    "main": main_job,
    "shapes": shapes,
    "storage": storage,
    "first": first_calls,
    "genome": genome,
    "large": large,
    "measures": measures,
    "readers": readers,
}
SUITES |= {"modules": modules, "consensus": consensus, "differential": differential}
SUITES |= {"preservation": preservation, "neighborhoods": neighborhoods}
SUITES |= {"signatures": signatures, "cells": cells}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=["main"], help=f"{', '.join(SUITES)} or all (default: main)")
    parser.add_argument("--work", type=Path, help="keep the inputs in this folder (default: a temporary one here)")
    parser.add_argument("--repeats", type=int, default=3, help="of the short cases; the median is shown")
    parser.add_argument("--no-peers", action="store_true", help="time only coexpr_dask")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="benchmark-", dir=".") as temporary:
        bench = Bench((arguments.work or Path(temporary)).resolve(), arguments.repeats, not arguments.no_peers)
        bench.compare(bench.inputs(2000), repeats=1)  # compiles the kernels
        print("| case | time | peak memory | beside |\n|---|---|---|---|")
        for suite in SUITES if "all" in arguments.suites else arguments.suites:
            SUITES[suite](bench)
        shutil.rmtree(bench.out, ignore_errors=True)
