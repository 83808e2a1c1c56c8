"""Bringing expression to a log scale."""

import logging
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coexpr_dask.blocks.plan import strips
from coexpr_dask.errors import InputError
from coexpr_dask.io.expression import Expression
from coexpr_dask.io.libraries import Libraries, drawn
from coexpr_dask.io.survey import Survey, Values

log = logging.getLogger(__name__)

CELL_COUNTS = "log1p of counts per 10,000"
BY_DEPTH = ("log2cpm", "log2norm")
EFFECTS = {
    "none": "the values are used as they are",
    "log2": "log2(x + 1) was taken",
    "log2cpm": "samples were scaled to a million and log2(x + 1) taken",
    "log2norm": "samples were scaled by medians of ratios, to about a million, and log2(x + 1) taken",
}
_LARGEST_CELL_LOG = 100
_USUAL_LOG, _LARGEST_LOG, _FAR_BEYOND_LOGS = 25, 50, 500  # logs of intensities reach 35 or so
# Of the 99.9% quantile to the median. Eight tables of logs reached 8.2 at most; large logs have far less.
_LINEAR_SPREAD, _LOG_SPREAD, _LARGE_LOG_SPREAD = 30, 10, 4
_FAR_ABOVE_ZERO = 8  # on the log2 scale
_FEWEST_RATIOS, _MOST_RATIOS = 20, 1 << 21


