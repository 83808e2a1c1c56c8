"""Paths and small helpers that tests share."""

from pathlib import Path

import pandas as pd

DATA = Path(__file__).parent / "data"
INPUTS = DATA / "inputs"
GENES = ["gene_sp1", "gene_sp2"]


def read_tsv(path, **keywords):
    return pd.read_csv(path, sep="\t", **keywords)


def by_pair(table):
    return table.set_index(GENES).sort_index()


def pair_set(table):
    return set(zip(table["gene_sp1"], table["gene_sp2"], strict=True))


def snapshot(folder):
    """Return every file's bytes and time, to show that nothing touched it."""
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in Path(folder).rglob("*") if path.is_file()}
