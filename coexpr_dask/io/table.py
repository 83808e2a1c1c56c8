"""One reader for every table: delimited text, compressed or not, and spreadsheets.

It knows rows, cells and line numbers. What the columns mean is the business of the layouts.
"""

import csv
import io
import re
import statistics
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from coexpr_dask.blocks.locations import PathLike, locate
from coexpr_dask.errors import InputError
from coexpr_dask.io.known_formats import known_by_ending, known_by_start
from coexpr_dask.io.packing import unpacked
from coexpr_dask.io.text import MISSING, parse_number, simplify, trim
from coexpr_dask.io.workbooks import WORKBOOK, read_sheet

LONGEST_LINE = 32_000_000  # characters; a header of a million cells fits
_MOST_CELLS = 2_000_000  # in a line
_LONGEST_CELL = 1_000_000  # characters without a space or delimiter
_DELIMITERS = "\t;,| "
_ENCODINGS = {"utf_8": "utf_8_sig", "utf_16": "utf_16", "cp1252": "cp1252"}  # the first that fits is taken
_UNDECIDED = "latin_1"  # keeps the bytes of a file that begins as ASCII
_HEAD_BYTES = 1 << 18
_HEAD_LINES = (12, 400)  # at least, at most
BLOCK_BYTES = 1 << 24
_IRREGULAR = re.compile(r'\n *[#!"]')  # a comment, or a quote after a space

csv.field_size_limit(max(csv.field_size_limit(), 2 * LONGEST_LINE))  # an orthogroup's genes share one cell


class Row:
    def __init__(self, line: int, untrimmed: list[str]) -> None:
        self.line = line
        self.untrimmed = untrimmed
        self.cells = list(map(str.strip, untrimmed))

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith(("#", "!"))


@dataclass(frozen=True)
class Body:
    """Where a table's data begin, and which columns to take as text and as numbers."""

    after_line: int
    names: Sequence[str]  # of all columns
    texts: Sequence[int]
    numbers: Sequence[int] = ()
    decimal: str = "."
    grouped: bool = False  # whether the other mark may separate thousands
    ragged: bool = False  # whether empty cells may be left off the end of a row
    of_samples: bool = False  # whether each column of numbers is a sample


class Batch(NamedTuple):
    lines: NDArray[np.int64]
    texts: list[list[str]]  # untrimmed
    numbers: NDArray[np.float64]


