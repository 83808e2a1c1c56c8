"""Find the results of a differential analysis that pass for samples in their range and their likeness to them."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from coexpr_dask.io.affixes import shape
from coexpr_dask.io.column_names import plain_words
from coexpr_dask.io.column_traits import ColumnTraits, Flags

_FEWEST_ROWS, _MOST_SUSPECTS = 50, 20
_LEVEL_DEGREE, _NEAREST = 3, 3
_RELATED = 0.75  # a column that is this like a sample may be of the tissue in which they differ
_LONGEST_STRAY_RUN, _FEWEST_SAMPLES = 2, 4
_REPLICATE_LETTER = re.compile(r"(?<=[\W_])[A-Za-z]$")


def statistics_of_change(traits: ColumnTraits) -> dict[int, str]:
    """Return the columns that are high where the samples differ, as F and -log p are.

    Both these and another tissue go loosely with the genes' level. Beyond that, a tissue is if anything low in the
    genes that vary among the others.
    """
    apart = traits.r < 0.8 * traits.typical
    if traits.typical < 0.7 or len(traits.values) < _FEWEST_ROWS or (~apart).sum() < 3 or not apart.any():
        return {}
    samples = traits.unit[:, ~apart]
    logs = np.nan_to_num(traits.values[:, ~apart]) if traits.is_log[~apart].all() else samples
    level, spread = (_ranks(one) for one in (samples.mean(axis=1), (logs - logs.mean(axis=0)).std(axis=1)))
    least_distance = max(1 - _RELATED, 2.5 * traits.usual_distance(~apart))  # noisy samples lie far apart too
    found = {}
    for place in np.argsort(traits.r)[: min(apart.sum(), _MOST_SUSPECTS)].tolist():
        likeness = traits.unit[:, place] @ samples
        if 1 - likeness.max() < least_distance:
            continue
        nearest = samples[:, np.argsort(likeness)[-_NEAREST:]]
        known = np.column_stack([np.vander(level, _LEVEL_DEGREE + 1), nearest])
        both = np.column_stack([spread, _ranks(traits.unit[:, place])])
        rest = both - known @ np.linalg.lstsq(known, both, rcond=None)[0]
        if np.corrcoef(rest.T)[0, 1] > 0.12 + 2 / np.sqrt(len(rest)):
            found[place] = "high where the samples differ, like a test statistic"
    return found


def among_results(
    names: Sequence[str], places: Sequence[int], results: Collection[float], traits: ColumnTraits | None = None
) -> dict[int, str]:
    """Return the columns that stand with a table's results, not with its samples.

    ``places`` and ``results`` say where in the table these columns and the known results lie. A small group beside the
    results is spared if its ``traits`` are those of samples.
    """
    if not (results and names):
        return {}
    runs = np.searchsorted(sorted(results), places)
    sizes, shapes = np.bincount(runs), np.array([shape(_REPLICATE_LETTER.sub("0", name)) for name in names])
    stray = (sizes[runs] <= _LONGEST_STRAY_RUN) & ~np.isin(shapes, shapes[sizes[runs] > _LONGEST_STRAY_RUN])
    odd = plain_words(names) | stray & (sizes.max() >= _FEWEST_SAMPLES)
    if (between := _between_replicates_and_results(shapes, runs, len(results))).any():
        odd |= between & (traits is None or not traits.like_replicates(~between)[between].all())
    return dict.fromkeys(np.flatnonzero(odd).tolist(), "it stands with the results, and is named unlike the samples")


def _between_replicates_and_results(shapes: np.ndarray, runs: np.ndarray, last_run: int) -> Flags:
    """Flag the few names next to the results, if all others come in threes or more, as replicates do."""
    _, kinds, counts = np.unique(shapes, return_inverse=True, return_counts=True)
    rare, touching = counts[kinds] <= _LONGEST_STRAY_RUN, np.zeros(len(shapes), bool)
    for run in np.unique(runs):
        own = rare[runs == run]
        leading, trailing = np.minimum.accumulate(own), np.minimum.accumulate(own[::-1])[::-1]
        touching[runs == run] = leading & (run > 0) | trailing & (run < last_run)
    return touching & (np.array_equal(touching, rare) and (~rare).sum() >= max(_FEWEST_SAMPLES, rare.sum()))


def _ranks(values: np.ndarray) -> np.ndarray:
    return pd.Series(values).rank(pct=True).to_numpy()
