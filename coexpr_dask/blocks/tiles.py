"""Kernels on tiles that every analysis needs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from coexpr_dask.blocks.jit import kernel


def transposed(tile: NDArray[Any]) -> NDArray[Any]:
    """Return a contiguous transpose. NumPy's own thrashes the cache when a side is a power of two."""
    out = np.empty(tile.shape[::-1], tile.dtype)
    _transpose(np.ascontiguousarray(tile), out)
    return out


@kernel
def _transpose(tile: NDArray[Any], out: NDArray[Any]) -> None:
    height, width = tile.shape
    whole = height - height % 8
    for left in range(0, width, 256):
        for top in range(0, whole, 8):
            strip = tile[top : top + 8]
            for column in range(np.uint64(left), np.uint64(min(left + 256, width))):
                target = out[column, top : top + 8]
                for row in range(8):
                    target[row] = strip[row, column]
    for row in range(whole, height):
        for column in range(width):
            out[column, row] = tile[row, column]


@kernel
def top_of_rows(values: NDArray[Any], start: int, priority: NDArray[np.int32], k: int) -> NDArray[np.int64]:
    """Return the columns of each row's ``k`` largest values, best first, for rows ``start``... of a square matrix.

    The diagonal is passed over. Among equal values the lower ``priority`` wins.
    """
    n = values.shape[1]
    top = np.empty((len(values), k), np.int64)
    held = np.empty(2 * k + 64, np.int64)
    lanes = min(n, max(500, 2 * k))
    for row in range(len(values)):
        line = values[row]
        # The maxima of interleaved lanes come cheaply, and only the best k + 1 lanes can hold the answer.
        maxima = line[:lanes].copy()
        for first in range(lanes, n, lanes):
            part = line[first : first + lanes]
            for lane in range(len(part)):
                maxima[lane] = part[lane] if part[lane] > maxima[lane] else maxima[lane]
        count, floor = 0, np.partition(maxima, lanes - k - 1)[lanes - k - 1]
        for lane in range(lanes):
            for column in range(lane, n if maxima[lane] >= floor else 0, lanes):
                if line[column] >= floor and column != start + row:
                    held[count] = column
                    count += 1
                    if count == len(held):
                        _sort_best_first(held, line, priority)
                        count, floor = k, line[held[k - 1]]
        _sort_best_first(held[:count], line, priority)
        top[row] = held[:k]
    return top


@kernel
def _sort_best_first(columns: NDArray[np.int64], line: NDArray[Any], priority: NDArray[np.int32]) -> None:
    by_priority = columns[np.argsort(priority[columns])]
    columns[:] = by_priority[np.argsort(-line[by_priority].astype(np.float64), kind="mergesort")]
