"""Discordant's model: one mixture of K x K products of normal densities, for the two Fisher transforms x and y.

Components are 0 (null), 1 (negative), 2 (positive) and, with five, 3 (very negative) and 4 (very positive).
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coexpr_dask.blocks.jit import kernel

Values = NDArray[np.float64]
ROUNDS = 1000
GRID = 1024
GRID_UNIT = 1 << 24  # a pair's whole weight; whole numbers add up alike in any order
_TOLERANCE = 0.001
_LEAP, _NEAR = 16, 6  # a leap is a sixteenth of the rounds so far; a round is interpolated from six
_LEAST_LOG_DENSITY = -300.0  # beside the likeliest component; the product of two is then never 0


class Points(NamedTuple):
    """Weighted points that may share their coordinates: the pairs themselves, or the nodes of a grid."""

    x: Values
    y: Values
    x_of: NDArray[np.uint32]
    y_of: NDArray[np.uint32]
    weights: Values

    @classmethod
    def of_pairs(cls, x: Values, y: Values) -> "Points":
        places = np.arange(len(x), dtype=np.uint32)
        return cls(x, y, places, places, np.ones(len(x)))


class Model(NamedTuple):
    weights: Values  # K x K
    means: Values  # 2 x K
    variances: Values

    def posteriors(self, x: Values, y: Values) -> Values:
        """Return pairs x K x K."""
        first, second = np.empty((2, len(x), len(self.weights)))
        _densities(x, self.means[0], self.variances[0], first)
        _densities(y, self.means[1], self.variances[1], second)
        joint = self.weights * first[:, :, None] * second[:, None, :]
        return joint / joint.sum(axis=(1, 2), keepdims=True)


def fit(points: Points, start: Values, averaged: bool, posteriors: Values | None = None) -> Model | None:
    """Run EM from the sums of `start_sums`. Return None if a component is empty or has no variance.

    If the rounds are ``averaged``, each point's posteriors in all of them are added to ``posteriors``.
    """
    k = len(start)
    model = Model(np.empty((k, k)), np.empty((2, k)), np.empty((2, k)))
    totals = np.empty((0, k, k)) if posteriors is None else posteriors
    if averaged:
        *so_far, in_all = _round_weights()
        found = np.zeros((len(in_all), *start.shape))
        for step, weights in enumerate(so_far):
            if not _estimate(start + np.tensordot(weights, found[:step], 1), *model):
                return None
            _expect(*points, (0,) * k, *model, found[step], totals, in_all[step], False)
        return model
    sums, previous = start.copy(), np.inf
    for _ in range(ROUNDS):
        if not _estimate(sums, *model):
            return None
        sums[:] = 0
        likelihood = _expect(*points, (0,) * k, *model, sums, totals, 0.0, True)
        if abs(likelihood - previous) < _TOLERANCE:
            break
        previous = likelihood
    return model


@cache
def _round_weights() -> list[Values]:
    """Sums over all earlier rounds move ever more slowly, so the later rounds are interpolated between a few.

    For each round that is computed, and then for the end, return how the computed rounds before it add up to all.
    """
    computed = [0]
    while computed[-1] < ROUNDS - 1:
        computed.append(min(computed[-1] + max(1, computed[-1] // _LEAP), ROUNDS - 1))
    weights: list[NDArray[Any]] = []
    for count, end in enumerate([*computed, ROUNDS]):
        if count == end:
            weights.append(np.ones(count))
            continue
        rounds, known = np.arange(end), np.array(computed[:count])
        near = np.clip(np.searchsorted(known, rounds) - _NEAR // 2, 0, count - _NEAR)[:, None] + np.arange(_NEAR)
        at, other = known[near], ~np.eye(_NEAR, dtype=bool)
        apart = np.where(other, at[:, :, None] - at[:, None], 1)
        lagrange = np.prod((rounds[:, None] - at)[:, None] / apart, axis=2, where=other)
        weights.append(np.bincount(near.ravel(), lagrange.ravel(), count))
    return weights


@kernel
def start_components(values: Values, spread: float, k: int) -> NDArray[np.uint8]:
    components = np.empty(len(values), np.uint8)
    for place in range(len(values)):
        size, side = abs(values[place]), 2 if values[place] > 0 else 1
        components[place] = side + 2 if k == 5 and size > 2 * spread else side if size > spread else 0
    return components


@kernel
def start_sums(x: Values, y: Values, spreads: Values, k: int) -> Values:
    """Return K x (K + 4): the table of starting cells, then each component's sums of x, x², y and y²."""
    sums = np.zeros((k, k + 4))
    first, second = start_components(x, spreads[0], k), start_components(y, spreads[1], k)
    for place in range(len(x)):
        a, b = first[place], second[place]
        sums[a, b] += 1
        sums[a, k] += x[place]
        sums[a, k + 1] += x[place] ** 2
        sums[b, k + 2] += y[place]
        sums[b, k + 3] += y[place] ** 2
    return sums


