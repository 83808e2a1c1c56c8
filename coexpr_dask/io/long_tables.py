"""Long tables, which have a row for each gene in each sample."""

import logging
import re
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coexpr_dask.errors import InputError, examples
from coexpr_dask.io.expression_objects import as_ids
from coexpr_dask.io.options import Preparation
from coexpr_dask.io.table import Body, Table
from coexpr_dask.io.text import MISSING, is_number, number_format, simplify, trim
from coexpr_dask.settings.shared import DECIMAL_MARKS

log = logging.getLogger(__name__)

_GENE = re.compile(r"(ensembl|entrez)?(gene|feature|transcript|probe|protein|target|symbol|entrez)s?(id|name|symbol)?")
_SAMPLE = re.compile(r"(sample|cell|library|run|barcode|variable)s?(id|name)?")
_FEWEST_SAMPLES = 4
MOST_COLUMNS = 60
_HEAD_ROWS = 400

Key = tuple[NDArray[Any], list[str]]  # each row's code, and the ids that they stand for


def read_long_table(table: Table, preparation: Preparation) -> pd.DataFrame | None:
    """Return genes x samples, or None if the table is not long."""
    if len(table.head[-1].cells) > MOST_COLUMNS:
        return None
    header = table.header()
    names = header.cells
    rows = [row.cells for row in table.head if row.line > header.line and not row.is_comment]
    if not rows or any(len(cells) != len(names) for cells in rows):
        return None
    head = list(zip(*rows, strict=True))
    keys, numbers = _candidates(names, head)
    if not keys:
        return None
    marks = DECIMAL_MARKS.get(preparation.decimal or "")
    start = header.line - all(is_number(names[column]) for column in numbers)  # there may be no header
    seen: dict[int, dict[str, int]] = {column: {} for column in keys}
    parts: dict[int, list[NDArray[Any]]] = {column: [] for column in keys}
    for batch in table.batches(Body(start, names, keys), block_bytes=1 << 22):
        for column, texts in zip(keys, batch.texts, strict=True):
            codes, ids = pd.factorize(np.array(texts, object))
            known = seen[column]
            parts[column].append(np.array([known.setdefault(one, len(known)) for one in trim(ids)], np.int32)[codes])
    coded = {column: (np.concatenate(parts.pop(column)), list(seen[column])) for column in keys}
    if (pair := _key_pair(table.name, names, coded, len(numbers))) is None:
        return None
    found = number_format((cell for column in numbers for cell in head[column]), marks)
    if found is None:
        raise table.error("its marks may be decimal or separate thousands. State --decimal point or --decimal comma.")
    numbers = _wanted(names, numbers, preparation.layer)
    values = np.concatenate([batch.numbers for batch in table.batches(Body(start, names, pair[:1], numbers, *found))])
    return _widened(table.name, names, pair, coded, dict(zip(numbers, values.T, strict=True)))


def read_long_frame(name: str, frame: pd.DataFrame, preparation: Preparation) -> pd.DataFrame | None:
    """Return genes x samples, or None if the frame is not long."""
    frame, keys, numbers = _frame_candidates(frame)
    names = [str(column) for column in frame.columns]
    coded = {}
    for column in keys:
        codes, ids = pd.factorize(frame.iloc[:, column], use_na_sentinel=False)
        coded[column] = codes, as_ids(ids)
    if not keys or (pair := _key_pair(name, names, coded, len(numbers))) is None:
        return None
    values = {}
    for column in _wanted(names, numbers, preparation.layer):
        try:
            values[column] = frame.iloc[:, column].to_numpy(np.float64, na_value=np.nan)
        except (ValueError, TypeError) as error:
            raise InputError(f"{name}: column {names[column]} holds text ({error}). Make it NaN for a gap.") from None
    return _widened(name, names, pair, coded, values)


def may_be_long(head: pd.DataFrame) -> bool:
    return bool(_frame_candidates(head)[1])


def _frame_candidates(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[int], list[int]]:
    """Return the frame with any keys of its index as columns, and the columns that could be keys and values."""
    if frame.shape[1] > MOST_COLUMNS or frame.empty:
        return frame, [], []
    labelled = frame.index.name is not None or not pd.api.types.is_integer_dtype(frame.index)
    if frame.index.nlevels > 1 or (labelled and not frame.index.is_unique):
        frame = frame.reset_index(allow_duplicates=True)
    if sum(dtype.kind != "f" for dtype in frame.dtypes) < 2:  # keys are not fractions
        return frame, [], []
    head = [as_ids(column) for _, column in frame.head(_HEAD_ROWS).items()]
    return frame, *_candidates([str(column) for column in frame.columns], head)


def holds_numbers(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells[:50] if cell not in MISSING]
    return 2 * sum(map(is_number, filled)) >= len(filled)


