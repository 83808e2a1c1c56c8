"""Tables of text whose columns are known by name."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from coexpr_dask.blocks.locations import is_location
from coexpr_dask.errors import InputError, examples
from coexpr_dask.io.table import Table
from coexpr_dask.io.text import simplify, trim


def read_records(
    source: Any, what: str, needed: Mapping[str, Sequence[str]], optional: Sequence[str] | None = None
) -> tuple[str, pd.DataFrame]:
    """Return the name of a file or DataFrame, and its ``needed`` columns, each found by its name or by an alias.

    The ``optional`` columns follow, or by default all others. Rows that leave a needed cell blank are dropped.
    """
    if is_location(source):
        table = Table(source)
        header = table.header([simplify(name) for column, aliases in needed.items() for name in (column, *aliases)])
        what, names = table.name, header.cells
    else:
        names = list(map(str, source.columns))
    simple, places = list(map(simplify, names)), {}
    for column, aliases in needed.items():
        found = [simple.index(name) for name in map(simplify, (column, *aliases)) if name in simple]
        if not found:
            raise InputError(f"{what} needs a column named {column}. It has: {examples(names, 8)}")
        places[column] = found[0]
    if optional is None:
        places |= {name: place for place, name in enumerate(names) if name and place not in places.values()}
    else:
        places |= {name: simple.index(simplify(name)) for name in optional if simplify(name) in simple}
    if is_location(source):
        frame = table.frame(header, list(places.values()))
    else:
        frame = as_text(source.iloc[:, list(places.values())])
    frame = frame.set_axis(list(places), axis=1)
    return what, frame[(frame[list(needed)] != "").all(axis=1)].reset_index(drop=True)


def as_text(frame: pd.DataFrame) -> pd.DataFrame:
    """Return a DataFrame's cells as a file would give them: trimmed text, and blank where missing."""
    return frame.astype(object).where(frame.notna(), "").astype(str).apply(trim)
