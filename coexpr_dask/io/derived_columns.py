"""Find columns that were calculated from others: summaries of each row, and second measures of a sample."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Values = NDArray[np.float64]
_MOST_COLUMNS = 300  # for the tests that set every column against every other
_FEWEST_ROWS = 15
_PROBES = 8
_RUN_STATISTICS = ("median", *["least or greatest"] * 2, *["spread"] * 4)
_MOST_MEASURES = 5  # of one sample


def derived_column(values: Values) -> dict[int, str]:
    """Return the place of one column that sums up others, with the reason; or nothing."""
    values = values[~np.isnan(values).any(axis=1)]
    if len(values) < _FEWEST_ROWS:
        return {}
    return _row_statistic(values[:: max(1, len(values) // 100)]) or _group_statistic(values) or _weighted_sum(values)


def summaries_of_the_rest(values: Values, suspects: NDArray[np.bool_]) -> dict[int, str]:
    """Return the suspects that sum up the other columns. Two summaries would hide each other from `derived_column`."""
    if not 2 <= suspects.sum() <= min(_PROBES, len(suspects) - 3):
        return {}
    values = values[~np.isnan(values).any(axis=1)]
    if len(values) < _FEWEST_ROWS:
        return {}
    values, found = values[:: max(1, len(values) // 100)], {}
    for place in np.flatnonzero(suspects).tolist():
        if why := _row_statistic(np.column_stack([values[:, place], values[:, ~suspects]])).get(0):
            found[place] = why
    return found


def twin_columns(values: Values, is_log: NDArray[np.bool_]) -> tuple[int, int] | None:
    """Return two columns that measure one sample, if there are any."""
    values = values[(values > np.fmin.reduce(values)).all(axis=1)]  # without gaps, and above any floor
    values = values[np.argsort(values.min(axis=1))[-max(60, min(200, len(values) // 2)) :]]  # rounding matters least
    if len(values) < 2 * _FEWEST_ROWS:
        return None
    return _in_same_order(values) or _same_steps(np.where(is_log, values, np.log2(values)))


def zero_with_a_group(values: Values) -> dict[int, str]:
    """Return a column that is 0 just where several others all are, as their mean is in any units; or nothing.

    A shallow library has zeros of its own, and a deep one finds genes that all the others miss.
    """
    zero = (values == 0).astype(np.float32)
    n_zeros = zero.sum(axis=0)
    if len(n_zeros) > _MOST_COLUMNS:
        return {}
    shared = zero.T @ zero
    group = (shared >= 0.98 * n_zeros[:, None]) & (n_zeros >= 1.2 * n_zeros[:, None] + _FEWEST_ROWS)
    all_zero = ((1 - zero) @ group.T.astype(np.float32) == 0).sum(axis=0)
    found = (n_zeros >= _FEWEST_ROWS) & (group.sum(axis=1) > 1) & (all_zero <= 1.02 * n_zeros)
    return {int(found.argmax()): "it is 0 just where several others are, like their mean"} if found.any() else {}


def _in_same_order(values: Values) -> tuple[int, int] | None:
    """A column that is another one scaled or logged never reverses two of its rows. Replicates always do."""
    ranks = np.argsort(np.argsort(values, axis=0), axis=0).astype(np.float32)
    ranks -= ranks.mean()
    probes = np.arange(0, values.shape[1], 1 + values.shape[1] // _MOST_COLUMNS)
    r = ranks[:, probes].T @ ranks / (ranks[:, 0] @ ranks[:, 0])
    alike = r > 0.999
    if alike.mean() > 0.7:  # the rows lie so far apart that no noise reverses them
        return None
    alike[(r > 0.997).sum(axis=1) > _MOST_MEASURES] = False  # close replicates, of which some two may agree by chance
    alike[np.arange(len(probes)), probes] = False
    for probe, other in np.argwhere(alike)[: 4 * _MOST_COLUMNS]:
        first, second = values[:, probes[probe]], values[:, other]
        varied = min(len(np.unique(one)) for one in (first, second)) > len(first) / 2
        if varied and not np.array_equal(first, second) and (np.diff(second[np.lexsort((second, first))]) >= 0).all():
            return int(probes[probe]), int(other)
    return None


def _same_steps(logs: Values) -> tuple[int, int] | None:
    """A count and its FPKM differ by one factor for the gene and one for the sample, and by no noise."""
    steps = np.diff(logs - logs.mean(axis=0), axis=1)
    for probe in np.unique(np.linspace(0, steps.shape[1] - 1, _PROBES).astype(int)).tolist():
        noise = np.nan_to_num((steps - steps[:, [probe]]).std(axis=0), nan=np.inf)
        noise[max(0, probe - 1) : probe + 2] = np.inf
        other = int(noise.argmin())
        if noise[other] < 0.05 * min(steps[:, probe].std(), (logs[:, probe] - logs[:, other]).std()):
            return (probe, probe + 1) if abs(other - probe) <= 3 < steps.shape[1] // 2 + 1 else (probe, other)
    return None


def _row_statistic(values: Values) -> dict[int, str]:
    """Compare each column with statistics of all the others."""
    others, rising = values.shape[1] - 1, np.sort(values, axis=1)

    def other_at(place: int) -> Values:
        return np.where(values <= rising[:, [place]], rising[:, [place + 1]], rising[:, [place]])

    total = values.sum(axis=1, keepdims=True) - values
    squares = ((values**2).sum(axis=1, keepdims=True) - values**2 - total**2 / others).clip(0)
    statistics = {
        "sum": [total],
        "mean": [total / others],
        "median": [(other_at(others // 2) + other_at((others - 1) // 2)) / 2],
        "least or greatest": [other_at(0), other_at(others - 1)],
        "spread": [(squares / n) ** power for n in (others, others - 1) for power in (0.5, 1)],
    }
    telling = values > values.min(axis=0)  # sparse columns agree on their zeros
    tolerance = np.minimum(0.6 * _last_digit(values) + 1e-3 * np.abs(values), 0.05 * values.std(axis=0))
    for name, versions in statistics.items():
        for expected in versions:
            agreeing = ((np.abs(values - expected) <= tolerance) & telling).sum(axis=0)
            if (found := (agreeing >= 0.95 * telling.sum(axis=0)) & (agreeing >= 10)).any():
                return {int(found.argmax()): f"it is the {name} of the others"}
    steps = np.diff(np.take_along_axis(values, np.argsort(total, axis=0), axis=0), axis=0)
    if len(values) >= 50 and (found := (steps >= -tolerance[1:] / 4).all(axis=0) & (np.mean(steps > 0, 0) > 0.5)).any():
        return {int(found.argmax()): "it follows from the mean of the others"}
    return {}


def _group_statistic(values: Values) -> dict[int, str]:
    """Compare each column with statistics of each run of neighbouring columns, as a group's replicates are."""
    width = values.shape[1]
    if width > _MOST_COLUMNS:
        return {}
    digits = _last_digit(values)
    values = values[np.argsort(np.median(values, axis=1))[-2 * _FEWEST_ROWS :]]  # rounding matters least
    tolerance = np.minimum(1.1 * digits, 0.02 * values.std(axis=0)) + 1e-4 * np.abs(values)
    # A column that hardly varies, or repeats another, would agree with much by chance.
    telling = np.diff(np.sort(values, axis=0), axis=0).astype(bool).sum(axis=0) >= len(values) / 2
    sums = np.unique((values * np.arange(1, len(values) + 1)[:, None]).sum(0), return_inverse=True, return_counts=True)
    telling &= sums[2][sums[1]] == 1
    lowest, highest = np.where(telling, values[-1] - tolerance[-1], np.inf), values[-1] + tolerance[-1]
    for size in range(2, width if width <= 40 else 7):
        runs = sliding_window_view(values, size, axis=1)
        in_one_row = _of_runs(runs[-1])[:, :, None]  # only what agrees there is tried in the others
        near = (in_one_row >= lowest) & (in_one_row <= highest)
        kinds, starts, columns = np.unravel_index(np.flatnonzero(near), near.shape)
        outside = (columns < starts) | (columns >= starts + size)
        kinds, starts, columns = kinds[outside], starts[outside], columns[outside]
        expected = _of_runs(runs[:, starts])[kinds, :, np.arange(len(kinds))].T
        for found in np.flatnonzero((np.abs(expected - values[:, columns]) <= tolerance[:, columns]).all(axis=0)):
            return {int(columns[found]): f"it is the {_RUN_STATISTICS[kinds[found]]} of some others"}
    return {}


