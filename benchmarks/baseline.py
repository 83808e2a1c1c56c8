"""Time the main job and the reader beside an earlier release: python benchmarks/baseline.py CHECKOUT [CASE ...]"""

import argparse
import json
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import pandas as pd
from measure import Run, cli
from run import TO_CCS, Bench, show


def four_flies(bench: Bench) -> Callable[[], Run]:
    """As a table for each species, which any release reads."""
    source = Path(os.environ["COEXPR_DASK_REFERENCE"], "conservation/public/four_flies")
    table = pd.read_csv(source / "expression.tsv.gz", sep="\t", index_col=0)
    species = pd.read_csv(source / "samples.tsv", sep="\t").groupby("species")["sample"]
    (folder := bench.work / "four_flies").mkdir(exist_ok=True)
    for name, samples in species:
        table[list(samples)].rename(index=lambda gene, name=name: f"{name}_{gene}").to_csv(folder / f"{name}.csv")
    groups = pd.DataFrame({"Orthogroup": table.index} | {name: f"{name}_" + table.index for name in species.groups})
    groups.to_csv(orthologs := folder / "Orthogroups.tsv", sep="\t", index=False)
    command = "compare", *sorted(folder.glob("*.csv")), "--orthologs", orthologs, "--transform", "log2cpm"
    return lambda: bench.median(lambda: cli(*command, "--out", bench.out))


def ingest(bench: Bench, genes: int, samples: int) -> Callable[[], Run]:
    table = bench.inputs(genes, samples) / "sp1.tsv"
    return lambda: bench.median(lambda: cli("ingest", table, "--out", bench.out))


CASES: dict[str, Callable[[Bench], Callable[[], Run]]] = {
    "20000-to-ccs": lambda bench: lambda: bench.compare(bench.inputs(20_000), *TO_CCS),
    "20000": lambda bench: lambda: bench.compare(bench.inputs(20_000)),
    "20000-mostly-1to1": lambda bench: lambda: bench.compare(bench.inputs(20_000, one_to_one=0.8, duplicate_pairs=0.1)),
    "40000": lambda bench: lambda: bench.compare(bench.inputs(40_000), "--memory", "1GB"),
    "four-flies": four_flies,
    "help": lambda bench: lambda: bench.median(lambda: cli("--help")),
    "ingest-5000": lambda bench: ingest(bench, 5000, 200),
    "ingest-40000": lambda bench: ingest(bench, 40_000, 200),
    "ingest-40000x2000": lambda bench: ingest(bench, 40_000, 2000),
}


def serial_share(bench: Bench, whole: Run) -> float:
    """Return the share of the work, in core-seconds, that is done outside the stages."""
    record = json.loads((bench.out / "run.json").read_text())
    parallel = sum(seconds for stage, seconds in record["timings"].items() if stage != "total")
    return (whole.seconds - parallel) / (whole.seconds + parallel * (record["threads"] - 1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="a folder that holds the earlier coexpr_dask")
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--work", type=Path, help="keep the inputs in this folder")
    parser.add_argument("--repeats", type=int, default=1)
    arguments = parser.parse_args()
    # Without a safe path, `python -m` would take the package in the working folder.
    earlier = mock.patch.dict(os.environ, PYTHONPATH=str(arguments.checkout.resolve()), PYTHONSAFEPATH="1")
    with tempfile.TemporaryDirectory(prefix="benchmark-", dir=".") as temporary:
        bench = Bench((arguments.work or Path(temporary)).resolve(), 1, False)
        bench.compare(small := bench.inputs(2000), repeats=1)  # compiles the kernels
        with earlier:
            bench.compare(small, repeats=1)
        for case in arguments.cases:
            timed, turns = CASES[case](bench), []
            for _ in range(arguments.repeats):  # by turns, since a shared machine's speed drifts
                with earlier:
                    theirs = timed()
                ours = timed()
                serial = f" ({serial_share(bench, ours):.1%} serial)" if (bench.out / "run.json").exists() else ""
                turns.append((ours.seconds / theirs.seconds, case + serial, ours, theirs))
            _, label, ours, theirs = sorted(turns, key=lambda turn: turn[0])[len(turns) // 2]
            show(label, ours, ("earlier", theirs))
