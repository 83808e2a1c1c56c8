"""Bringing expression to a log scale."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from coexpr_dask.errors import InputError
from coexpr_dask.io.expression import Expression

LARGEST_LOG_VALUE = 100
_USUAL_LOG_VALUE, _FAR_BEYOND_LOGS = 25, 500


@dataclass(frozen=True)
class Scale:
    transform: str  # none, log2 or log2cpm
    factors: NDArray[np.float64]  # for each sample, before the log

    def linear(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return what the log is taken of: CPM under log2cpm, else the values themselves."""
        return values * self.factors if self.transform == "log2cpm" else values

    def __call__(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        return values if self.transform == "none" else np.log2(self.linear(values) + 1)


def choose_scale(expression: Expression, columns: NDArray[np.intp], transform: str) -> Scale:
    """Resolve ``auto``: values that are never negative and pass 100 cannot be logs."""
    if expression.transform is not None:  # settled when the store was made
        if transform not in ("auto", "none", expression.transform) and expression.transform != "none":
            raise InputError(f"{expression.name} is already {expression.transform}; it cannot be made {transform}.")
        if transform == "auto" or expression.transform != "none":
            transform = "none"
    if transform == "none":
        return Scale("none", np.ones(len(columns)))
    low, highs, totals, whole = np.inf, np.full(len(columns), -np.inf), np.zeros(len(columns)), True
    for block in expression.blocks():
        values = block.values[:, columns]
        low, highs = np.fmin(low, np.fmin.reduce(values, None)), np.fmax(highs, np.fmax.reduce(values, 0))
        whole = whole and not (np.abs(values - np.rint(values)) > 0).any()
        totals += np.nansum(values, axis=0)
    if transform == "auto":
        if not whole and np.median(highs) <= _USUAL_LOG_VALUE and highs.max() > _FAR_BEYOND_LOGS:
            raise InputError(
                f"{expression.name}: most columns look like logs, but {expression.samples[columns[highs.argmax()]]} "
                f"reaches {highs.max():g}. If it is not a sample, remove it or leave it out of a --sample-sheet. "
                "Otherwise state the scale with --transform."
            )
        transform = "log2cpm" if low >= 0 and highs.max() > LARGEST_LOG_VALUE else "none"
    if transform != "none" and low < 0:
        raise InputError(
            f"{expression.name} has negative values (down to {low:g}), so {transform} cannot be taken. "
            "If it is on a log scale already, use --transform none."
        )
    if transform != "log2cpm":
        return Scale(transform, np.ones(len(columns)))
    if not totals.all():
        raise InputError(
            f"{expression.name}: sample {expression.samples[columns[np.argmin(totals)]]} has no reads, so it cannot "
            "be scaled to a million. Remove it, or leave it out of a --sample-sheet."
        )
    return Scale(transform, 1e6 / totals)
