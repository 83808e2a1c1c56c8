"""Programs for the differential benchmarks."""

import json
import time
from pathlib import Path

import numpy as np


def _read(folder: str) -> list:
    import coexpr_dask as cx

    return [cx.read_expression(Path(folder, f"cond{side}.tsv")) for side in (1, 2)]


def simulate_conditions(folder: str, genes: str, samples: str, zeros: str, gaps: str) -> None:
    """Every gene has another role in each condition, so that about a third of all pairs pass the z-test."""
    import coexpr_dask as cx

    tables = cx.simulate_species(int(genes), int(samples), noise=0.3, zeros=float(zeros), gaps=float(gaps)).expression
    Path(folder).mkdir(parents=True)
    for side, table in enumerate(tables, 1):
        table.set_axis(tables[0].index).to_csv(Path(folder, f"cond{side}.tsv"), sep="\t")


def differential(folder: str, method: str, settings: str) -> None:
    """Print the time of the call alone, with its libraries loaded by a call on a few genes."""
    import coexpr_dask as cx

    tables = _read(folder)
    for count in (460, None):
        started = time.perf_counter()
        getattr(cx, f"diff_{method}")(*(table[:count] for table in tables), scratch_dir=folder, **json.loads(settings))
    print(time.perf_counter() - started)


def ztest_in_memory(folder: str) -> None:
    """Print the time of the z-test with BH, as one would write it with NumPy and SciPy."""
    from scipy import special, stats

    tables = [table.to_numpy() for table in _read(folder)]
    started = time.perf_counter()
    upper = np.triu_indices(len(tables[0]), 1)
    first, second = (np.arctanh(np.corrcoef(stats.rankdata(table, axis=1))[upper]) for table in tables)
    z = (first - second) / np.sqrt(sum(1.06 / (table.shape[1] - 3) for table in tables))
    np.flatnonzero(stats.false_discovery_control(special.erfc(np.abs(z) / np.sqrt(2))) < 0.1)
    print(time.perf_counter() - started)


def bare_correlations(genes: str, samples: str) -> None:
    """Print the time of two whole correlation products in float64."""
    left, right = np.random.default_rng(0).random((2, 5000, int(samples)))
    out = left @ right.T
    started = time.perf_counter()
    for _ in range(20):
        np.matmul(left, right.T, out=out)
    print((time.perf_counter() - started) / 20 * 2 * (int(genes) / 5000) ** 2)
