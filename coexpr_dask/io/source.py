"""Expression on its way in: a stream of row blocks, and the checks that every stream must pass."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from coexpr_dask.errors import InputError, examples
from coexpr_dask.io.ids import EXCEL_SPOILED, duplicate_error
from coexpr_dask.io.odd_rows import OddRows
from coexpr_dask.io.text import trim

log = logging.getLogger(__name__)

ID_COLUMNS = ("geneid", "ensemblgeneid", "genestableid", "featureid", "targetid", "trackingid", "idref", "gene", "id")
_SUMMARY_ROW = re.compile(
    r"(__)?(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
    r"|N_(unmapped|multimapping|noFeature|ambiguous)|(?i:(grand )?totals?:?|sum)"
)
_LARGEST_VALUE = 1e300  # sums then stay finite
_EXCEL_DAY = re.compile(r"(3[6-9]|4\d)\d{3}")  # a date from 1998 on, shown as a number
_SUSPECT_ID = re.compile("|".join(one.pattern for one in (_SUMMARY_ROW, EXCEL_SPOILED, _EXCEL_DAY)))
_NO_NAME = frozenset({"NA", "N/A", "#N/A", "NaN", "<NA>", "NULL", "None", "null", "-", "--", "---", ".", "?"})
_REVIEWED_VALUES, _REVIEWED_ROWS = 1 << 18, (60, 1000)

# Given the columns' names, some rows and the number of all rows, it says which columns are not expression, and why.
Review = Callable[[Sequence[str], NDArray[np.float64], int], dict[int, str]]


class Block(NamedTuple):
    ids: list[str]
    values: NDArray[np.float64]
    lines: Sequence[int] | NDArray[np.int64] | None = None  # in the file; by default rows are counted


@dataclass
class Source:
    name: str
    columns: list[str]
    blocks: Iterator[Block]
    samples_in_rows: bool = False
    review: Review | None = None
    faults: dict[int, InputError] = field(default_factory=dict)  # of columns, which count if they prove to be samples
    surplus: "Surplus" = field(default_factory=lambda: Surplus(set(), set()))
    symbols: dict[str, str] = field(default_factory=dict)  # by gene; whole once the blocks have been read


class Surplus(NamedTuple):
    """What a source has yielded, and only at its end is known not to belong."""

    columns: set[int]
    ids: set[str]

    def removed_from(self, name: str, columns: Sequence[str], blocks: Iterable[Block]) -> Source:
        kept = [place for place in range(len(columns)) if place not in self.columns]

        def without(block: Block) -> Block:
            rows = [row for row, one in enumerate(block.ids) if one not in self.ids]
            return Block([block.ids[row] for row in rows], block.values[np.ix_(rows, kept)])

        return Source(name, [columns[place] for place in kept], map(without, blocks))


def checked(source: Source, *, allow_duplicates: bool = False, transposed: bool = False) -> Source:
    """Trim ids and drop summary rows; refuse empty or repeated ids and infinite values."""
    row_noun, column_noun = ("sample", "gene") if source.samples_in_rows else ("gene", "sample")
    columns = trim(source.columns)
    if not columns:
        raise InputError(f"{source.name}: there are no {column_noun}s.")
    if "" in columns:
        raise InputError(f"{source.name}: {column_noun} column {columns.index('') + 1} has no name. Give it one.")
    repeated = [column for column, count in Counter(columns).items() if count > 1]
    if repeated and not (allow_duplicates and source.samples_in_rows):
        raise InputError(f"{source.name}: {column_noun} {examples(repeated)} appears more than once. Rename one.")
    unique = source.samples_in_rows or not allow_duplicates
    blocks = _checked_blocks(source, row_noun, unique, OddRows(not (transposed or source.samples_in_rows)))
    return replace(source, columns=columns, blocks=_reviewed(source, columns, blocks) if source.review else blocks)


def _reviewed(source: Source, columns: list[str], blocks: Iterator[Block]) -> Iterator[Block]:
    """Pass the blocks on, keeping evenly spaced rows for the review: the top of a sorted table misleads."""
    most = int(np.clip(_REVIEWED_VALUES // len(columns), *_REVIEWED_ROWS))
    kept, step, n_rows = np.empty((0, len(columns))), 1, 0
    for block in blocks:
        while (n_rows + len(block.ids)) // step > most:
            kept, step = kept[::2], 2 * step
        kept, n_rows = np.concatenate([kept, block.values[-n_rows % step :: step]]), n_rows + len(block.ids)
        yield block
    assert source.review
    aside = source.review(columns, kept, n_rows)
    for place in source.faults.keys() - aside.keys():
        raise source.faults[place]
    if aside:
        listed = examples((f"{columns[place]} ({aside[place]})" for place in sorted(aside)), 8)
        log.warning("%s: columns that are not expression were set aside: %s", source.name, listed)
        source.surplus.columns.update(aside)


def _checked_blocks(source: Source, noun: str, unique: bool, odd: OddRows) -> Iterator[Block]:
    seen: dict[str, int] = {}
    trimmed, summary, mangled, days, unnamed, first_gaps = (list[str]() for _ in range(6))
    rows = gaps = 0
    unit = "row"
    for untrimmed, values, given_lines in source.blocks:
        unit = "row" if given_lines is None else "line"
        lines = range(rows + 1, rows + len(values) + 1) if given_lines is None else np.asarray(given_lines).tolist()
        rows += len(values)
        ids, keep = trim(untrimmed), []
        if plain := ids == untrimmed and _are_plain(ids, seen):
            seen.update(zip(ids, lines, strict=True))
        for place, (name, line) in enumerate(() if plain else zip(ids, lines, strict=True)):
            if not name:
                raise InputError(f"{source.name}, {unit} {line}: the {noun} id is empty. Fill it in or remove the row.")
            if _SUMMARY_ROW.fullmatch(name):
                summary.append(name)
                continue
            if name != untrimmed[place]:
                trimmed.append(name)
            if name in _NO_NAME and (name in seen or not name.isalpha()):  # a lone NA may be the fly's gene
                source.surplus.ids.update({name} & seen.keys())
                unnamed.append(f"{name} ({unit} {line})")
                continue
            if name[0].isdigit() or "-" in name:
                spoiled = mangled if EXCEL_SPOILED.fullmatch(name) else days if _EXCEL_DAY.fullmatch(name) else None
                if spoiled is not None:
                    spoiled.append(f"{name} ({unit} {line})")
                    if name in seen and (spoiled is mangled or _mostly_named(seen)):  # MARCH1 and MARC1 are two genes
                        name = ids[place] = f"{name} ({unit} {line})"
            if seen.setdefault(name, line) != line and unique:
                raise duplicate_error(source.name, f"{name} on {unit}s {seen[name]} and {line}", noun)
            keep.append(place)
        if not -_LARGEST_VALUE <= values.min(initial=0) <= values.max(initial=0) <= _LARGEST_VALUE:
            if (infinite := np.argwhere(np.abs(values) > _LARGEST_VALUE)).size:
                place, column = infinite[0]
                raise InputError(
                    f"{source.name}, {unit} {lines[place]}: {ids[place]} has an infinite or absurdly large value "
                    f"({values[place, column]}) in column {source.columns[column]}. "
                    "If it is the log of 0, take log2(x + 1) or give the linear values."
                )
            gaps += int(np.isnan(values).sum())
            first_gaps += [f"{unit} {lines[place]}" for place in np.flatnonzero(np.isnan(values).any(axis=1))[:4]]
        block = (
            Block(ids, values)
            if plain or len(keep) == len(ids)
            else Block([ids[place] for place in keep], values[keep])
        )
        odd.add(block.ids, block.values)
        yield block
    if not seen:
        raise InputError(f"{source.name}: there are no {noun}s, only a header.")
    n_unnamed = len(unnamed) + len(source.surplus.ids)
    summary += (others := odd.ids())
    source.surplus.ids.update(others)
    mangled += days if days and _mostly_named(seen) else []
    for count, found, what in (
        (
            len(mangled),
            mangled,
            "ids look like dates or numbers made by Excel; they match no real name, and stay apart",
        ),
        (n_unnamed, unnamed, "rows have no name, and were left out"),
        (len(trimmed), trimmed, "ids had spaces around them and were trimmed"),
        (len(summary), summary, "summary rows were dropped"),
        (gaps, first_gaps, "missing values are kept as gaps"),
    ):
        if count:
            log.warning("%s: %s %s: %s", source.name, f"{count:,}", what, examples(found))


def _are_plain(ids: list[str], seen: dict[str, int]) -> bool:
    """Say whether these ids are all new, and none needs a closer look."""
    distinct = set(ids)
    if len(distinct) < len(ids) or not (seen.keys().isdisjoint(distinct) and distinct.isdisjoint({"", *_NO_NAME})):
        return False
    return not any(map(_SUSPECT_ID.fullmatch, ids))


def _mostly_named(ids: Iterable[str]) -> bool:
    """Say whether these are names, among which a number stands out; Entrez ids are all numbers."""
    return 10 * sum(map(str.isdecimal, listed := list(ids))) < len(listed)
