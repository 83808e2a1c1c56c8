"""Kernels for CCS. A gene's profile is its column in the reference rows of its species' similarity."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from coexpr_dask.blocks.jit import kernel

Index = NDArray[np.uint32]
Sums = NDArray[np.float64]


@kernel
def sum_columns(rows: NDArray[Any]) -> Sums:
    """Return each column's sum and sum of squares. For 16-bit values these are exact."""
    sums = np.zeros((2, rows.shape[1]))
    total, squares = sums[0], sums[1]
    for line in range(len(rows)):
        row = rows[line]
        for column in range(len(row)):
            value = np.float64(row[column])
            total[column] += value
            squares[column] += value * value
    return sums


@kernel
def sum_pairs(
    rows1: NDArray[Any],
    rows2: NDArray[Any],
    own1: NDArray[np.int64],
    own2: NDArray[np.int64],
    gene1: Index,
    gene2: Index,
) -> Sums:
    """Return for each pair the sum of xy; then n, x, xx, y and yy over the rows where either gene meets itself.

    ``own1[r]`` is the column of row r's own gene, or -1 if it needs no care.
    """
    sums = np.zeros((6, len(gene1)))
    products = sums[0]
    for line in range(len(rows1)):
        row1, row2, self1, self2 = rows1[line], rows2[line], own1[line], own2[line]
        for pair in range(len(gene1)):
            x, y = np.float64(row1[gene1[pair]]), np.float64(row2[gene2[pair]])
            products[pair] += x * y
            if gene1[pair] == self1 or gene2[pair] == self2:
                sums[1, pair] += 1
                sums[2, pair] += x
                sums[3, pair] += x * x
                sums[4, pair] += y
                sums[5, pair] += y * y
    return sums


@kernel
def standardise(rows: NDArray[Any], mean: NDArray[np.float32], scale: NDArray[np.float32]) -> NDArray[np.float32]:
    out = np.empty(rows.shape, np.float32)
    for line in range(len(rows)):
        row, target = rows[line], out[line]
        for column in range(len(row)):
            target[column] = (np.float32(row[column]) - mean[column]) * scale[column]
    return out


@kernel
def count_rivals(
    ccs: NDArray[np.float32], rows: NDArray[np.int64], partners: NDArray[np.int64], own_ccs: Sums, tolerance: float
) -> NDArray[np.int32]:
    """For each pair, count its row's values at most and at least its own CCS, passing over the partner's column."""
    counts = np.zeros((2, len(rows)), np.int32)
    for pair in range(len(rows)):
        line = ccs[rows[pair]]
        low, high = np.float32(own_ccs[pair] - tolerance), np.float32(own_ccs[pair] + tolerance)
        below = above = 0
        for column in range(len(line)):
            below += line[column] <= high
            above += line[column] >= low
        if 0 <= partners[pair] < len(line):
            below -= line[partners[pair]] <= high
            above -= line[partners[pair]] >= low
        counts[0, pair], counts[1, pair] = below, above
    return counts


@kernel
def first_at_maximum(
    ccs: NDArray[np.float32], rows: NDArray[np.int64], maxima: NDArray[np.float32], priority: NDArray[np.int32]
) -> NDArray[np.int32]:
    """For each row, return the lowest priority among the columns that hold its maximum."""
    best = np.empty(len(rows), np.int32)
    never = np.int32(2**31 - 1)
    for place in range(len(rows)):
        line, maximum, lowest = ccs[rows[place]], maxima[place], never
        for column in range(len(line)):
            lowest = min(lowest, priority[column] if line[column] == maximum else never)
        best[place] = lowest
    return best
