"""Find the rows that are not genes: those that sum up the others, and those that describe the samples."""

import re
from collections.abc import Sequence
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

from coexpr_dask.io.text import simplify

Values = NDArray[np.float64]
_FEWEST_ROWS, _FEWEST_COLUMNS, _EDGE_ROWS = 11, 4, 8
_NO_GENE = re.compile(
    r"average|avg|mean|median|stdev|variance|m(in|ax)imum|lib(rary)?size|sizefactors?"
    r"|age|sex|batch|replicate|time(point)?|day|dose|weight|bmi|lane|group|stage|condition|treatment|class|label"
)
_PERHAPS_A_GENE = {"sd", "se", "std", "var", "min", "max", "rin", "rep", "n"}


class OddRows:
    """Follows a table's sums, its largest row and the rows at its ends, where people add such rows."""

    def __init__(self) -> None:
        self.n_rows = self.n_numbered = self.n_whole = 0
        self.sums = self.observed = np.zeros(1)
        self.largest: tuple[float, str, Values] = (0, "", self.sums)
        self.top: list[tuple[str, Values]] = []
        self.bottom: list[tuple[str, Values]] = []

    def add(self, ids: Sequence[str], values: Values) -> None:
        filled, sizes, observed = values, values.sum(axis=1), len(ids)
        if np.isnan(sizes).any():
            sizes, observed = (filled := np.nan_to_num(values)).sum(axis=1), (values == values).sum(axis=0)
        self.sums, self.observed = self.sums + filled.sum(axis=0), self.observed + observed
        if sizes.max(initial=0) > self.largest[0]:
            self.largest = sizes.max(), ids[sizes.argmax()], filled[sizes.argmax()].copy()
        if self.n_rows < 100:  # enough to tell what genes are like
            self.n_numbered += sum(map(_is_numbered, ids[: 100 - self.n_rows]))
            self.n_whole += sum(map(_is_whole, filled[: 100 - self.n_rows]))
        self.n_rows += len(ids)
        self.top = [*self.top, *zip(ids[:_EDGE_ROWS], values[:_EDGE_ROWS].copy(), strict=True)][:_EDGE_ROWS]
        self.bottom = [*self.bottom, *zip(ids[-_EDGE_ROWS:], values[-_EDGE_ROWS:].copy(), strict=True)][-_EDGE_ROWS:]

    def ids(self) -> list[str]:
        if self.n_rows < _FEWEST_ROWS or len(self.sums) < _FEWEST_COLUMNS:
            return []
        _, name, row = self.largest
        found = [name] if np.allclose(self.sums, 2 * row, rtol=1e-4, atol=0) else []
        for edge in (self.top, self.bottom[::-1]):
            run = list(takewhile(lambda one: self._is_odd(*one) or simplify(one[0]) in _PERHAPS_A_GENE, edge))
            if any(self._is_odd(*one) for one in run):
                found += [name for name, _ in run]
        return list(dict.fromkeys(found))

    def _is_odd(self, name: str, row: Values) -> bool:
        mean = ((self.sums - row) / np.maximum(self.observed - 1, 1))[row == row]
        row = row[row == row]
        varies = len(row) >= _FEWEST_COLUMNS and bool(np.ptp(row))
        if not _is_numbered(name):
            if _NO_GENE.fullmatch(simplify(name)):
                return True
            seen = min(self.n_rows, 100)
            other_kind = varies and _is_whole(row) and self.n_whole < 0.1 * seen
            if self.n_numbered > 0.9 * seen and (other_kind or simplify(name) in _PERHAPS_A_GENE - {"max", "sd"}):
                return True
        if not varies:
            return False
        rounding = 0.5 if _is_whole(row) and mean.min() > 20 else min(0.005, np.abs(mean).min() / 100)
        return np.allclose(row, mean, rtol=1e-4, atol=rounding)


def _is_numbered(name: str) -> bool:
    return any(map(str.isdigit, name))


def _is_whole(row: Values) -> bool:
    """A silent gene is all 0, and a barely expressed one 0 and 1, on any scale."""
    return bool(row.max() > 1 and (row == np.rint(row)).all())
