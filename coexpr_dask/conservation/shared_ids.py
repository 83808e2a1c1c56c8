"""Inputs that share their gene ids: species that are keyed alike, or data sets of one species."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from coexpr_dask.blocks.locations import is_location, locate
from coexpr_dask.errors import InputError, examples
from coexpr_dask.io.ids import Renaming, what_would_match
from coexpr_dask.io.ortholog_species import Groups
from coexpr_dask.io.orthologs import pairs_between
from coexpr_dask.io.prepare import MIN_SAMPLES
from coexpr_dask.io.symbols import symbol_column
from coexpr_dask.io.table import Table
from coexpr_dask.io.text import MISSING, is_number, simplify

_MOST_SCORES = 20  # columns of numbers in an ortholog table
_LEAST_SHARE = 0.25  # of the smaller input's ids; fewer may be alike by accident


def share_ids(first: Collection[str], second: Collection[str]) -> bool:
    return len(set(first).intersection(second)) >= _LEAST_SHARE * min(len(first), len(second))


def require_shared_ids(names: Sequence[str], ids: Sequence[Collection[str]]) -> None:
    for a, b in combinations(range(len(ids)), 2):
        if not share_ids(ids[a], ids[b]):
            first, second = set(ids[a]), set(ids[b])
            mended, remedy = what_would_match(first, second)
            raise InputError(
                f"{names[a]} ({examples(sorted(first))}) and {names[b]} ({examples(sorted(second))}) share "
                f"{len(first & second):,} gene ids, so an ortholog table is needed: give --orthologs."
                + (f" Or, without one, {mended:,} match {remedy}." if remedy else "")
            )


def pairs_by_id(first: Collection[str], second: Collection[str]) -> pd.DataFrame:
    """Return an ortholog table that pairs each gene with itself."""
    both = pd.Series(sorted(set(first).intersection(second)), dtype=object)
    groups = Groups("the shared ids", {"first": both, "second": both}, pd.DataFrame(index=both.index))
    return pairs_between(groups, "first", "second", [Renaming()] * 2)


def species_by_ids(ids: Sequence[Collection[str]]) -> list[int]:
    """Number the inputs' species, taking those that share their ids as one."""
    firsts = [next(first for first in range(len(ids)) if share_ids(ids[first], own)) for own in ids]
    return pd.factorize(np.array(firsts))[0].tolist()


def distinct_names(species: Sequence[str], files: Sequence[str]) -> list[str]:
    """Name the data sets of one species after their files or, failing that, by number."""
    counts = Counter(species)
    names = [file if counts[name] > 1 else name for name, file in zip(species, files, strict=True)]
    if all(names) and len(set(names)) == len(names):
        return names
    return [f"{name}_{species[: n + 1].count(name)}" if counts[name] > 1 else name for n, name in enumerate(species)]


def is_ortholog_table(source: Any, expression: Any) -> bool:
    """Tell an ortholog table from expression, which is annotated like this other table of it, or hardly at all."""
    if (layout := _layout(source)) is None:
        return False
    texts, n_numbers = layout
    if n_numbers > _MOST_SCORES and "genesp1" not in map(simplify, texts):
        return False
    annotated = len(texts) > 1 + (symbol_column(texts, range(1, len(texts))) is not None)
    return n_numbers < MIN_SAMPLES or (annotated and texts != (_layout(expression) or [None])[0])


def _layout(source: Any) -> tuple[list[str], int] | None:
    """Return the headers of a table's text columns, and how many others it has."""
    if isinstance(source, pd.DataFrame):
        named_rows = not pd.api.types.is_integer_dtype(source.index)
        headers = [""] * named_rows + list(map(str, source.columns))
        numeric = [False] * named_rows + list(map(pd.api.types.is_numeric_dtype, source.dtypes))
    elif not is_location(source) or locate(source).is_dir():
        return None
    else:
        try:
            table = Table(source)
            headers, cells = table.header().cells, table.head[-1].cells
        except (InputError, IndexError):  # it is not text
            return None
        numeric = [is_number(cell) or cell in MISSING - {""} for cell in cells]
    return [header for header, is_numeric in zip(headers, numeric, strict=False) if not is_numeric], sum(numeric)