@kernel
def grid_cells(x: Values, y: Values, ranges: Values) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
    """Return the lowest of each pair's four nearest nodes, and 4 x pairs shares of `GRID_UNIT`, as in `CORNERS`."""
    nodes, shares = np.empty(len(x), np.uint32), np.empty((4, len(x)), np.uint32)
    x_low, y_low, whole = ranges[0, 0], ranges[1, 0], 1 << 12
    x_scale, y_scale = (GRID - 1) * whole / (ranges[0, 1] - x_low), (GRID - 1) * whole / (ranges[1, 1] - y_low)
    last = (GRID - 1.0) * whole - 1
    for place in range(len(x)):
        u = np.int32(min(max((x[place] - x_low) * x_scale + 0.5, 0.0), last))
        v = np.int32(min(max((y[place] - y_low) * y_scale + 0.5, 0.0), last))
        nodes[place] = (u >> 12) * GRID + (v >> 12)
        u, v = u & (whole - 1), v & (whole - 1)
        shares[0, place], shares[1, place] = (whole - u) * (whole - v), (whole - u) * v
        shares[2, place], shares[3, place] = u * (whole - v), u * v
    return nodes, shares


CORNERS = (0, 1, GRID, GRID + 1)


@kernel
def add_to_grid(x: Values, y: Values, ranges: Values, grid: NDArray[np.int64]) -> None:
    for start in range(0, len(x), 2048):
        nodes, shares = grid_cells(x[start : start + 2048], y[start : start + 2048], ranges)
        for place in range(len(nodes)):
            for corner in range(4):
                grid[np.uint32(nodes[place] + CORNERS[corner])] += shares[corner, place]


@kernel
def _densities(values: Values, means: Values, variances: Values, out: Values) -> Values:
    """Write each component's density beside the likeliest one's, and return the log of that."""
    highest = np.empty(len(values))
    offsets, rates = -np.log(2 * math.pi * variances) / 2, -0.5 / variances
    for place in range(len(values)):
        best = -np.inf
        for a in range(len(means)):
            out[place, a] = offsets[a] + rates[a] * (values[place] - means[a]) ** 2
            best = max(best, out[place, a])
        for a in range(len(means)):
            out[place, a] = math.exp(max(out[place, a] - best, _LEAST_LOG_DENSITY))
        highest[place] = best
    return highest


@kernel
def _estimate(sums: Values, weights: Values, means: Values, variances: Values) -> bool:
    k = len(sums)
    total = sums[:, :k].sum()
    for a in range(k):
        for b in range(k):
            weights[a, b] = sums[a, b] / total
        for side in range(2):
            mass = sums[:k, a].sum() if side else sums[a, :k].sum()
            means[side, a] = sums[a, k + 2 * side] / mass
            square = sums[a, k + 2 * side + 1] / mass
            variances[side, a] = square - means[side, a] ** 2
            if not variances[side, a] > 1e-12 * square:
                return False
    return True


@kernel
def _expect(
    x: Values,
    y: Values,
    x_of: NDArray[np.uint32],
    y_of: NDArray[np.uint32],
    point_weights: Values,
    components: tuple[Any, ...],
    weights: Values,
    means: Values,
    variances: Values,
    sums: Values,
    posteriors: Values,
    n_rounds: float,
    with_likelihood: bool,
) -> float:
    """Add one round to ``sums``, and its posteriors, ``n_rounds`` times over, to ``posteriors``.

    The length of ``components`` is K, which is thus known to the compiler.
    """
    k = len(components)
    fx, fy = np.empty((len(x), k)), np.empty((len(y), k))
    wy, gx, gy = np.zeros_like(fy), np.zeros_like(fx), np.zeros_like(fy)
    x_logs, y_logs = _densities(x, means[0], variances[0], fx), _densities(y, means[1], variances[1], fy)
    for j in range(len(y)):
        for a in range(k):
            for b in range(k):
                wy[j, a] += weights[a, b] * fy[j, b]
    likelihood = 0.0
    for point in range(len(x_of)):
        i, j, density = x_of[point], y_of[point], 0.0
        for a in range(k):
            density += fx[i, a] * wy[j, a]
        inverse = 1 / density
        for a in range(k):
            gx[i, a] += point_weights[point] * inverse * fy[j, a]
            gy[j, a] += point_weights[point] * inverse * fx[i, a]
        if len(posteriors):
            for a in range(k):
                for b in range(k):
                    posteriors[point, a, b] += n_rounds * inverse * fx[i, a] * weights[a, b] * fy[j, b]
        if with_likelihood:
            likelihood += point_weights[point] * (math.log(density) + x_logs[i] + y_logs[j])
    for i in range(len(x)):
        for a in range(k):
            mass = 0.0
            for b in range(k):
                cell = fx[i, a] * weights[a, b] * gx[i, b]
                sums[a, b] += cell
                mass += cell
            sums[a, k] += mass * x[i]
            sums[a, k + 1] += mass * x[i] ** 2
    for j in range(len(y)):
        for b in range(k):
            mass = 0.0
            for a in range(k):
                mass += gy[j, a] * weights[a, b] * fy[j, b]
            sums[b, k + 2] += mass * y[j]
            sums[b, k + 3] += mass * y[j] ** 2
    return likelihood
