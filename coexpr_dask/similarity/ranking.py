"""The hot loop: ranking each row of a block."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from coexpr_dask.blocks.jit import kernel

_DIGIT_BITS = 13
_DIGITS = 1 << _DIGIT_BITS
_KEY_STEPS = (1 << 2 * _DIGIT_BITS) - 64
# Float32 puts a perfect correlation anywhere this close to 1, and all of those must tie with the gene itself.
_TOP_MARGIN = 2e-7


@kernel
def rank_rows(values: NDArray[np.float32], low: float, high: float, table: NDArray[Any], out: NDArray[Any]) -> None:
    """Write ``table[2 * rank - 2]`` for each value, ranking from 1 down each row and averaging ties.

    Values are compared in 2**26 steps from ``low`` to ``high``, finer than the error of the float32 sums that made
    them. That makes it a two-pass radix sort, whose time does not depend on ties or on how the values are spread.
    ``out`` may share memory with ``values``, row for row, and may be wider.
    """
    n = values.shape[1]
    keys = np.empty(n, np.uint32)
    by_low_digit, ordered = np.empty(n, np.uint64), np.empty(n + 1, np.uint64)  # key << 32 | column
    low_starts, high_starts = np.empty(_DIGITS, np.uint32), np.empty(_DIGITS, np.uint32)
    scale = np.float32(_KEY_STEPS / (high - low))
    floor, ceiling = np.float32(low), np.float32(high - _TOP_MARGIN * (high - low))
    top = np.int32(ceiling * scale)
    mask, bits, one, half = np.uint64(_DIGITS - 1), np.uint64(_DIGIT_BITS), np.uint64(1), np.uint64(32)
    ordered[n] = ~np.uint64(0)
    for row in range(len(values)):
        line, target = values[row], out[row]
        for column in range(n):
            value = line[column]
            value = value if value > floor else floor  # NaN too: no key may fall outside the tables
            keys[column] = top - np.int32(min(value, ceiling) * scale)
        low_starts[:] = 0
        high_starts[:] = 0
        for column in range(n):
            low_starts[keys[column] & mask] += 1
            high_starts[keys[column] >> bits] += 1
        low_total = high_total = 0
        for digit in range(_DIGITS):
            low_starts[digit], low_total = low_total, low_total + low_starts[digit]
            high_starts[digit], high_total = high_total, high_total + high_starts[digit]
        for column in range(n):
            key = np.uint64(keys[column])
            place = low_starts[key & mask]
            low_starts[key & mask] = place + 1
            by_low_digit[place] = key << half | np.uint64(column)
        for column in range(n):
            item = by_low_digit[column]
            place = high_starts[item >> (half + bits)]
            high_starts[item >> (half + bits)] = place + 1
            ordered[place] = item
        first = np.uint64(0)
        for last in range(np.uint64(n)):
            if (ordered[last] ^ ordered[last + one]) >> half:
                code = table[first + last]
                target[np.uint32(ordered[last])] = code
                while first < last:
                    target[np.uint32(ordered[first])] = code
                    first += one
                first += one


@kernel
def copy_columns(values: NDArray[np.float32], copies: NDArray[np.int64], originals: NDArray[np.int64]) -> None:
    for row in range(len(values)):
        line = values[row]
        for place in range(len(copies)):
            line[np.uint64(copies[place])] = line[np.uint64(originals[place])]


@kernel
def average_into(target: NDArray[Any], other: NDArray[Any], rounding: float) -> None:
    """Work in place: on Dask's workers, which hand freed memory back at once, temporaries cost more than the sum."""
    for row in range(len(target)):
        line, second = target[row], other[row]
        for column in range(len(line)):
            line[column] = (np.float32(line[column]) + np.float32(second[column])) * np.float32(0.5) + np.float32(
                rounding
            )