class Table:
    """A file of rows and cells. ``head`` holds its first rows that are not blank; ``batches`` streams the rest."""

    def __init__(self, path: PathLike, sheet: str | None = None) -> None:
        self.name = str(path)
        self.path = existing_file(path)
        self._sheet: list[Row] | None = None
        with unpacked(self.name, self.path) as stream:
            start = stream.read(_HEAD_BYTES)
            if start.startswith(WORKBOOK):
                stream.seek(0)
                rows = (Row(*row) for row in read_sheet(self.name, stream, sheet))
                self._sheet = [row for row in rows if row.filled]
        if self._sheet is None:
            if known := known_by_start(start[:4096]):
                raise self.error(known)
            self._encoding = _UNDECIDED if start.isascii() and b"\0" not in start else self._detect_encoding(start)
            lines = self._head_lines()
            self.delimiter = _detect_delimiter(lines)
            self.head = list(self._split(lines, 0))
        else:
            self.head = self._sheet[: _HEAD_LINES[1]]
        if not self.head:
            raise self.error("the file is empty.")
        if self.head[0].cells[0].lower().startswith(("<!doctype", "<html", "<?xml")):
            raise self.error(
                "this is a web page (HTML) or XML, not a table. Download the file again or, if Excel opens it, "
                "save it from there as TSV."
            )

    def error(self, message: str, line: int | None = None) -> InputError:
        return InputError(f"{self.name}{f', line {line}' if line else ''}: {message}")

    def frame(self, header: Row, columns: Sequence[int] | None = None, *, has_header: bool = True) -> pd.DataFrame:
        """Return the trimmed text of the rows below ``header``, indexed by line number."""
        names = header.cells
        columns = range(len(names)) if columns is None else columns
        body = Body(header.line if has_header else header.line - 1, names, columns, ragged=True)
        frames = [
            pd.DataFrame({column: trim(text) for column, text in zip(columns, texts, strict=True)}, lines, dtype=object)
            for lines, texts, _ in self.batches(body)
        ]
        frame = pd.concat(frames) if frames else pd.DataFrame(columns=list(columns), dtype=object)
        return frame.set_axis([names[column] for column in columns], axis=1)

    def header(self, key_columns: Collection[str] = ()) -> Row:
        """Find the header of a table of text: the first row to name a key column, or else the first full row."""
        rows = [row for row in self.head if not row.is_comment] or self.head
        usual = statistics.mode(row.filled for row in reversed(rows))
        keyed = (row for row in self.head if key_columns and row.filled > 1)
        named = (row for row in keyed if not set(map(simplify, row.cells)).isdisjoint(key_columns))
        header = next(named, None) or next(row for row in rows if row.filled >= min(usual, 2))
        below = [row for row in rows if row.line > header.line]
        if below and all(len(row.cells) == len(header.cells) + 1 and row.cells[-1] for row in below):
            return Row(header.line, ["", *header.cells])  # R's write.table leaves the row names unnamed
        return header

    def rows(self) -> Iterator[Row]:
        """Yield every row that is not blank, for a table whose rows differ in length."""
        if self._sheet is not None:
            yield from self._sheet
            return
        line = 0
        for block in self._blocks(_HEAD_BYTES):
            yield from self._split(lines := _lines(block), line)
            line += len(lines)

    def batches(self, body: Body, *, threads: int = 1, block_bytes: int = BLOCK_BYTES) -> Iterator[Batch]:
        if self._sheet is not None:
            yield self._convert((row for row in self._sheet if row.line > body.after_line), body)
            return
        line = body.after_line
        for block, batch in self._parsed_blocks(body, threads, block_bytes):
            if batch is None:
                lines = _lines(block)
                yield self._convert(self._split(lines, line), body)
                line += len(lines)
            else:
                yield batch._replace(lines=batch.lines + line)
                line += len(batch.lines)

    def _parsed_blocks(self, body: Body, threads: int, block_bytes: int) -> Iterator[tuple[bytes, Batch | None]]:
        with ThreadPoolExecutor(threads) as pool:
            queue: deque[tuple[bytes, Future[Batch | None]]] = deque()
            for block in self._blocks(block_bytes, skip_lines=body.after_line):
                queue.append((block, pool.submit(self._parse_regular, block, body)))
                if len(queue) > threads:
                    oldest, parsed = queue.popleft()
                    yield oldest, parsed.result()
            yield from ((block, parsed.result()) for block, parsed in queue)

    def _parse_regular(self, block: bytes, body: Body) -> Batch | None:
        """Parse with Arrow, or return None if any row needs a closer look."""
        texts, numbers = [str(column) for column in body.texts], [str(column) for column in body.numbers]
        if body.grouped:
            return None
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(block),
                pyarrow.csv.ReadOptions(
                    column_names=[str(column) for column in range(len(body.names))],
                    block_size=len(block) + 1,
                    use_threads=False,
                ),
                pyarrow.csv.ParseOptions(delimiter=self.delimiter, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(texts, pa.string()) | dict.fromkeys(numbers, pa.float64()),
                    include_columns=texts + numbers,
                    null_values=list(MISSING),
                    decimal_point=body.decimal,
                ),
            ).combine_chunks()
        except pa.ArrowInvalid:
            return None
        line_ends = np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n"))  # bytes.count would hold the GIL
        if table.num_rows != line_ends + (not block.endswith(b"\n")):  # a stray quote has joined lines
            return None
        columns = [table[name].to_pylist() for name in texts]
        if any(_IRREGULAR.search("\n".join(["", *column])) for column in columns) or not all(
            map(str.strip, columns[0])
        ):
            return None
        return Batch(np.arange(1, table.num_rows + 1), columns, _to_matrix(table.select(numbers)))

    def _convert(self, rows: Iterable[Row], body: Body) -> Batch:
        """Parse row by row, skipping comments and naming the place of any fault."""
        width = len(body.names)
        needed = 1 if body.ragged else max([*body.texts, *body.numbers]) + 1
        lines, numbers = [], []
        texts: list[list[str]] = [[] for _ in body.texts]
        for row in rows:
            if row.is_comment and (row.filled == 1 or len(row.cells) != width):
                continue
            if row.untrimmed[-1].endswith("\n") and self._sheet is None:
                raise self.error("a quote is not closed. Remove it, or the line break inside its cell.", row.line)
            if len(row.cells) < needed or any(row.cells[width:]):
                raise self.error(
                    f"the row has {len(row.cells)} of {width} cells (it begins {row.cells[0][:40]!r}). "
                    "Mend or remove it, or export the table again.",
                    row.line,
                )
            cells = row.untrimmed + [""] * (width - len(row.cells))
            lines.append(row.line)
            for text, column in zip(texts, body.texts, strict=True):
                text.append(cells[column])
            numbers.append(self._numbers(row.line, cells, body))
        matrix = np.array(numbers, np.float64).reshape(len(lines), len(body.numbers))
        return Batch(np.array(lines, np.int64), texts, matrix)

    def _numbers(self, line: int, cells: list[str], body: Body) -> NDArray[np.float64]:
        values = [parse_number(cells[column], body.decimal, body.grouped) for column in body.numbers]
        if None in values:
            column = body.numbers[values.index(None)]
            cell = cells[column]
            marks = parse_number(cell, ".", True) is not None or parse_number(cell, ",", True) is not None
            remedy = "State the decimal mark with --decimal." if marks else "Mend the cell, or write NA for a gap."
            if body.of_samples and not marks:
                remedy += " If the column is not a sample, leave it out with --drop-samples."
            raise self.error(f"column {body.names[column]} holds {cell[:40]!r}, which is not a number. {remedy}", line)
        return np.array(values, np.float64)

    def _split(self, lines: Sequence[str], lines_before: int) -> Iterator[Row]:
        for number, line in enumerate(lines, lines_before + 1):
            if (row := Row(number, _cells(line, self.delimiter))).filled:
                yield row

    def _detect_encoding(self, sample: bytes) -> str:
        if len(sample) == _HEAD_BYTES:  # end on a whole character
            sample = sample if b"\0" in sample else sample.rstrip(bytes(range(128, 256)))
        matches = charset_normalizer.from_bytes(sample, cp_isolation=list(_ENCODINGS), threshold=1)
        fitting = {name for match in matches if "\0" not in str(match) for name in match.could_be_from_charset}
        for name, codec in _ENCODINGS.items():
            if name in fitting:
                return codec
        unknown = "this is not text in UTF-8, UTF-16 or Windows-1252. Export it as a table in UTF-8."
        raise self.error(known_by_ending(self.path.name) or unknown)

    def _blocks(self, size: int, skip_lines: int = 0) -> Iterator[bytes]:
        """Yield the text as UTF-8, in blocks of whole lines."""
        late_encoding = None
        with unpacked(self.name, self.path) as stream:
            text = io.TextIOWrapper(stream, self._encoding)
            try:
                deque(islice(text, skip_lines), 0)
                while block := text.read(size):
                    block += text.readline(LONGEST_LINE + 1)
                    self._require_short(block[block.rfind("\n", 0, -1) + 1 :])
                    if self._encoding == _UNDECIDED and not block.isascii():
                        content = block.encode(_UNDECIDED)
                        accented = (line for line in content.splitlines(keepends=True) if not line.isascii())
                        late_encoding = late_encoding or self._detect_encoding(b"".join(islice(accented, 100)))
                        block = content.decode(late_encoding)
                    yield block.encode()
            except UnicodeDecodeError as error:
                near = error.object[max(0, error.start - 30) : error.end]
                raise self.error(f"the text changes its encoding at {near!r}. Save all of it as UTF-8.") from None

    def _require_short(self, line: str) -> None:
        """Refuse a line that would fill the memory once it is cut into cells."""
        if len(line) > LONGEST_LINE or max(map(line.count, _DELIMITERS)) > _MOST_CELLS:
            limit = f"{LONGEST_LINE:,} characters or {_MOST_CELLS:,} cells"
            raise self.error(f"a line passes the limit of {limit}. Check that it is a table, or convert it to .h5ad.")
        if len(line) > _LONGEST_CELL and max(map(len, re.split(f"[{_DELIMITERS}]", line))) > _LONGEST_CELL:
            raise self.error(f"a cell passes the limit of {_LONGEST_CELL:,} characters. Check that it is a table.")

    def _head_lines(self) -> list[str]:
        lines: list[str] = []
        plain: list[int] = []
        for block in self._blocks(_HEAD_BYTES):
            new = _lines(block)
            plain += [number for number, line in enumerate(new, len(lines)) if line.strip()[:1] not in ("", "#", "!")]
            lines += new
            if len(plain) >= _HEAD_LINES[0]:
                return lines[: plain[0] + _HEAD_LINES[1]]
        return lines


