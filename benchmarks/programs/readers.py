"""Programs for the readers' benchmarks. Each `read_` writes its file if need be, and prints the time of the call."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pandas as pd


def arrow_read(table: str) -> None:
    import pyarrow.csv

    pyarrow.csv.read_csv(table, parse_options=pyarrow.csv.ParseOptions(delimiter="\t"))


def read_expression(work: str, genes: str, samples: str) -> None:
    from coexpr_dask import ingest

    rng = np.random.default_rng(0)
    rows = [
        "\t".join(map(str, row)) for row in rng.poisson(rng.lognormal(4, 2, (999, 1)), (999, int(samples))).tolist()
    ]
    header = "\t".join(["gene", *(f"s{number}" for number in range(int(samples)))])
    lines = (f"G{n - 1}\t{rows[n % len(rows)]}" if n else header for n in range(int(genes) + 1))
    _time(lambda path: ingest(path, Path(work, "out")), Path(work, f"counts_{genes}_{samples}.tsv"), lines)


def read_orthogroups(work: str, pairs: str) -> None:
    from coexpr_dask import read_orthologs

    groups = range(int(pairs) // 4 + 1)
    lines = (f"OG{n}\tA{n}a, A{n}b\tB{n}a, B{n}b" if n else "Orthogroup\tfirst\tsecond" for n in groups)
    _time(read_orthologs, Path(work, f"groups_{pairs}.tsv"), lines)


def read_gene_sets(work: str, sets: str) -> None:
    from coexpr_dask import module_enrichment

    rng, labels = np.random.default_rng(0), pd.Series(np.arange(20_000) % 5).rename(index="G{}".format)
    lines = ("\t".join([f"set{n}", "", *labels.index[rng.integers(20_000, size=100)]]) for n in range(int(sets)))
    _time(lambda path: module_enrichment(labels, path), Path(work, f"sets_{sets}.gmt"), lines)


def read_sample_sheet(work: str, samples: str) -> None:
    from coexpr_dask import read_expression

    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(8, 2, (50, 1)) + rng.normal(size=(50, int(samples))), [f"G{n}" for n in range(50)])
    table, lines = table.add_prefix("s"), ["sample\ttissue", *(f"s{n}\tt{n % 9}" for n in table)]
    _time(lambda path: read_expression(table, sample_sheet=path), Path(work, f"sheet_{samples}.tsv"), lines)


def _time(read: Callable[[Path], object], path: Path, lines: Iterable[str]) -> None:
    if not path.exists():
        with path.open("w") as file:
            file.writelines(f"{line}\n" for line in lines)
    started = time.perf_counter()
    read(path)
    print(time.perf_counter() - started)
