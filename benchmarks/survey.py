"""Time every command and public function on inputs of many shapes: python benchmarks/survey.py [SHAPE ...]

Each cell gives the seconds and, in brackets, their ratio to the first shape's. A dash is an input that is refused.
"""

import argparse
import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

import pandas as pd
from measure import cli, python

# Genes, samples, and the shares of zeros and of gaps.
SHAPES = {
    "usual": (4000, 100, 0, 0),
    "small": (700, 20, 0, 0),
    "8 samples": (4000, 8, 0, 0),
    "1,000 samples": (4000, 1000, 0, 0),
    "60% zeros": (4000, 100, 0.6, 0),
    "5% gaps": (4000, 100, 0, 0.05),
    "10,000 genes": (10_000, 100, 0, 0),
}
_TWO = "sp1.tsv sp2.tsv --orthologs groups.tsv"
COMMANDS = {
    "ingest": "ingest sp1.tsv --out out",
    "similarity": "similarity sp1.tsv --out kept/network",
    **{f"similarity, {one}": f"similarity sp1.tsv --cor-method {one} --out out" for one in ("spearman", "kendall")},
    "similarity, mi_clr": "similarity sp1.tsv --method mi_clr --out out",
    "similarity, aggregate": "similarity sp1.tsv --sample-sheet sheet.tsv --aggregate-by half --out out",
    "edges": "edges kept/network --out out/edges.graphml",
    "neighbors": "neighbors kept/network {gene}",
    "info --verify": "info kept/network --verify",
    "compare": f"compare {_TWO} --out out",
    "compare, three species, all on": f"compare sp3.tsv {_TWO} --tree tree.nwk --gmt sets.gmt --neighborhoods"
    " --out kept/all",
    "partners": "partners kept/all {gene}",
    "counterparts": "counterparts kept/all {gene}",
    "split-half": "split-half sp1.tsv --out out",
    "saturation": f"saturation {_TWO} --out out",
    "compare-methods": f"compare-methods {_TWO} --out out",
    "modules": "modules sp1.tsv --traits sheet.tsv --gmt sets.gmt --out out",
    "modules, consensus of 3": "modules sp1.tsv --resamples 3 --out out",
    "preservation": f"preservation {_TWO} --modules labels.tsv --out out",
    **{
        f"diff {method}": f"diff {method} sp1.tsv changed.tsv --out out"
        for method in ("ztest", "dgca", "magic", "discordant", "codc", "moda")
    },
    "signatures": "signatures targets.txt related.txt linear.tsv --out out",
    "cells": "cells cells.h5ad --group group --regulators tfs.txt --rankings rankings.feather --annotations motifs.tbl"
    " --drugs drugs.tsv --out out",
}


def time_commands(folder: Path) -> dict[str, float]:
    gene, seconds = (folder / "one_to_one.txt").read_text(), {}
    with contextlib.chdir(folder):
        for name, line in COMMANDS.items():
            try:
                seconds[f"`{name}`"] = cli(*line.format(gene=gene).split()).seconds
            except RuntimeError as error:
                if "\nError: " not in str(error):
                    raise
                print(name, str(error).partition("\nError: ")[2], file=sys.stderr)
            shutil.rmtree("out", ignore_errors=True)
        shutil.rmtree("kept")
    return seconds


def time_shape(work: Path, shape: str, parts: list[str]) -> dict[str, float]:
    if not (folder := work / "_".join(map(str, ("survey", *SHAPES[shape])))).exists():
        python("simulate_survey", folder, *SHAPES[shape])
    seconds = time_commands(folder) if "commands" in parts else {}
    if "functions" in parts:
        seconds |= {f"`cx.{name}`": one for name, one in json.loads(python("every_function", folder).output).items()}
    return seconds


def markdown(seconds: pd.DataFrame) -> str:
    ratios = seconds.div(seconds.iloc[:, 0], axis=0).map(" ({:.1f})".format)
    ratios.iloc[:, 0] = ""
    cells = (seconds.map("{:.2f}".format) + ratios).where(seconds.notna(), "–")
    rows = [["seconds", *seconds], ["---"] * (1 + seconds.shape[1]), *cells.itertuples()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES), help="; ".join(SHAPES).replace("%", "%%"))
    parser.add_argument("--only", choices=["commands", "functions"])
    parser.add_argument("--work", type=Path, help="keep the inputs in this folder")
    arguments = parser.parse_args()
    parts = [arguments.only] if arguments.only else ["commands", "functions"]
    with tempfile.TemporaryDirectory(prefix="benchmark-", dir=".") as temporary:
        work = (arguments.work or Path(temporary)).resolve()
        print(markdown(pd.DataFrame({shape: time_shape(work, shape, parts) for shape in arguments.shapes})))
