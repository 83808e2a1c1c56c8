"""Kendall's tau-b and mutual information: measures that count, on bit sets.

Bit sets are laid out with genes last, so that one instruction counts for several genes.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from coexpr_dask.blocks.jit import kernel, popcount
from coexpr_dask.blocks.plan import spans
from coexpr_dask.similarity.measure import Measure, sample_ranks

Bits = NDArray[np.uint64]
Counts = NDArray[np.int64]
_WORDS_AT_ONCE = 512  # of Kendall's sample pairs, whose number grows with the square of the samples
_FIXED_POINT = 2.0**30


class Kendall(Measure):
    """Kendall's tau-b, from two bits for each pair of samples: whether the gene differs on it, and which way."""

    def vectors(self, values: NDArray[np.float64]) -> NDArray[np.float32]:
        return sample_ranks(values).astype(np.float32)

    def tile(self, rows: NDArray[np.float32], columns: NDArray[np.float32], out: NDArray[np.float32]) -> None:
        score = np.zeros(out.shape, np.int64)
        untied_rows = np.zeros(out.shape if self.has_gaps else (len(rows), 1), np.int64)
        untied_columns = np.zeros(out.shape if self.has_gaps else (1, len(columns)), np.int64)
        by_sample = [np.ascontiguousarray(ranks.T) for ranks in (rows, columns)]
        for sample_pairs in spans(math.comb(self.n_samples, 2), 64 * _WORDS_AT_ONCE):
            x, y = (_order_bits(ranks, sample_pairs.start, sample_pairs.stop, self.has_gaps) for ranks in by_sample)
            _add_concordance(x[0], x[1], y[0], y[1], score)
            if self.has_gaps:  # with no direction to differ in, concordance counts the bits in common
                _add_concordance(np.zeros_like(x[0]), x[1], np.zeros_like(y[0]), y[2], untied_rows)
                _add_concordance(np.zeros_like(x[0]), x[2], np.zeros_like(y[0]), y[1], untied_columns)
            else:
                untied_rows += np.bitwise_count(x[1]).sum(axis=0, dtype=np.int64)[:, None]
                untied_columns += np.bitwise_count(y[1]).sum(axis=0, dtype=np.int64)
        with np.errstate(invalid="ignore"):  # 0/0, for a gene that is constant on the shared samples
            out[:] = score / np.sqrt(untied_rows.astype(np.float64) * untied_columns)
        if self.has_gaps:
            shared = np.isfinite(rows).astype(np.float32) @ np.isfinite(columns).astype(np.float32).T
            out[shared < self.min_shared] = np.nan

    def tile_bytes(self, size: int) -> int:
        return size * (24 * self.n_samples + 128 * _WORDS_AT_ONCE + 48 * size)


