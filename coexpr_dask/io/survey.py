"""What one pass over an expression store shows of its samples and values."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from coexpr_dask.io.text import GAP_CODES

Values = NDArray[np.float64]

_DROPPED_BITS = 46  # of a float64, which leaves bins 1.6% wide
_BINS = 1 << (63 - _DROPPED_BITS)


@dataclass(frozen=True)
class Survey:
    """Arrays hold a number for each sample, but for the histogram."""

    lows: Values
    highs: Values
    totals: Values
    observed: NDArray[np.int64]  # values that are not gaps
    detected: NDArray[np.int64]  # nor 0
    n_genes: int  # that are detected anywhere
    whole: bool
    positive: NDArray[np.int64]  # a histogram, by the leading bits
    n_negative: int
    n_zeros: int  # of genes that are detected elsewhere
    codes: dict[int, int]  # how often each number occurs that may stand for a gap

    @property
    def low(self) -> float:
        return float(np.fmin.reduce(self.lows))

    @property
    def high(self) -> float:
        return float(np.fmax.reduce(self.highs))

    @property
    def like_single_cells(self) -> bool:
        """Whether even good samples miss many genes for want of depth. Bulk libraries all detect about as many."""
        used = self.detected > 0
        fair, good, better = np.quantile(self.detected[used], [0.6, 0.75, 0.85])
        share = good / self.n_genes
        few_reads = self.whole and np.quantile(self.totals[used], 0.75) < 10 * good
        return bool(self.n_zeros and (share < 0.3 or (share < 0.8 and (few_reads or fair < 0.9 * better))))

    def levels(self) -> tuple[Values, NDArray[np.int64]]:
        """Return the positive values that occur, rounded down and rising, and how often each does."""
        bins = np.flatnonzero(self.positive)
        return (bins.astype(np.int64) << _DROPPED_BITS).view(np.float64), self.positive[bins]

    def quantile(self, share: float, up_to: float = np.inf) -> float:
        """Return a quantile of the positive values, or 0 if there are none."""
        levels, counts = self.levels()
        below = np.cumsum(counts[levels <= up_to])
        return float(levels[np.searchsorted(below, share * below[-1])]) if len(below) else 0


def survey(blocks: Iterable[Values], n_samples: int) -> Survey:
    lows, highs, totals = np.full(n_samples, np.inf), np.full(n_samples, -np.inf), np.zeros(n_samples)
    observed, detected, histogram = np.zeros(n_samples, int), np.zeros(n_samples, int), np.zeros(2 * _BINS, int)
    n_genes, n_zeros, whole = 0, 0, True
    codes = dict.fromkeys(GAP_CODES, 0)
    for values in blocks:
        lows, highs = np.fmin(lows, np.fmin.reduce(values)), np.fmax(highs, np.fmax.reduce(values))
        known, zero = values == values, values == 0
        seen = known & ~zero
        expressed, numbers = seen.any(axis=1), values[seen]
        totals += values.sum(axis=0) if known.all() else np.nansum(values, axis=0)
        observed += known.sum(axis=0)
        detected += seen.sum(axis=0)
        n_genes += int(expressed.sum())
        n_zeros += int(np.count_nonzero(zero[expressed]))
        whole = whole and bool((numbers == np.rint(numbers)).all())
        for code in (code for code in codes if np.fmin.reduce(lows) <= code <= np.fmax.reduce(highs)):
            codes[code] += int(np.count_nonzero(numbers == code))
        bits = numbers.view(np.uint64)
        bits >>= np.uint64(_DROPPED_BITS)
        found = np.bincount(bits.view(np.int64))
        histogram[: len(found)] += found
    positive, n_negative = histogram[:_BINS], int(histogram[_BINS:].sum())
    return Survey(lows, highs, totals, observed, detected, n_genes, whole, positive, n_negative, n_zeros, codes)
