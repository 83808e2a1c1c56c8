"""Layouts of expression tables: where the header is, and what the programs that write them add."""

import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from coexpr_dask.blocks.plan import MemoryPlan
from coexpr_dask.errors import InputError
from coexpr_dask.io.columns import Columns, choose_columns, kind_of
from coexpr_dask.io.options import Preparation
from coexpr_dask.io.source import ID_COLUMNS, Block, Source
from coexpr_dask.io.symbols import symbols_of
from coexpr_dask.io.table import BLOCK_BYTES, Body, Row, Table
from coexpr_dask.io.text import MISSING, is_number, number_format, parse_number, simplify
from coexpr_dask.settings.shared import DECIMAL_MARKS

_CELLS_EXAMINED = 8000
_BYTES_PER_TEXT_BYTE = 20  # text, Arrow's index of it, and columns and rows of float64, at two characters a cell
_BAM = re.compile(r"^(?:.*[/\\])?(.+?)(?:[._]?Aligned.*|\.sorted)?\.[bs]am$")
_MAY_BE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def read_table(table: Table, preparation: Preparation, plan: MemoryPlan) -> Source:
    decimal = DECIMAL_MARKS.get(preparation.decimal or "")
    header, rows = _split_header(table)
    gct = _gct_sizes(table)
    rows = rows[gct[3] if gct else 0 :][: max(12, _CELLS_EXAMINED // len(header.cells))]
    if not rows:
        raise table.error("there are no genes, only a header.")
    width = statistics.mode(len(row.cells) for row in rows)
    names = header.cells
    ends_in_delimiter = names[-1] and not any(row.cells[-1] for row in rows)  # each row does, but not the header
    if len(names) == width - 1 and not ends_in_delimiter and simplify(names[0]) not in ID_COLUMNS:
        names = ["", *names]  # R's write.table names no id column
    names = names + [""] * (width - len(names))
    padded = (row.cells + [""] * (len(names) - len(row.cells)) for row in rows)
    columns = list(zip(*padded, strict=False))[: len(names)]
    names = _sample_names(table, names)
    chosen = choose_columns(
        table.name, names, list(map(kind_of, columns)), preparation, columns[0], gct[2] if gct else 0
    )
    _require_names(table, header, names[chosen.id_column], [names[column] for column in chosen.values])
    strict = sorted(set(chosen.values) - set(chosen.lenient))
    cells = [cell for column in chosen.values for cell in columns[column]]
    if (found := number_format(cells, decimal)) is None:
        raise _ambiguous_mark(table, next(cell for cell in cells if "." in cell or "," in cell))
    if (
        gct
        and chosen.symbol_column is None
        and 1 not in (chosen.id_column, *chosen.values)
        and not any(" " in cell for cell in columns[1])
    ):
        chosen = replace(chosen, symbol_column=1)  # GTEx has them under Description
    texts = [column for column in (chosen.id_column, *chosen.lenient, chosen.symbol_column) if column is not None]
    body = Body(rows[0].line - 1 if gct else header.line, names, texts, strict, *found)
    body = replace(body, of_samples=True)
    faults: dict[int, InputError] = {}
    symbols: dict[str, str] = {}
    blocks = _blocks(table, body, plan, chosen, faults, symbols)
    marked = [cell for cell in cells if found[0] in cell]
    if not decimal and not found[1] and marked and all(map(_MAY_BE_THOUSANDS.fullmatch, marked)):
        blocks = _settling_the_mark(table, blocks, marked[0])
    samples = [names[column] for column in chosen.values]
    return Source(table.name, samples, blocks, review=chosen.review, faults=faults, symbols=symbols)


def _settling_the_mark(table: Table, blocks: Iterator[Block], example: str) -> Iterator[Block]:
    """The top of the table has only numbers like 3,479, as counts sorted by size do. Let the rest decide."""
    settled, bare, total, largest = False, 0, 0, 0.0
    for block in blocks:
        sizes = np.abs(block.values)
        fraction = sizes % 1 > 0
        settled = settled or bool((fraction & ((sizes < 1) | (sizes > 1000) | (sizes.round(3) != sizes))).any())
        bare, total = bare + int((~fraction & (sizes > 30)).sum()), total + sizes.size
        largest = np.fmax.reduce(sizes, None, initial=largest)
        yield block
    if not settled and (("," in example and largest > 30) or bare > total / 100):
        raise _ambiguous_mark(table, example)


def _ambiguous_mark(table: Table, cell: str) -> InputError:
    return table.error(
        f"in numbers like {cell} the mark may be a decimal mark or separate thousands. "
        "State the decimal mark with --decimal point or --decimal comma."
    )


def _split_header(table: Table) -> tuple[Row, list[Row]]:
    """The header is the first row that fills most of the table's width; titles and comments do not."""
    plain = [row for row in table.head if not row.is_comment]
    if _marked(table, "!series_") and len(plain) < 2:
        raise table.error(
            "this GEO series matrix holds no values. For RNA-seq they are in the series' supplementary files."
        )
    usual = statistics.median_high(row.filled for row in plain) if plain else 0
    if usual < 2:
        raise table.error("no table was found. Expected a header, then a gene id and its values on each line.")
    candidates = plain[1:] if _gct_sizes(table) else plain
    header = next((row for row in candidates if row.filled > max(1, usual // 2)), plain[0])
    above = table.head[table.head.index(header) - 1]
    if above.line < header.line and above.is_comment and above.filled > 1 and not _marked(table, "!series_"):
        looks_like_data = 2 * sum(map(is_number, header.cells)) >= header.filled
        if looks_like_data and len(above.cells) == len(header.cells):  # a header that begins with #
            header = above
    rows = [row for row in plain if row.line > header.line]
    if not rows:
        raise table.error("there are no genes, only a header.")
    return header, rows


def _require_names(table: Table, header: Row, id_name: str, samples: Sequence[str]) -> None:
    """Samples may be named by numbers, but then the id column must be named as one."""
    numeric = 2 * sum(is_number(name) or name in MISSING for name in samples) > len(samples)
    known = simplify(id_name) in ("", "genes", "name", "genename", "symbol", "genesymbol", "sample", *ID_COLUMNS)
    if numeric and not known:
        raise table.error(
            f"the header looks like data ({id_name}, {samples[0]}, ...). Add a line of sample names above it or, "
            "if these are the names, call the first column 'gene'.",
            header.line,
        )


def _sample_names(table: Table, names: list[str]) -> list[str]:
    """Prefer GEO's titles to accessions, and featureCounts' samples to their BAM paths, where they are unique."""
    titles = _marked(table, "!sample_title")
    better = [names[0], *titles.cells[1:]] if titles else [_BAM.sub(r"\1", name) for name in names]
    return better if len(better) == len(names) and len(set(better)) == len(set(names)) else names


def _marked(table: Table, prefix: str) -> Row | None:
    return next((row for row in table.head if row.cells[0].lower().startswith(prefix)), None)


def _gct_sizes(table: Table) -> list[int] | None:
    """Return what a GCT file declares: its genes, its samples, and its columns and rows of metadata."""
    if len(table.head) > 1 and table.head[0].cells[0] in ("#1.2", "#1.3") and table.head[1].cells[0].isdecimal():
        return [int(cell) if cell.isdecimal() else 0 for cell in [*table.head[1].cells, "", "", ""][:4]]
    return None


def _blocks(
    table: Table, body: Body, plan: MemoryPlan, chosen: Columns, faults: dict[int, InputError], symbols: dict[str, str]
) -> Iterator[Block]:
    threads = min(plan.threads, 4)  # one reader feeds them
    # Small blocks keep the threads even, but each costs something for every column.
    block_bytes = min(
        BLOCK_BYTES, max(1 << 21, len(body.names) << 13), plan.pool // (_BYTES_PER_TEXT_BYTE * (threads + 1))
    )
    found = 0
    for batch in table.batches(body, threads=threads, block_bytes=block_bytes):
        found += len(batch.lines)
        values = batch.numbers
        for column, cells in sorted(zip(chosen.lenient, batch.texts[1:], strict=False)):
            numbers = [parse_number(cell, body.decimal, body.grouped) for cell in cells]
            values = np.insert(values, place := chosen.values.index(column), np.array(numbers, float), axis=1)
            if None in numbers and place not in faults:
                row = numbers.index(None)
                faults[place] = table.error(
                    f"column {body.names[column]} holds {cells[row][:40]!r}, which is not a number. Mend the cell, "
                    "write NA for a gap or, if the column is not a sample, leave it out with --drop-samples.",
                    batch.lines[row],
                )
        if chosen.symbol_column is not None:
            symbols |= symbols_of(batch.texts[0], batch.texts[-1])
        yield Block(batch.texts[0], values, batch.lines)
    # GEO counts the rows of each sample, so the table has at least as many as any of them.
    geo, gct = _marked(table, "!sample_data_row_count"), _gct_sizes(table)
    declared = gct[0] if gct else max((int(cell) for cell in (geo.cells if geo else ()) if cell.isdecimal()), default=0)
    if declared > found or (gct and declared != found):
        raise table.error(f"{declared} rows are declared and {found} found. Copy the file again, or mend the count.")