@dataclass(frozen=True)
class MutualInformation(Measure):
    """Mutual information of equal-count bins. A gene's vector is each bin's samples, then all that are observed."""

    n_bins: int = 10

    @property
    def bounds(self) -> tuple[float, float]:
        return 0.0, math.log(self.n_bins)

    @property
    def diagonal(self) -> None:
        return None

    def vectors(self, values: NDArray[np.float64]) -> Bits:
        observed = ~np.isnan(values)
        first_position = np.nan_to_num(sample_ranks(values, "min") - 1).astype(np.int64)
        bins = np.where(observed, first_position * self.n_bins // observed.sum(axis=1, keepdims=True), -1)
        sets = np.zeros((len(values), self.n_bins + 1, 8 * self._words), np.uint8)
        for number in range(self.n_bins + 1):
            packed = np.packbits(bins == number if number < self.n_bins else observed, axis=1)
            sets[:, number, : packed.shape[1]] = packed
        return sets.view(np.uint64).reshape(len(values), -1)

    def tile(self, rows: Bits, columns: Bits, out: NDArray[np.float32]) -> None:
        counts = np.arange(self.n_samples + 1)
        # Sums of whole numbers do not depend on their order, so equal tables give exactly equal values.
        n_log_n = np.rint(counts * np.log(np.maximum(counts, 1)) * _FIXED_POINT).astype(np.int64)
        x = rows.reshape(len(rows), self.n_bins + 1, self._words)
        y = np.ascontiguousarray(columns.T).reshape(self.n_bins + 1, self._words, len(columns))
        result = np.empty(out.shape, np.float32)
        _mutual_information(x, y, n_log_n, self.min_shared if self.has_gaps else 0.0, result)
        out[:] = result

    def tile_bytes(self, size: int) -> int:
        return size * (32 * (self.n_bins + 1) * self._words + 4 * size)

    @property
    def _words(self) -> int:
        return 4 * math.ceil(self.n_samples / 256)  # the kernel takes four at a time


@kernel
def _order_bits(ranks: NDArray[np.float32], start: int, stop: int, has_gaps: bool) -> Bits:
    """For samples x genes, return (rises, differs, observed) x words x genes over sample pairs ``start:stop``."""
    bits = np.zeros((3, 4 * ((stop - start + 255) // 256), ranks.shape[1]), np.uint64)
    second = int((1 + math.sqrt(1 + 8 * start)) / 2)
    first = start - second * (second - 1) // 2
    halves = np.empty((3, ranks.shape[1]), np.uint32)  # as wide as the ranks, so that no lane is idle
    for half in range((stop - start + 31) // 32):
        halves[:] = 0
        rises, falls, observed = halves[0], halves[1], halves[2]
        for pair in range(min(32, stop - start - 32 * half)):
            before, after, bit, none = ranks[first], ranks[second], np.uint32(1 << pair), np.uint32(0)
            for gene in range(len(before)):
                rises[gene] |= bit if after[gene] > before[gene] else none
                falls[gene] |= bit if after[gene] < before[gene] else none
            for gene in range(len(before) * has_gaps):
                observed[gene] |= bit if abs(after[gene] - before[gene]) >= 0 else none
            first += 1
            if first == second:
                first, second = 0, second + 1
        falls |= rises
        for kind in range(3):
            word, place = bits[kind, half // 2], np.uint64(32 * (half % 2))
            for gene in range(len(word)):
                word[gene] |= np.uint64(halves[kind, gene]) << place
    return bits


@kernel
def _add_concordance(x_rises: Bits, x_differs: Bits, y_rises: Bits, y_differs: Bits, score: Counts) -> None:
    """Add concordant minus discordant sample pairs. Bit sets are words x genes, with words in fours."""
    for top in range(0, score.shape[0], 32):  # so that the scores stay in cache while the words pass
        for word in range(0, len(x_rises), 4):
            rises, differs = y_rises[word : word + 4], y_differs[word : word + 4]
            for i in range(top, min(top + 32, score.shape[0])):
                line = score[i]
                r = x_rises[word, i], x_rises[word + 1, i], x_rises[word + 2, i], x_rises[word + 3, i]
                d = x_differs[word, i], x_differs[word + 1, i], x_differs[word + 2, i], x_differs[word + 3, i]
                for j in range(len(line)):
                    untied = discordant = 0
                    for step in range(4):
                        both = d[step] & differs[step, j]
                        untied += popcount(both)
                        discordant += popcount(both & (r[step] ^ rises[step, j]))
                    line[j] += untied - 2 * discordant


@kernel
def _mutual_information(x: Bits, y: Bits, n_log_n: Counts, min_shared: float, out: NDArray[np.float32]) -> None:
    """Fill a tile from ``x``, genes x sets x words, and ``y``, sets x words x genes. ``min_shared`` 0: no gaps."""
    n_bins, width = x.shape[1] - 1, y.shape[2]
    counts = np.empty(width, np.uint64)
    sums = np.empty((4, width), np.int64)  # of n log n: over cells, y's margin, x's margin, and the total
    for i in range(len(x)):
        sums[:] = 0
        for x_set in range(n_bins + 1):
            if not x[i, x_set].any():
                continue
            for y_set in range(n_bins + 1):
                counts[:] = 0
                for word in range(0, x.shape[2], 4):
                    mine = x[i, x_set, word], x[i, x_set, word + 1], x[i, x_set, word + 2], x[i, x_set, word + 3]
                    theirs = y[y_set, word : word + 4]
                    for j in range(width):
                        common = 0
                        for step in range(4):
                            common += popcount(mine[step] & theirs[step, j])
                        counts[j] += np.uint64(common)
                total = sums[(x_set == n_bins) + 2 * (y_set == n_bins)]
                for j in range(width):
                    total[j] += n_log_n[counts[j]]
        for j in range(width):  # counts now holds the number of shared samples
            cells, y_margin, x_margin, whole = sums[0, j], sums[1, j], sums[2, j], sums[3, j]
            if min_shared and (counts[j] < min_shared or x_margin == whole or y_margin == whole):
                out[i, j] = np.nan
            else:
                out[i, j] = max(cells + whole - x_margin - y_margin, 0) / (_FIXED_POINT * counts[j])
