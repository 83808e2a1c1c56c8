"""What the benchmarks run, each in a fresh process: input makers, baselines, and the Python API."""

import sys
import time
from pathlib import Path

import numpy as np


def simulate(folder: str, *settings: str) -> None:
    import coexpr_dask as cx
    from coexpr_dask.io.results import write_tsv

    given = dict(setting.split("=") for setting in settings)
    simulation = cx.simulate_species(**{name: float(v) if "." in v else int(v) for name, v in given.items()})
    Path(folder).mkdir(parents=True)
    for number, table in enumerate(simulation.expression, 1):
        write_tsv(table.reset_index(), Path(folder, f"sp{number}.tsv"))
    write_tsv(simulation.orthologs, Path(folder, "orthologs.tsv"))


def bare_products(genes: str, samples: str, references: str) -> None:
    """Print the time of both correlation products and the genome product, in full, as tiles of float32."""
    n, side = int(genes), min(int(genes), 5000)
    rng = np.random.default_rng(0)
    out = np.empty((side, side), np.float32)
    total = 0.0
    for depth, count in ((int(samples), 2), (int(references), 1)):
        left, right = rng.random((2, side, depth), np.float32)
        np.matmul(left, right.T, out=out)
        started = time.perf_counter()
        for _ in range(count * (n // side) ** 2):
            np.matmul(left, right.T, out=out)
        total += (time.perf_counter() - started) * (n / side / (n // side)) ** 2
    print(total)


def in_memory(folder: str) -> None:
    """The job up to ORS, as one would write it with NumPy and SciPy."""
    import pandas as pd
    from scipy.stats import rankdata

    pairs = pd.read_csv(Path(folder, "orthologs.tsv"), sep="\t")
    single = ~pairs["gene_sp1"].duplicated(keep=False) & ~pairs["gene_sp2"].duplicated(keep=False)
    profiles = []
    for number in (1, 2):
        table = pd.read_csv(Path(folder, f"sp{number}.tsv"), sep="\t", index_col=0)
        ranks = rankdata(-np.corrcoef(table.to_numpy()), axis=1)
        genes = table.index.get_indexer(pairs[f"gene_sp{number}"])
        references = genes[single]
        rows = 1 - np.log(ranks[references] * ranks.T[references]) / (2 * np.log(len(table)))
        rows[np.arange(len(references)), references] = np.nan
        rows = np.nan_to_num(rows - np.nanmean(rows, axis=0))[:, genes]
        profiles.append(rows / np.linalg.norm(rows, axis=0))
    pairs["CCS"] = (profiles[0] * profiles[1]).sum(axis=0)
    pairs["ORS"] = pairs["CCS"].rank(pct=True)


def workflow(folder: str) -> None:
    """R coexpr's workflow through the Python API, where the layout cannot be planned from the orthologs."""
    import coexpr_dask as cx

    networks = [cx.calculate_pcc_mr(Path(folder, f"sp{number}.tsv"), scratch_dir=folder) for number in (1, 2)]
    cx.calculate_ors(cx.calculate_ccs(*networks, Path(folder, "orthologs.tsv"), genome_background=False))


def one_network(table: str, method: str, cor_method: str) -> None:
    """Print the time of the call alone, with its libraries loaded by a call on a few genes."""
    import coexpr_dask as cx

    expression = cx.read_expression(table)
    for part in (expression.iloc[:50], expression):
        started = time.perf_counter()
        network = cx.calculate_similarity(part, method, cor_method, scratch_dir=Path(table).parent)
        seconds = time.perf_counter() - started
        del network
    print(seconds)


def query(store: str, what: str) -> None:
    """Print the time of one query on an open handle, or of one checked read of the whole store."""
    import coexpr_dask as cx

    network = cx.open_similarity(store)
    started = time.perf_counter()
    if what == "neighbors":
        network.neighbors(network.genes[len(network.genes) // 2])
    elif what == "edges":
        network.edges(top=50)
    else:
        list(network.store.damage())
    print(time.perf_counter() - started)


def arrow_read(table: str) -> None:
    import pyarrow.csv

    pyarrow.csv.read_csv(table, parse_options=pyarrow.csv.ParseOptions(delimiter="\t"))


def orthogroups(path: str) -> None:
    """Print the time to read 125,000 orthogroups of two genes a species."""
    from coexpr_dask import read_orthologs

    rows = (f"OG{group}\tA{group}a, A{group}b\tB{group}a, B{group}b\n" for group in range(125_000))
    Path(path).write_text("Orthogroup\tfirst\tsecond\n" + "".join(rows))
    started = time.perf_counter()
    assert len(read_orthologs(path)) == 500_000
    print(time.perf_counter() - started)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