def existing_file(path: PathLike) -> Path:
    resolved = locate(path)
    if not resolved.is_file():
        raise InputError(f"{path}: {'this is not a regular file' if resolved.exists() else 'no such file'}.")
    return resolved


def _to_matrix(table: pa.Table) -> NDArray[np.float64]:
    """Return numeric columns as rows of float64, with NaN for nulls."""
    if not table.num_columns or not table.num_rows:
        return np.empty((table.num_rows, table.num_columns))
    tensor = table.combine_chunks().to_batches()[0].to_tensor(null_to_nan=True)
    return tensor.to_numpy().astype(np.float64, copy=False)


def _lines(block: bytes) -> list[str]:
    return block.decode().removesuffix("\n").split("\n")


def _cells(line: str, delimiter: str) -> list[str]:
    line = line.strip() if delimiter == " " else line
    return next(csv.reader([line + "\n"], delimiter=delimiter, skipinitialspace=True), [])


def _detect_delimiter(lines: Sequence[str]) -> str:
    """Choose the delimiter that cuts the most lines into the same number of cells."""
    sample = [line for line in lines if line.strip() and not line.startswith("!")]
    sample = sample[:5] + sample[5:][-40:]  # the header tells a decimal comma from a delimiter
    data = [line for line in sample if not line.startswith("#")] or sample
    if 2 * sum("\t" in line.strip() for line in data) >= len(data):
        return "\t"

    def agreement(delimiter: str) -> int:
        widths = Counter(len(_cells(line, delimiter)) for line in sample)
        del widths[1]
        return max(
            (count + min(1, widths[width - 1]) for width, count in widths.items()), default=0
        )  # R's short header

    return max(_DELIMITERS, key=agreement)
