"""Where the cells come from, and the group of each."""

import dataclasses
import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from coexpr_dask.blocks.plan import MemoryPlan
from coexpr_dask.errors import InputError, examples
from coexpr_dask.io import formats
from coexpr_dask.io.expression_objects import Annotated
from coexpr_dask.io.gene_names import gene_symbols
from coexpr_dask.io.ids import Renaming, duplicate_error
from coexpr_dask.io.ingest import load
from coexpr_dask.io.options import Preparation
from coexpr_dask.io.samples import choose_samples, sheet_column
from coexpr_dask.io.scale import remaining_transform
from coexpr_dask.io.symbols import renamed, symbols_in
from coexpr_dask.io.text import NO_LABEL, is_gap, trim

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Input:
    """One table or AnnData of cells, opened but not yet read."""

    name: str
    matrix: Any  # as `bands` takes it
    genes: list[str]  # of its columns; an id repeats where they are to be merged
    old_ids: list[str]  # before any renaming
    groups: pd.Series  # of each cell in order; missing for a cell that is not used
    transform: str
    other_layers: list[str]
    id_columns: list[str]  # of the genes' annotation, that --id-map could name
    renaming: Renaming
    donors: pd.Series | None  # of each cell in order
    symbols: dict[str, str]


def open_input(
    data: Any,
    column: str | None,
    label: str | None,
    donor: str | None,
    preparation: Preparation,
    plan: MemoryPlan,
    scratch: Path,
) -> Input:
    """Open an input, and give each cell its group: ``label``, or else its ``column`` of obs or of the sample sheet.

    ``donor`` is a column of either.
    """
    transform = preparation.transform
    opened = formats.open_input(data, preparation, plan)
    annotated = opened if isinstance(opened, Annotated) else None
    if annotated:
        if preparation.transpose:
            raise InputError(f"{annotated.name} is read as cells x genes. Drop --transpose.")
        name, matrix, sheet = annotated.name, annotated.matrix, annotated.obs.rename(columns=str)
        old_ids = trim(map(str, annotated.var.index))
        genes = _renamed(name, old_ids, preparation)
    else:
        matrix = load(opened, preparation, plan, scratch)
        name, genes, sheet = matrix.name, matrix.genes, pd.DataFrame(index=pd.Index(matrix.samples))
        old_ids = genes
        if matrix.transform != "none":  # low counts pass for logs when a store is made
            transform = remaining_transform(matrix, transform)
    layers = annotated.layers if annotated and preparation.layer is None else []
    sheet.attrs["case_sensitive"] = preparation.case_sensitive
    if preparation.sample_sheet is not None:
        cells = sheet.index.astype(str)
        given = choose_samples(name, cells.unique().tolist(), preparation)
        groups = pd.Series(label, given.index).reindex(cells) if label else _groups(name, given.reindex(cells), column)
        if donor is not None and (_has_column(given, donor) or not _has_column(sheet, donor)):
            sheet = given.reindex(cells)
    else:
        groups = pd.Series(label, sheet.index) if label else _groups(name, sheet, column)
        if preparation.samples or preparation.drop_samples:
            cells = sheet.index.astype(str)
            groups = groups.where(cells.isin(choose_samples(name, cells.unique().tolist(), preparation).index))
    groups, donors = groups.reset_index(drop=True), None
    if donor is not None:
        donors = _donors(name, sheet.reset_index(drop=True)[groups.notna()], donor).reindex(groups.index)
        groups = groups.where(donors.notna())
    id_columns = _id_columns(annotated.var) if annotated and preparation.id_map is None else []
    renaming = preparation.renaming
    symbols = renamed(symbols_in(annotated.var), renaming) if annotated else matrix.symbols
    opened_input = Input(name, matrix, genes, old_ids, groups, transform, layers, id_columns, renaming, donors, symbols)
    return dataclasses.replace(opened_input, symbols=gene_symbols([opened_input], [preparation])[0])