@dataclass(frozen=True)
class Scale:
    """Brings a block of genes x samples to a log scale."""

    transform: str  # one of EFFECTS
    factors: NDArray[np.float64]  # for each sample, before the log
    reason: str = ""

    def linear(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return what the log is taken of: about CPM if samples are scaled, else the values themselves."""
        return values * self.factors if self.transform in BY_DEPTH else values

    def __call__(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        return values if self.transform == "none" else np.log2(self.linear(values) + 1)


def remaining_transform(expression: Expression, asked: str) -> str:
    """Return what is left to do of the transform ``asked``, since a store's scale may have been settled."""
    if expression.transform in (None, "none"):
        return "none" if expression.transform and asked == "auto" else asked
    if asked not in ("auto", "none", expression.transform):
        raise InputError(f"{expression.name} is already {expression.transform}; it cannot be made {asked}.")
    return "none"


def cell_transform(name: str, asked: str, low: float, high: float, whole: bool) -> str:
    """Check a transform of single cells, or resolve ``auto``. They are too sparse for medians of ratios."""
    if asked == "auto":
        return CELL_COUNTS if low >= 0 and (whole or high > _LARGEST_CELL_LOG) else "none"
    _require_loggable(name, asked, low)
    return "log2cpm" if asked == "log2norm" else asked


def choose_scale(expression: Expression, columns: NDArray[np.intp], asked: str, zero_is_missing: bool = False) -> Scale:
    """Return the transform that these columns of a store need, without each sample's factor."""
    sheet = pd.DataFrame(index=pd.Index(expression.samples)[columns])
    return choose_transform(Libraries.of(expression, sheet, zero_is_missing), asked)


def choose_transform(libraries: Libraries, asked: str) -> Scale:
    """Check a transform against the values, or resolve ``auto``. `with_factors` completes the result."""
    transform, reason = remaining_transform(libraries.expression, asked), "as asked"
    if transform != asked:
        reason = f"the store was made with transform {libraries.expression.transform}"
    elif asked == "auto":
        _refuse_gap_codes(libraries)
        _require_one_scale(libraries)
        linear, reason = _is_linear(libraries.survey)
        transform = "log2norm" if linear else "none"
    elif asked != "none":
        _require_loggable(libraries.name, asked, libraries.survey.low)
    return Scale(transform, np.ones(len(libraries.sheet)), reason)


def with_factors(libraries: Libraries, scale: Scale) -> Scale:
    """Return the same transform, with a factor for each of these samples."""
    if scale.transform not in BY_DEPTH:
        return Scale(scale.transform, np.ones(len(libraries.sheet)), scale.reason)
    totals = libraries.survey.totals
    if scale.transform == "log2cpm":
        return Scale("log2cpm", 1e6 / totals, scale.reason)
    if (depths := _median_ratios(libraries)) is None:
        return Scale(
            "log2cpm", 1e6 / totals, f"{scale.reason}; too few genes are in most samples for medians of ratios"
        )
    return Scale("log2norm", 1e6 / np.median(totals / depths) / depths, scale.reason)


def require_true_zeros(libraries: Libraries, scale: Scale, asked: str) -> None:
    """Refuse zeros that stand for gaps. With --transform none the user vouches for them, and is only warned."""
    seen = libraries.survey
    least, as_logs = seen.quantile(0.001), scale.transform == "none"
    if not seen.n_zeros or seen.low < 0 or libraries.expression.transform or (as_logs and seen.high > _LARGEST_LOG):
        return
    if (least if as_logs else np.log2(least + 1)) < _FAR_ABOVE_ZERO or _has_single_reads(libraries):
        return
    fault = (
        f"{libraries.name}: {seen.n_zeros:,} values are 0, but hardly any other is below {least:.3g}, so the zeros "
        "would decide every correlation. If 0 means not measured, use --zero-is-missing."
    )
    if asked != "none":
        raise InputError(f"{fault} If the zeros are real, give logs with --transform none.")
    log.warning("%s", fault)


def _has_single_reads(libraries: Libraries) -> bool:
    """Say whether many values equal their sample's least, as one read does in the CPM of shallow samples."""
    least, ties = np.full(len(libraries.sheet), np.inf), np.zeros(len(libraries.sheet))
    for _, values in libraries.blocks():
        lower = np.minimum(least, values.min(axis=0, where=values > 0, initial=np.inf))
        least, ties = lower, ties * (lower == least) + (values == lower).sum(axis=0)
    return bool(np.median((ties - 1) / libraries.survey.detected) > 0.02)


def _require_loggable(name: str, asked: str, low: float) -> None:
    if asked != "none" and low < 0:
        raise InputError(
            f"{name} has negative values (down to {low:g}), so {asked} cannot be taken. If it is on a log scale "
            "already, use --transform none. If it holds corrected counts, set the negative ones to 0."
        )


def _spread(seen: Survey, up_to: float = np.inf) -> float:
    return seen.quantile(0.999, up_to) / (seen.quantile(0.5, up_to) or 1)


def _is_linear(seen: Survey) -> tuple[bool, str]:
    if seen.low < 0:
        return False, f"they lie from {seen.low:.3g} to {seen.high:.3g}, like logs"
    return _positives_are_linear(seen)


def _positives_are_linear(seen: Survey) -> tuple[bool, str]:
    spread = _spread(seen)
    if seen.whole:
        return True, "the values are whole numbers, like counts"
    if seen.high > _LARGEST_LOG or (seen.high > _USUAL_LOG and spread > _LARGE_LOG_SPREAD):
        return True, f"the values reach {seen.high:,.0f}, too high for logs"
    if spread > _LINEAR_SPREAD:
        return True, f"the largest values are {spread:.0f} times the median, too many for logs"
    return False, f"they reach {seen.high:.3g}, and the largest are {spread:.1f} times the median, like logs"


def _refuse_gap_codes(libraries: Libraries) -> None:
    """Refuse a number such as 999 if it is far more common than the values around it."""
    seen = libraries.survey
    levels, counts = seen.levels()
    for code, count in seen.codes.items():
        around = counts[np.abs(levels - code) < 0.1 * code].sum() - count
        expected = around / (0.2 * code) if code > 0 else 0 if seen.low == code else np.inf
        if count >= 3 * expected + 5 * np.sqrt(expected) + 4:
            raise InputError(
                f"{libraries.name}: {count:,} values are exactly {code} (as for gene {_gene_with(libraries, code)}). "
                "If that stands for a gap, leave such cells empty. If they are real, state the scale with --transform."
            )


def _require_one_scale(libraries: Libraries) -> None:
    """Refuse values that are neither linear nor logs."""
    seen, name, samples = libraries.survey, libraries.name, libraries.sheet.index
    levels, counts = seen.levels()
    largest = max(_LARGEST_LOG, np.sqrt(len(samples)))  # which a z-score can reach
    gaps = np.flatnonzero((levels[1:] > np.maximum(2 * levels[:-1], _USUAL_LOG)) & (levels[:-1] <= largest))
    wild = any(
        counts[gap + 1 :].sum() <= 0.05 * counts.sum() and _spread(seen, levels[gap]) <= _LOG_SPREAD for gap in gaps[:1]
    )
    if not seen.whole and (wild or (np.median(seen.highs) <= _USUAL_LOG and seen.high > _FAR_BEYOND_LOGS)):
        raise InputError(
            f"{name}: most columns look like logs, but {samples[int(seen.highs.argmax())]} reaches {seen.high:g} "
            f"(gene {_gene_with(libraries, seen.high)}). Mend that value or, if the column is not a sample, leave it "
            "out with --drop-samples. Otherwise state the scale with --transform."
        )
    if not seen.n_negative:
        return
    if seen.high > largest or (seen.n_negative < 0.1 * counts.sum() and _positives_are_linear(seen)[0]):
        raise InputError(
            f"{name}: the values reach {seen.high:g} and do not look like logs, but {seen.n_negative:,} are negative, "
            f"down to {seen.low:g} ({_place_of_least(libraries)}). If they are corrected counts, set the negative "
            "ones to 0. To use them as they are, give --transform none."
        )
    if seen.low < -largest:
        raise InputError(
            f"{name}: the values look like logs, but go down to {seen.low:g} ({_place_of_least(libraries)}). If that "
            "stands for a gap, leave such cells empty. To use them as they are, give --transform none."
        )


def _place_of_least(libraries: Libraries) -> str:
    seen = libraries.survey
    return f"gene {_gene_with(libraries, seen.low)}, sample {libraries.sheet.index[int(seen.lows.argmin())]}"


def _gene_with(libraries: Libraries, value: float) -> str:
    return next(genes[row] for genes, values in libraries.blocks() for row in np.nonzero(values == value)[0])


def _median_ratios(libraries: Libraries) -> Values | None:
    """Return each sample's median ratio to the geometric mean, over the genes that are positive in 90% of samples.

    Past a limit, genes are drawn by a hash of their ids, so that their order does not matter.
    """
    n_samples = len(libraries.sheet)
    common = [
        gene
        for genes, values in libraries.blocks()
        for gene, positive in zip(genes, (values > 0).sum(axis=1).tolist(), strict=True)
        if 10 * positive >= 9 * n_samples
    ]
    if len(common) < max(_FEWEST_RATIOS, 0.05 * libraries.survey.n_genes):
        return None
    ratios = libraries.read(drawn(common, max(200, _MOST_RATIOS // len(libraries.expression.samples))))
    for rows in strips(ratios.shape):
        logs = np.log(np.where(ratios[rows] > 0, ratios[rows], np.nan))
        ratios[rows] = logs - np.nanmean(logs, axis=1, keepdims=True)
    if np.isnan(ratios).all(axis=0).any():
        return None
    return np.exp(np.concatenate([np.nanmedian(ratios.T[part], axis=1) for part in strips(ratios.T.shape)]))