def _candidates(names: Sequence[str], head: Sequence[Sequence[str]]) -> tuple[list[int], list[int]]:
    """Return the columns that could be keys and values, or none if the first rows show a matrix."""
    named = [bool(_GENE.fullmatch(simplify(name)) or _SAMPLE.fullmatch(simplify(name))) for name in names]
    keys = [column for column, cells in enumerate(head) if named[column] or not holds_numbers(cells)]
    numbers = [column for column in range(len(names)) if column not in keys]
    if len(keys) < 2 or not numbers:
        return [], []
    if len(numbers) >= _FEWEST_SAMPLES:  # a matrix with annotation must not be read twice
        repeating = [column for column in keys if 2 * len(set(head[column])) <= len(head[column])]
        if repeating != keys and not any(_SAMPLE.fullmatch(simplify(names[column])) for column in repeating):
            return [], []
    return keys, numbers


def _key_pair(name: str, names: Sequence[str], keys: Mapping[int, Key], numbers: int) -> list[int] | None:
    """Find the columns of genes and of samples: both repeat, and together they tell the rows apart."""
    height = len(next(iter(keys.values()))[0])
    if any(2 * len(ids) > height for _, ids in keys.values()):
        return None

    def places(pair: Sequence[int]) -> pd.Index:
        return pd.Index(keys[pair[0]][0].astype(np.int64) * len(keys[pair[1]][1]) + keys[pair[1]][0])

    def fit(pair: Sequence[int]) -> tuple[int, int]:
        return places(pair).nunique(), -len(keys[pair[0]][1]) * len(keys[pair[1]][1])

    def gene_likeness(column: int) -> tuple[bool, bool, int]:
        simple = simplify(names[column])
        return not _SAMPLE.fullmatch(simple), bool(_GENE.fullmatch(simple)), len(keys[column][1])

    ids_first = sorted(keys, key=lambda column: not simplify(names[column]).endswith("id"))
    pair = sorted(max(combinations(ids_first, 2), key=fit), key=gene_likeness, reverse=True)
    repeats = np.flatnonzero(places(pair).duplicated())
    named = _SAMPLE.fullmatch(simplify(names[pair[1]])) and 10 * len(repeats) < height
    crossed = not len(repeats) and len(keys[pair[1]][1]) >= _FEWEST_SAMPLES and -fit(pair)[1] <= 2 * height
    if numbers >= _FEWEST_SAMPLES and not (named or crossed):  # a matrix whose ids repeat
        return None
    if len(repeats):
        gene, sample = (f"{names[column]} {keys[column][1][keys[column][0][repeats[0]]]}" for column in pair)
        raise InputError(
            f"{name} is a long table, but {gene} has several rows for {sample}. "
            "Keep one row for each gene and sample, and name each sample in a single column."
        )
    return pair


def _wanted(names: Sequence[str], numbers: list[int], layer: str | None) -> list[int]:
    return [column for column in numbers if names[column] == layer] or numbers


def _widened(
    name: str, names: Sequence[str], pair: list[int], keys: Mapping[int, Key], values: Mapping[int, NDArray[Any]]
) -> pd.DataFrame:
    (rows, genes), (columns, samples) = keys[pair[0]], keys[pair[1]]
    measures = [column for column, one in values.items() if len(values) == 1 or _is_measure(one, rows, columns)]
    if len(measures) != 1:
        listed = examples((names[column] for column in measures or values), 8)
        raise InputError(f"{name} is a long table with several columns of values: {listed}. Name one with --layer.")
    measure = values[measures[0]]
    absent = len(genes) * len(samples) - len(measure)
    if absent > 9 * len(measure) or (absent and (measure > 0).all() and (measure == np.round(measure)).all()):
        raise InputError(
            f"{name} is a long table with no row for {absent:,} pairs of gene and sample, which may be zeros or gaps. "
            f"Gene {genes[np.bincount(rows).argmin()]!r} and sample {samples[np.bincount(columns).argmin()]!r} have "
            "the fewest. Mend the ids, or add the rows, with 0 or NA (in R: tidyr::complete)."
        )
    used = (names[column] for column in (*pair, *measures))
    log.warning("%s: read as a long table, with genes in %s, samples in %s and values in %s", name, *used)
    matrix = np.full((len(genes), len(samples)), np.nan)
    matrix[rows, columns] = measure
    return pd.DataFrame(matrix, genes, samples, copy=False)


def _is_measure(values: NDArray[Any], *keys: NDArray[Any]) -> bool:
    """Say whether a column is more than a row number, or a property of the gene or of the sample."""
    if (np.diff(values) == 1).all():
        return False
    for codes in keys:
        one_each = np.empty(codes.max() + 1)
        one_each[codes] = values
        if np.array_equal(one_each[codes], values, equal_nan=True):
            return False
    return True