@contextmanager
def offering_other_ids(inputs: list[Input]) -> Iterator[None]:
    """Add to a refusal over gene ids the columns in which the inputs hold other ids."""
    try:
        yield
    except InputError as error:
        columns = list(dict.fromkeys(column for one in inputs for column in one.id_columns))
        if not columns or "--id-map" not in str(error):
            raise
        options = " or ".join(f"--id-map {column}" for column in columns[:4])
        raise InputError(f"{error} The genes have other names in the file; to use them, give {options}.") from None


def _id_columns(var: pd.DataFrame) -> list[str]:
    """Return the columns of text in which most genes differ."""
    texts = var.select_dtypes(exclude=["number", "bool"])
    return [str(column) for column, values in texts.items() if 2 * values.nunique() > len(values)]


def _renamed(name: str, ids: list[str], preparation: Preparation) -> list[str]:
    if (repeated := [gene for gene, count in Counter(ids).items() if count > 1]) and not preparation.merge_duplicates:
        raise duplicate_error(name, examples(repeated))
    renaming = preparation.renaming
    if preparation.id_map is not None:
        renaming.require_match(name, ids)
    return renaming(ids)


def _has_column(sheet: pd.DataFrame, column: str) -> bool:
    return column.lower() in (one.lower() for one in sheet.columns if one)


def _groups(name: str, sheet: pd.DataFrame, column: str | None) -> pd.Series:
    known = [one for one in sheet.columns if one]
    if column is None or not _has_column(sheet, column):
        raise InputError(
            f"Name the column of {name}'s cell groups with --group. It has: {examples(known, 12)}"
            if known
            else f"{name} names no cell groups. Give --sample-sheet and --group, or a second table."
        )
    return _labels(name, sheet, column)


def _donors(name: str, sheet: pd.DataFrame, column: str) -> pd.Series:
    if not _has_column(sheet, column):
        known = examples((one for one in sheet.columns if one), 12)
        remedy = f"The columns are: {known}" if known else "Give a --sample-sheet with a row for each cell."
        raise InputError(f"--donor: the cells of {name} have no column {column!r}. {remedy}")
    return _labels(name, sheet, column, is_gap).set_axis(sheet.index)


def _labels(
    name: str, sheet: pd.DataFrame, column: str, is_blank: Callable[[str], bool] = NO_LABEL.__contains__
) -> pd.Series:
    """Return a column as text, with gaps. Cells of unknown type are a group, but those of unknown donor no donor."""
    values = sheet_column(sheet, column)
    codes, distinct = pd.factorize(values)
    # One gap turns a column of cluster numbers into floats.
    texts = trim(str(one).removesuffix(".0") if isinstance(one, float | np.floating) else str(one) for one in distinct)
    labels = pd.Series(codes).map({code: text for code, text in enumerate(texts) if not is_blank(text)})
    if labels.isna().any():
        log.warning("%s: %s cells have no %s, and were left out", name, f"{labels.isna().sum():,}", column)
    return labels


def keep_groups(inputs: list[Input], wanted: Any, least: int) -> list[Input]:
    """Keep the groups that are ``wanted``, or all, if they have ``least`` cells."""
    sizes = pd.concat([one.groups for one in inputs]).value_counts()
    if unknown := [name for name in wanted or () if name not in sizes]:
        raise InputError(f"No cell is in group {unknown[0]}. The groups are: {examples(sizes.index, 12)}")
    sizes = sizes[list(dict.fromkeys(wanted))] if wanted else sizes
    small = examples((f"{name} ({size})" for name, size in sizes[sizes < least].items()), 8)
    if (sizes >= least).sum() < 2:
        raise InputError(
            f"Two groups of {least} cells or more are needed, and there are {(sizes >= least).sum()}."
            + (f" Too small: {small}. Lower --representatives, or choose another --group." if small else "")
        )
    if small:
        log.warning("Groups with fewer than %d cells were left out: %s", least, small)
    kept = sizes.index[sizes >= least]
    return [dataclasses.replace(one, groups=one.groups.where(one.groups.isin(kept))) for one in inputs]
