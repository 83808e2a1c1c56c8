"""NMF under the Kullback-Leibler loss by coordinate descent (Lin and Boutros 2020), with some cells masked.

A factor is rank x genes or rank x samples, so that one instruction serves several genes or samples. Tables are
padded with zeros to whole vectors: a gene or sample that is all zeros has a factor of 0, and changes nothing.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.np.unsafe.ndarray import to_fixed_tuple
from numpy.typing import NDArray

from coexpr_dask.blocks.jit import kernel

Values = NDArray[np.float64]
_EPSILON = 1e-16
_LANES = 8


class Schedule(NamedTuple):
    most: int  # iterations
    check_every: int = 0  # the loss is taken after the first iteration and then this often; 0 is never
    tolerance: float = 0.0


class Fit(NamedTuple):
    w: Values  # rank x genes
    h: Values  # rank x samples
    iterations: int
    loss: float  # the mean over observed cells; NaN if it was never taken


class Problem:
    """A genes x samples table in which NaN marks the masked cells."""

    def __init__(self, values: Values) -> None:
        self.shape = values.shape
        self._by_gene = np.pad(np.nan_to_num(values), [(0, -size % _LANES) for size in values.shape])
        self._by_sample = np.ascontiguousarray(self._by_gene.T)
        self._masked = np.ascontiguousarray(np.nonzero(np.isnan(values)))

    def fit(self, w: Values, h: Values, schedule: Schedule, without: int = -1) -> Fit:
        """Start from ``w`` and ``h``, which are left as they are. Gene ``without`` takes no part."""
        factors = [np.zeros((len(w), size)) for size in self._by_gene.shape]
        w_out, h_out = factors[0][:, : self.shape[0]], factors[1][:, : self.shape[1]]
        w_out[:], h_out[:] = w, h
        tables = self._by_gene, self._by_sample, self._masked, self.shape
        return Fit(w_out, h_out, *_descend(*tables, factors[0], factors[1], (0,) * len(w), without, *schedule))


@kernel
def _descend(
    by_gene: Values,
    by_sample: Values,
    masked: NDArray[np.int64],
    shape: tuple[int, ...],
    w: Values,
    h: Values,
    ranks: tuple[Any, ...],
    without: int,
    most: int,
    check_every: int,
    tolerance: float,
) -> tuple[int, float]:
    """The length of ``ranks`` is the rank, which is thus known to the compiler."""
    sums = np.empty((2, max(by_gene.shape)))
    loss = math.nan
    for iteration in range(most):
        _update(by_sample, shape[1], masked[0], masked[1], w, h, ranks, sums)
        if without >= 0:
            w[:, without] = 0
        _update(by_gene, shape[0], masked[1], masked[0], h, w, ranks, sums)
        if check_every and iteration % check_every == 0:
            previous, loss = loss, _loss(by_gene, masked, shape, w, h, without)
            if 2 * abs(previous - loss) <= tolerance * (previous + loss) + _EPSILON:
                return iteration + 1, loss
    return most, loss


@kernel
def _update(
    table: Values,
    used: int,
    masked_own: NDArray[np.int64],
    masked_other: NDArray[np.int64],
    own: Values,
    other: Values,
    ranks: tuple[Any, ...],
    sums: Values,
) -> None:
    """Take one clipped Newton step in each row of ``own`` in turn. ``table`` is the other's items x ours."""
    width = own.shape[1]
    curvature, slope = sums[0, :width], sums[1, :width]
    for k in range(len(ranks)):
        curvature[:], slope[:] = 0, -other[k].sum()
        for place in range(len(masked_own)):
            slope[masked_own[place]] += other[k, masked_other[place]]
        for j in range(0, used, 2):
            first, second = table[j], table[j + 1]
            u, v = other[k, j], other[k, j + 1]
            fixed = _column(other, j, ranks), _column(other, j + 1, ranks)
            for i in range(width):
                fit_first = fit_second = _EPSILON
                for part in range(len(ranks)):
                    fit_first += own[part, i] * fixed[0][part]
                    fit_second += own[part, i] * fixed[1][part]
                shared = 1 / (fit_first * fit_second)  # one division for two
                x, y = u * (fit_second * shared), v * (fit_first * shared)
                slope[i] += first[i] * x + second[i] * y
                curvature[i] += first[i] * x * x + second[i] * y * y
        line = own[k]
        for i in range(width):
            line[i] = max((curvature[i] * line[i] + slope[i]) / (curvature[i] + _EPSILON), 0.0)


@kernel
def _column(factor: Values, column: int, ranks: tuple[Any, ...]) -> Any:
    return to_fixed_tuple(factor[:, column], len(ranks))  # type: ignore[call-arg]


@kernel
def _loss(
    by_gene: Values, masked: NDArray[np.int64], shape: tuple[int, ...], w: Values, h: Values, without: int
) -> float:
    observed = np.ones((shape[0], shape[1]), np.bool_)
    for place in range(masked.shape[1]):
        observed[masked[0, place], masked[1, place]] = False
    if without >= 0:
        observed[without] = False
    total = 0.0
    for gene in range(shape[0]):
        for sample in range(shape[1]):
            if observed[gene, sample]:
                value, fitted = by_gene[gene, sample], 0.0
                for k in range(len(w)):
                    fitted += w[k, gene] * h[k, sample]
                total += (value + _EPSILON) * math.log((value + _EPSILON) / (fitted + _EPSILON)) - value + fitted
    return total / observed.sum()
