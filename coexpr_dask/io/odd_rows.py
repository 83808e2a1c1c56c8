"""Find the rows that are not genes: those that sum up the others, and those that describe the samples."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from coexpr_dask.io.column_names import TRAITS
from coexpr_dask.io.text import simplify

Values = NDArray[np.float64]
_FEWEST_ROWS, _FEWEST_COLUMNS, _EDGE_ROWS = 11, 4, 5
_SUMMARIES = re.compile(
    r"average|avg|mean|median|stdev|variance|min(imum)?|maximum|lib(rary)?size|(size|norm)factors?|(total|unassigned)\D+"
)
_ALSO_GENES = {"rin", "rep"}


class OddRows:
    """Follows a table's sums, its largest row and the rows at its ends, where people add such rows."""

    def __init__(self, of_genes: bool) -> None:
        self.of_genes, self.n_rows = of_genes, 0  # a sample may well be called Treatment
        self.sums = self.squares = self.observed = np.zeros(1)
        self.highs = np.full(1, np.nan)
        self.largest: tuple[float, str, Values] = (0, "", self.sums)
        self.top: list[tuple[str, Values]] = []
        self.bottom: list[tuple[str, Values]] = []

    def add(self, ids: Sequence[str], values: Values) -> None:
        filled, sizes, observed = values, values.sum(axis=1), len(ids)
        if np.isnan(sizes).any():
            sizes, observed = (filled := np.nan_to_num(values)).sum(axis=1), (values == values).sum(axis=0)
        self.sums, self.observed = self.sums + filled.sum(axis=0), self.observed + observed
        self.squares = self.squares + np.einsum("ij,ij->j", filled, filled)
        self.highs = np.fmax(self.highs, filled[_EDGE_ROWS:-_EDGE_ROWS].max(axis=0, initial=-np.inf))  # of inner rows
        if sizes.max(initial=0) > self.largest[0]:
            self.largest = sizes.max(), ids[sizes.argmax()], filled[sizes.argmax()].copy()
        self.n_rows += len(ids)
        self.top = [*self.top, *zip(ids[:_EDGE_ROWS], values[:_EDGE_ROWS].copy(), strict=True)][:_EDGE_ROWS]
        self.bottom = [*self.bottom, *zip(ids[-_EDGE_ROWS:], values[-_EDGE_ROWS:].copy(), strict=True)][-_EDGE_ROWS:]

    def ids(self) -> list[str]:
        if self.n_rows < _FEWEST_ROWS or len(self.sums) < _FEWEST_COLUMNS:
            return []
        _, name, row = self.largest
        found = [name] if np.allclose(self.sums, 2 * row, rtol=1e-4, atol=0) else []
        for edge in (self.top, self.bottom[::-1]):
            found += [name for name, row in edge if self._is_named_so(simplify(name), row)]
            with np.errstate(all="ignore"):
                found += [edge[place][0] for place in self._calculated(np.array([row for _, row in edge]))]
        return list(dict.fromkeys(found))

    def _is_named_so(self, name: str, row: Values) -> bool:
        trait = self.of_genes and name not in _ALSO_GENES and TRAITS.fullmatch(name)
        return bool(trait or _SUMMARIES.fullmatch(name) or (name == "max" and (row >= self.highs).all()))

    def _calculated(self, edge: Values) -> Iterator[int]:
        """Yield the rows that are the sum, mean or SD of all that lie further in than the outer few."""
        whole = (edge == np.rint(edge)).all(axis=1, keepdims=True) & (edge > 20)
        tolerance = np.where(whole, 0.5, np.minimum(0.005, np.abs(edge) / 100)) + 1e-4 * np.abs(edge)
        for depth in range(1, len(edge) + 1):
            outer = edge[:depth]
            n, sums = self.observed - (outer == outer).sum(axis=0), self.sums - np.nansum(outer, axis=0)
            spread = np.sqrt((self.squares - np.nansum(outer**2, axis=0) - sums**2 / n) / (n - 1))
            agrees = (np.abs(outer - np.array([sums, sums / n, spread])[:, None]) <= tolerance[:depth]).all(axis=2)
            yield from np.flatnonzero(agrees.any(axis=0) & (np.ptp(outer, axis=1) > 0)).tolist()
