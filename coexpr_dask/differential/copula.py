"""The Kolmogorov-Smirnov distance between two conditions' empirical copulas, read at their own samples.

For genes x and y, a sample's count is the number of samples at or below it in both. Arrays have genes last, so that
one instruction serves several pairs.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from coexpr_dask.blocks.jit import kernel, popcount
from coexpr_dask.blocks.plan import spans

Ranks = NDArray[np.int32]  # genes x samples: how many samples are at or below each
Bits = NDArray[np.uint64]
MOST_SAMPLES_AS_BITS = 384  # the work on sets grows with the square of the samples
_PARTNERS_A_SWEEP = 64  # whose ranks then stay in cache
_CHECKPOINTS = np.array([0.04, 0.1, 0.18, 0.28, 0.4, 0.55, 0.75])


def layouts(ranks: Ranks) -> tuple[Ranks, Ranks, Bits]:
    """Return a block of genes in the three forms that the counts need.

    These are each gene's samples in rising order; samples x genes of its ranks, and of its places in that order; and,
    unless the samples are many, samples x words x genes of the samples at or below each.
    """
    n, order = ranks.shape[1], np.argsort(ranks).astype(np.int32)
    by_sample = np.empty((2, n, len(ranks)), np.int32)
    by_sample[0] = ranks.T
    np.put_along_axis(by_sample[1].T, order, np.arange(n), axis=1)
    sets = np.zeros((n if n <= MOST_SAMPLES_AS_BITS else 0, (n + 127) // 128 * 2, len(ranks)), np.uint64)
    if len(sets):
        _fill_sets(ranks, order, sets)
    return order, by_sample, sets


def distances(first: tuple[Any, ...], second: tuple[Any, ...], on_diagonal: bool, least: float, out: Any) -> None:
    """Each condition is its rows' `layouts`, then its columns'. A pair that cannot reach ``least`` gets -1."""
    n1, n2 = first[0].shape[1], second[0].shape[1]
    # Counts are compared as c1 n2 against c2 n1. Each gets a slot in the merged order of those.
    slots = np.unique(np.concatenate([np.arange(n1 + 1) * n2, np.arange(n2 + 1) * n1]), return_inverse=True)[1]
    slots1, slots2 = np.split(slots.astype(np.uint32), [n1 + 1])
    checkpoints = np.unique(np.rint(_CHECKPOINTS * n1 * n2).astype(np.int64))
    width = out.shape[1] if max(n1, n2) <= MOST_SAMPLES_AS_BITS else _PARTNERS_A_SWEEP
    for part in spans(out.shape[1], width):
        sides = [(*one[:3], *(np.ascontiguousarray(form[..., part]) for form in one[4:])) for one in (first, second)]
        found = np.empty((len(out), part.stop - part.start))
        first_partner = part.start if on_diagonal else len(out)
        _distances(sides[0], sides[1], slots1, slots2, checkpoints, first_partner, least, found)
        out[:, part] = found


@kernel
def _fill_sets(ranks: Ranks, order: Ranks, sets: Bits) -> None:
    below = np.empty(sets.shape[1], np.uint64)
    for gene in range(len(ranks)):
        below[:], added = 0, 0
        for sample in order[gene]:
            while added < ranks[gene, sample]:
                below[order[gene, added] >> 6] |= np.uint64(1) << np.uint64(order[gene, added] & 63)
                added += 1
            for word in range(len(below)):
                sets[sample, word, gene] = below[word]


@kernel
def _count(condition: tuple[Any, ...], i: int, start: int, counts: NDArray[np.int32]) -> None:
    """Fill samples x partners for row ``i``, from partner ``start`` on."""
    orders, row_ranks, row_sets, column_ranks, column_sets = condition
    if not len(row_sets):
        _count_by_sweep(orders[i], row_ranks[0, :, i], column_ranks, start, counts)
    width = column_sets.shape[2] - start
    for sample in range(len(row_sets)):
        line = counts[sample, start:]
        for word in range(0, row_sets.shape[1], 2):
            low, high = row_sets[sample, word, i], row_sets[sample, word + 1, i]
            lows, highs = column_sets[sample, word, start:], column_sets[sample, word + 1, start:]
            for j in range(width):
                line[j] = (line[j] if word else 0) + popcount(low & lows[j]) + popcount(high & highs[j])


@kernel
def _count_by_sweep(order: Ranks, own_ranks: Ranks, partners: Ranks, start: int, counts: NDArray[np.int32]) -> None:
    """Go up one gene's samples, and mark each in its partners' orders, a batch at a time.

    A count is then the marks below a rank, and those of the samples that have yet to be marked.
    """
    n, width, one = len(order), partners.shape[2] - start, np.uint64(1)
    batch, marked = 4 * (int(np.sqrt(n)) // 4 + 1), 0
    marks, before = np.zeros((width, n // 64 + 1), np.uint64), np.zeros((width, n // 64 + 1), np.int32)
    for sample in order:
        if own_ranks[sample] - marked >= batch:
            for passed in order[marked : own_ranks[sample]]:
                places = partners[1, passed, start:]
                for j in range(width):
                    marks[j, np.uint32(places[j]) >> 6] |= one << np.uint64(places[j] & 63)
            marked = own_ranks[sample]
            for j in range(width):
                for word in range(1, marks.shape[1]):
                    before[j, word] = before[j, word - 1] + popcount(marks[j, word - 1])
        ranks, line = partners[0, sample, start:], counts[sample, start:]
        for j in range(width):
            last = np.uint32(ranks[j]) >> 6
            line[j] = before[j, last] + popcount(marks[j, last] & ((one << np.uint64(ranks[j] & 63)) - one))
        fours = own_ranks[sample] - (own_ranks[sample] - marked) % 4
        for step in range(marked, fours, 4):
            a, b = partners[0, order[step], start:], partners[0, order[step + 1], start:]
            c, d = partners[0, order[step + 2], start:], partners[0, order[step + 3], start:]
            for j in range(width):
                line[j] += (a[j] <= ranks[j]) + (b[j] <= ranks[j]) + (c[j] <= ranks[j]) + (d[j] <= ranks[j])
        for step in range(fours, own_ranks[sample]):
            a = partners[0, order[step], start:]
            for j in range(width):
                line[j] += a[j] <= ranks[j]


@kernel
def _count_up_to(counts: NDArray[np.int32], limits: NDArray[np.int64], start: int, reached: NDArray[np.int32]) -> None:
    for point in range(len(limits)):
        line, limit = reached[point, start:], np.int32(limits[point])
        line[:] = 0
        for sample in range(0, len(counts), 4):
            a, b = counts[sample, start:], counts[sample + 1, start:]
            c, d = counts[sample + 2, start:], counts[sample + 3, start:]
            for j in range(len(line)):
                line[j] += (a[j] <= limit) + (b[j] <= limit) + (c[j] <= limit) + (d[j] <= limit)


@kernel
def _distances(
    first: tuple[Any, ...],
    second: tuple[Any, ...],
    slots1: NDArray[np.uint32],
    slots2: NDArray[np.uint32],
    checkpoints: NDArray[np.int64],
    first_partner: int,  # as a row; the partners up to a row's own place are passed over
    least: float,
    out: NDArray[np.float64],
) -> None:
    n1, n2, width = len(slots1) - 1, len(slots2) - 1, out.shape[1]
    # Rows come in fours, the spare ones above any limit; the spare columns keep a column's counts apart in cache.
    counts1 = np.full(((n1 + 3) // 4 * 4, width + 16), n1 + 1, np.int32)
    counts2 = np.full(((n2 + 3) // 4 * 4, width + 16), n2 + 1, np.int32)
    reached1, reached2 = np.empty((len(checkpoints), width), np.int32), np.empty((len(checkpoints), width), np.int32)
    steps = np.zeros(max(slots1[-1], slots2[-1]) + 1, np.int64)
    for i in range(len(out)):
        start = min(max(i + 1 - first_partner, 0), width)
        out[i] = -1
        if start == width:
            continue
        _count(first, i, start, counts1)
        _count(second, i, start, counts2)
        _count_up_to(counts1, checkpoints // n2, start, reached1)
        _count_up_to(counts2, checkpoints // n1, start, reached2)
        for j in range(start, width):
            # Between two checkpoints, neither distribution function can lead by more than this.
            bound = before1 = before2 = 0
            for point in range(len(checkpoints)):
                after1, after2 = reached1[point, j] * n2, reached2[point, j] * n1
                bound, before1, before2 = max(bound, after1 - before2, after2 - before1), after1, after2
            if max(bound, n1 * n2 - min(before1, before2)) / (n1 * n2) < least:
                continue
            for sample in range(n1):
                steps[slots1[np.uint32(counts1[sample, j])]] += n2
            for sample in range(n2):
                steps[slots2[np.uint32(counts2[sample, j])]] -= n1
            gap = widest = 0
            for slot in range(len(steps)):
                gap += steps[slot]
                widest, steps[slot] = max(widest, abs(gap)), 0
            out[i, j] = widest / (n1 * n2)