def _of_runs(runs: Values) -> Values:
    """Return the `_RUN_STATISTICS`, along the last axis."""
    size, runs = runs.shape[-1], np.sort(runs)
    median, spread = (runs[..., size // 2] + runs[..., (size - 1) // 2]) / 2, runs.std(axis=-1, ddof=1)
    spreads = spread, spread**2, spread / np.sqrt(size), spread * np.sqrt(1 - 1 / size)
    return np.array([median, runs[..., 0], runs[..., -1], *spreads])


def _weighted_sum(values: Values) -> dict[int, str]:
    """Find a sum or mean of some columns. Centred data also obey an equation, but one with negative weights."""
    if values.shape[1] > min(_MOST_COLUMNS, len(values) - 10):
        return {}
    sizes = np.abs(values).mean(axis=1, keepdims=True)
    even = values / (sizes + np.median(sizes) + 1e-300)  # so that a few large rows do not decide
    norms = np.linalg.norm(even, axis=0)
    gram = np.nan_to_num((even / norms).T @ (even / norms))
    inverse = np.linalg.inv(gram + 1e-13 * np.eye(len(gram)))
    digits = _last_digit(values)

    def fits(column: int, weights: Values) -> bool:
        error = np.abs(values @ weights - values[:, column])
        allowed = 0.6 * digits[column] + np.linalg.norm(weights * digits) + 1e-3 * np.abs(values[:, column])
        return np.mean(error <= allowed) >= 0.95 and np.median(error) < 0.05 * np.diff(_quartiles(values[:, column]))[0]

    # A summary is the column that the others predict best.
    for column in np.argsort(-inverse.diagonal())[: 5 * _PROBES if len(gram) <= 100 else _PROBES].tolist():
        weights = -inverse[column] / inverse[column, column] * norms[column] / norms
        weights[column] = 0
        if not fits(column, weights):
            continue
        from scipy.optimize import nnls

        rest = np.arange(len(gram)) != column
        weights[rest] = nnls(even[:, rest], even[:, column], maxiter=100 * len(gram))[0]
        if (weights > 0.05 * weights.max()).sum() > 1 and fits(column, weights):
            return {column: "it is a sum or mean of others"}
    return {}


def _quartiles(column: Values) -> Values:
    return np.quantile(column, [0.25, 0.75])


def _last_digit(values: Values) -> Values:
    """Return the step to which each column was rounded, or 0."""
    steps = np.zeros(values.shape[1])
    for decimals in range(4, -1, -1):
        scaled = values[:100] * 10.0**decimals
        steps[(np.abs(scaled - np.rint(scaled)) < 1e-6).all(axis=0)] = 10.0**-decimals
    return steps
