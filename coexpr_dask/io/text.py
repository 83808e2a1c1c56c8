"""What the text of a cell means."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import filterfalse

MISSING = frozenset({"", "NA", "N/A", "n/a", "#N/A", "na", "NaN", "nan", "NULL", "null", "None", "<NA>"})
NO_LABEL = MISSING - {"None", "null"}  # a control group is often called None
GAP_CODES = (-9999, -999, -99, -9, 99, 999, 9999, 99999, 999999)  # which statistics packages write for a gap
_PLAIN = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|inf|infinity|nan)", re.IGNORECASE | re.ASCII)
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([^\d{mark}]\d+)?") for mark in ".,"}
_SPACED = re.compile(r"[+-]?\d{1,3}([\s']\d{3})+([.,]\d+)?")
_OTHER_MARK = {".": ",", ",": "."}
_INVISIBLE = "\ufeff\u200b"
_GAP_WORD = re.compile(
    r"na|nan|unk(nown)?|missing|nodata|un(available|determined|specified|reported|recorded)"
    r"|not(available|applicable|known|given|done)"
    r"|not(report|determin|measur|assess|evaluat|record|specifi|collect|provid|test|stat)ed"
)


def parse_number(cell: str, decimal: str = ".", grouped: bool = False) -> float | None:
    """Return NaN for a gap and None for text. With ``grouped``, the other mark may separate thousands."""
    cell = cell.strip().replace("\N{MINUS SIGN}", "-")
    if cell in MISSING:
        return math.nan
    if _SPACED.fullmatch(cell):
        cell = re.sub(r"[\s']", "", cell)
    other = _OTHER_MARK[decimal]
    if other in cell:
        if not (grouped and _GROUPED[other].fullmatch(cell)):
            return None
        cell = cell.replace(other, "")
    cell = cell.replace(decimal, ".")
    return float(cell) if _PLAIN.fullmatch(cell) else None


def is_number(cell: str) -> bool:
    """Say whether the cell is a number under either decimal mark."""
    if cell in MISSING:
        return False
    return bool(_PLAIN.fullmatch(cell)) or any(parse_number(cell, mark, True) is not None for mark in ".,")


def unplain(cells: Iterable[str]) -> Iterator[str]:
    """Pass quickly over the plain numbers, which most cells are."""
    return filterfalse(_PLAIN.fullmatch, cells)


def is_gap(cell: str) -> bool:
    """Say whether a label stands for no value: a phrase such as [Not Available], a failed formula, or a bare mark."""
    is_phrase = _GAP_WORD.fullmatch(simplify(cell)) and cell != "Na"  # sodium
    return bool(is_phrase or re.fullmatch(r"[-\u2013\u2014?._/\s]*|#[A-Z/0]+[!?]", cell))


def number_format(cells: Iterable[str], decimal: str | None) -> tuple[str, bool] | None:
    """Return the decimal mark and whether thousands are grouped, or None if cells like 1,234 leave it open."""
    others = set(unplain(cells := set(cells)))
    numbers = cells - {cell for cell in others if not is_number(cell)}
    marked = {mark: [cell for cell in numbers if mark in cell] for mark in ".,"}
    if decimal:
        return decimal, bool(marked[_OTHER_MARK[decimal]])
    doubtful = {".": others & numbers, ",": marked["."] + marked[","]}
    fitting = [mark for mark in ".," if all(parse_number(cell, mark, True) is not None for cell in doubtful[mark])]
    if len(fitting) == 2 and (used := [mark for mark in ".," if marked[mark]]):
        # Every mark is followed by three digits: thousands, or three decimals? Counts have bare hundreds too.
        bare = [cell for cell in numbers if cell.isdigit() and int(cell) > 30]
        return None if bare or len(used) == 2 else (used[0], False)
    mark = fitting[0] if fitting else max(".,", key=lambda mark: len(marked[mark]))
    return mark, bool(fitting and marked[_OTHER_MARK[mark]])


def trim(texts: Iterable[str]) -> list[str]:
    """Remove what the eye cannot see: outer spaces, and other encodings of the same letter."""
    return [
        text.strip() if text.isascii() else unicodedata.normalize("NFC", text).strip().strip(_INVISIBLE)
        for text in texts
    ]


def simplify(name: str) -> str:
    """Reduce a column name to lower-case letters and digits."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).lower())
