"""What the top of a table says of its columns: which holds the ids, and which may be samples."""

import logging
import re
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from coexpr_dask.errors import InputError, examples
from coexpr_dask.io.affixes import shape
from coexpr_dask.io.column_names import ANNOTATION_OR_SAMPLE
from coexpr_dask.io.odd_columns import odd_genes, odd_samples, two_measures_error
from coexpr_dask.io.options import Preparation
from coexpr_dask.io.samples import matches, wanted_samples
from coexpr_dask.io.source import ID_COLUMNS, Review
from coexpr_dask.io.symbols import symbol_column
from coexpr_dask.io.text import MISSING, is_number, simplify, unplain

log = logging.getLogger(__name__)

# Names only spare a second look at the usual columns. The values decide for all others.
_USUAL_RESULTS = {
    *("basemean", "logfc", "log2fc", "log2foldchange", "lfcse", "pvalue", "padj", "fdr", "logcpm", "aveexpr"),
    *("adjpval", "qvalue", "teststat"),
}
_USUAL_ANNOTATION = {
    *ID_COLUMNS,
    *_USUAL_RESULTS,
    *("name", "genename", "symbol", "genesymbol", "description", "transcriptid", "transcriptids", "entrezid"),
    *("entrezgeneid", "chr", "chrom", "chromosome", "seqnames", "strand", "width", "length"),
    *("genelength", "effectivelength", "efflength", "gccontent", "biotype", "genebiotype", "genetype", "sum"),
    *("mean", "average"),
}
_MEASURE = re.compile(
    r"(?<![a-z])((read|est|expected)?counts?|reads|raw|norm(ali[sz]ed)?|[fr]pkm|[tc]pm|(?-i:[Cc]ov|COV)|intensity|lfq|ibaq)"
    r"(?![a-z])",  # CoV is a virus
    re.IGNORECASE,
)
_MOST_LENIENT = 8

# `mixed` is numbers with some text; `codes` is a few whole numbers, after which text such as X may yet come.
ColumnKind = Literal["number", "text", "empty", "counter", "mixed", "codes"]


@dataclass(frozen=True)
class Columns:
    id_column: int
    values: list[int]  # the columns to read as numbers
    lenient: list[int]  # of those, the ones whose text is a fault only if they prove to be samples
    review: Review | None  # the second look, at their values
    symbol_column: int | None


def kind_of(cells: Sequence[str]) -> ColumnKind:
    """Tell what a column holds from its first cells."""
    filled = [cell for cell in cells if cell not in MISSING]
    if not filled:
        return "text" if cells and set(cells) == {"na"} else "empty"
    if filled[0] in ("0", "1") and filled == [str(int(filled[0]) + step) for step in range(len(cells))]:
        return "counter"
    distinct = set(filled)
    # A sample with failed formulae in it must stay one, and be refused.
    words = {cell for cell in unplain(distinct) if not (is_number(cell) or cell.startswith("#"))}
    if not words:
        return "codes" if 3 * len(distinct) < len(filled) and all(map(str.isdecimal, distinct)) else "number"
    varied = len(words) > 2 and 20 * sum(cell in words for cell in filled) > len(filled)
    return "text" if varied or len(distinct - words) <= 1 else "mixed"


