"""Every sample has noise of its own. A column that lacks it, or repeats another's, was calculated from the samples."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]
_MOST_COLUMNS, _SPARE_ROWS = 300, 20
_LITTLE = 0.12  # of the noise that a sample would have; real ones have over a half
_MOST_MEASURES = 4


def noiseless_column(values: Values, is_log: NDArray[np.bool_]) -> dict[int, str]:
    """Return the place of a column that the others predict too well, as they do any kind of average; or nothing."""
    n_columns = values.shape[1]
    values = values[~np.isnan(values).any(axis=1)]
    least = 2 * n_columns + _SPARE_ROWS
    if n_columns > _MOST_COLUMNS or len(values) < least:
        return {}
    # A count added before the log matters least in the higher rows.
    logs = _logs(values, is_log)[np.argsort(np.median(values, axis=1))[-max(least, len(values) // 2) :]]
    logs = logs - np.median(logs, axis=0)
    row_means = logs.mean(axis=1, keepdims=True)
    linear = np.exp2(logs - logs.max(axis=1, keepdims=True))
    for view in (logs - row_means / 2, linear):
        if (place := _too_well_predicted(view)) is not None:
            return {place: "it seems to be calculated from others"}
    return {}


def _too_well_predicted(values: Values) -> int | None:
    covariance = np.cov(values.T)
    variances = covariance.diagonal()
    if not (variances > 0).all():
        return None
    inverse = np.linalg.inv(covariance + 1e-9 * np.diag(variances))
    unexplained = 1 / inverse.diagonal()
    weights = np.eye(len(inverse)) - inverse * unexplained[:, None]  # a row for each predicted column
    r2 = covariance**2 / np.outer(variances, variances)
    np.fill_diagonal(r2, 0)
    noise = variances * (1 - r2.max(axis=1))  # what even the most similar column leaves open
    # Even a sample without noise would be predicted no better than its predictors' noise allows.
    overfit = (1 - len(noise) / len(values)) ** 3  # few rows are fitted well by chance
    found = unexplained < _LITTLE * overfit * np.minimum(weights**2 @ noise, noise)
    # Centred or batch-corrected samples obey equations too, but all alike, and with large negative weights.
    found &= (unexplained < 0.35 * np.median(unexplained)) & (weights.min(axis=1) > -0.6)
    return int(np.where(found, unexplained, np.inf).argmin()) if found.any() else None


def columns_with_one_noise(
    values: Values, is_log: NDArray[np.bool_], pairings: list[tuple[list[int], list[int]]]
) -> tuple[int, int] | None:
    """Return two columns, if two runs of them rise and fall together in nearly every row, and yet differ in scale.

    So do logs and their z-scores. Technical replicates keep their scale, and in weak genes go their own ways.
    """
    logs = _logs(values[~np.isnan(values).any(axis=1)][:: max(1, len(values) // 80)], is_log)
    for first, second in (*pairings, *_runs(values.shape[1])):
        a, b = (logs[:, one[:30]] for one in (first, second))
        varied = np.minimum(np.ptp(a, axis=1), np.ptp(b, axis=1)) > 0
        if varied.sum() < _SPARE_ROWS:
            continue
        a, b = a[varied], b[varied]
        for x, y in ((a, b), (a - a.mean(axis=0), b - b.mean(axis=0))):  # only one of them may be scaled for depth
            offsets = x.mean(axis=1) - y.mean(axis=1)
            x, y = x - x.mean(axis=1, keepdims=True), y - y.mean(axis=1, keepdims=True)
            sizes = np.linalg.norm(x, axis=1), np.linalg.norm(y, axis=1)
            r = (x * y).sum(axis=1) / sizes[0] / sizes[1]
            if np.mean(r > 0.93) < 0.75:
                continue
            # As replicates, they would differ by noise alone: as much along each row as across it.
            across = np.median(sizes[0] * sizes[1] * (1 - r**2)) / (x.shape[1] - 2)
            stretched, shifted = np.median((sizes[0] - sizes[1]) ** 2), np.median((offsets - offsets.mean()) ** 2)
            if stretched > 10 * across or shifted > 50 * across:  # a second batch is shifted too, but less
                return first[0], second[0]
    return None


def _runs(width: int) -> Iterator[tuple[list[int], list[int]]]:
    """Yield the places of two measures of each sample, if the measures lay in blocks or took turns."""
    for count in range(2, _MOST_MEASURES + 1):
        if width % count == 0 and width >= 3 * count:
            for layout in (np.arange(width).reshape(count, -1), np.arange(width).reshape(-1, count).T):
                yield from ((layout[0].tolist(), other.tolist()) for other in layout[1:])


def _logs(values: Values, is_log: NDArray[np.bool_]) -> Values:
    sizes = np.abs(values)
    floor = np.min(sizes, axis=0, where=sizes > 0, initial=1)
    return np.where(is_log, values, np.log2(sizes + floor))