def choose_columns(
    name: str,
    headers: Sequence[str],
    kinds: Sequence[ColumnKind],
    preparation: Preparation,
    first_cells: Sequence[str],
    metadata: int = 0,
) -> Columns:
    """Choose the columns to read. The file may have declared that ``metadata`` columns follow its first."""
    first, id_column = _id_column(headers, kinds)
    if kinds[id_column] in ("number", "codes") and _named_like_another(headers, id_column):
        raise InputError(
            f"{name}: the first column, {headers[id_column]}, looks like values, so the rows have no ids. Export the "
            "table with its row names or, if these are the ids, call the column 'gene'."
        )
    others = [
        column
        for column in range(max(first, metadata and metadata + 1), len(headers))
        if column != id_column and (headers[column] or kinds[column] != "empty")
    ]
    texts = [column for column in range(first, len(headers)) if column != id_column and kinds[column] == "text"]
    symbols = None if preparation.transpose else symbol_column(headers, texts)
    if preparation.transpose:  # the samples are rows, and are chosen later
        others = [column for column in others if not matches(headers[column], preparation.drop_samples or ())]
    elif preparation.sample_sheet is not None or preparation.samples or preparation.drop_samples:
        wanted = set(wanted_samples(name, [headers[column] for column in others], preparation, first_cells))
        others = [column for column in others if headers[column] in wanted]
        if preparation.sample_sheet is not None or wanted <= set(preparation.samples or ()):  # each one was named
            return Columns(id_column, others, [], None, None if symbols in others else symbols)
    usual = _USUAL_ANNOTATION | ANNOTATION_OR_SAMPLE if preparation.transpose else _USUAL_ANNOTATION
    values = [one for one in others if kinds[one] != "text" and simplify(headers[one]) not in usual]
    values = [one for one in values if kinds[one] == "number" or simplify(headers[one]) not in ANNOTATION_OR_SAMPLE]
    if all(kinds[column] == "empty" or simplify(headers[column]) in ANNOTATION_OR_SAMPLE for column in values):
        raise InputError(f"{name}: no column holds numbers. Expected gene ids, then one column for each sample.")
    if annotation := sorted(set(others) - {*values, symbols}):
        listed = examples((headers[column] for column in annotation), 8)
        log.warning("%s: columns that are not expression were set aside: %s", name, listed)
    trusting = bool(preparation.samples)
    if preparation.transpose:
        texts = [column for column in annotation if kinds[column] == "text"]
        review = partial(odd_genes, name, trusting, _beside_text(values, texts))
    else:
        results = [bisect(values, one) - 0.5 for one in annotation if simplify(headers[one]) in _USUAL_RESULTS]
        review = partial(odd_samples, name, trusting, results)
        if not trusting:
            _refuse_two_measures(name, [headers[column] for column in values])
    lenient = [[column for column in values if kinds[column] == kind] for kind in ("mixed", "codes")]
    forgiven = [one for few in lenient if len(few) <= _MOST_LENIENT for one in few]
    return Columns(id_column, values, forgiven, review, symbols)


def _id_column(headers: Sequence[str], kinds: Sequence[ColumnKind]) -> tuple[int, int]:
    """Return the first column that is not blank or row numbers, and the column of ids."""
    simple = [simplify(header) for header in headers]
    first = next((column for column, kind in enumerate(kinds) if kind != "empty"), 0)
    if kinds[first] == "counter" and list(kinds[first + 1 : first + 2]) == ["text"]:
        first += 1
    named = [simple.index(known) for known in ID_COLUMNS if known in simple]
    named = [column for column in named if column == first or (kinds[column] != "counter" and column > first)]
    return first, named[0] if named and (simple[first] or named[0] == first) else first


def _named_like_another(headers: Sequence[str], column: int) -> bool:
    """Say whether a header and the next differ only in their numbers, as leaf_1 and leaf_2 do."""
    shapes = list(map(shape, headers[column : column + 2]))
    return shapes.count(shapes[0]) == 2 and shapes[0] not in ("", "0")


def _beside_text(values: list[int], texts: list[int]) -> set[int]:
    """Return the places in ``values`` of columns that lie beyond a text column, as seen from the middle."""
    middle = values[len(values) // 2]
    left = max((column for column in texts if column < middle), default=-1)
    right = min((column for column in texts if column > middle), default=values[-1] + 1)
    return {place for place, column in enumerate(values) if not left < column < right}


def _refuse_two_measures(name: str, headers: Sequence[str]) -> None:
    """Refuse names like leaf_count and leaf_fpkm, whose values need not follow from each other."""
    by_stem: dict[str, dict[str, str]] = {}
    for header in headers:
        measure = "".join(found[0].lower() for found in _MEASURE.finditer(header))
        by_stem.setdefault(simplify(_MEASURE.sub("", header)), {})[measure] = header
    twins = [list(measures.values()) for measures in by_stem.values() if len(measures) > 1]
    if len(twins) > 1:
        raise two_measures_error(name, *twins[0][:2])
