"""Gene sets as nodes: a set's score in a sample is the mean of its standardised genes."""

import logging
from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import sparse

from coexpr_dask.blocks.plan import spans
from coexpr_dask.differential.conditions import Conditions
from coexpr_dask.errors import InputError

log = logging.getLogger(__name__)

_SIZES = 20, 500
_QUIET_SHARE = 0.8
_GENES_AT_ONCE = 1024


def score_sets(conditions: Conditions, sets: Mapping[str, set[str]]) -> tuple[list[pd.DataFrame], pd.DataFrame]:
    """Return each condition's sets x samples, and the sets that were left out with the reason."""
    names = pd.Index(list(sets), name="set")
    sizes = np.array([len(members) for members in sets.values()])
    genes = pd.Index(conditions.genes).get_indexer([gene for members in sets.values() for gene in members])
    means = sparse.csc_array(
        (np.repeat(1 / sizes, sizes), (np.repeat(np.arange(len(sets)), sizes), genes)),
        (len(sets), len(conditions.genes)),
    )
    scores = np.zeros((len(sets), sum(conditions.sizes)))
    blocks = conditions.pooled_blocks(_GENES_AT_ONCE)
    for rows, values in zip(spans(len(conditions.genes), _GENES_AT_ONCE), blocks, strict=True):
        scores += means[:, rows] @ ((values - values.mean(1, keepdims=True)) / values.std(1, ddof=1, keepdims=True))
    quiet = (np.abs(scores) <= 1.96 / np.sqrt(sizes)[:, None]).mean(axis=1) > _QUIET_SHARE
    reasons = np.select(
        [(sizes < _SIZES[0]) | (sizes > _SIZES[1]), quiet],
        [f"not {_SIZES[0]} to {_SIZES[1]} measured genes", "its score is within chance in over 80% of samples"],
        "",
    )
    kept = reasons == ""
    skipped = pd.DataFrame({"gene": names[~kept], "reason": np.char.add("set: ", reasons[~kept])})
    tally = "; ".join(f"{count:,}, {reason}" for reason, count in pd.Series(reasons[~kept]).value_counts().items())
    if kept.sum() < 2:
        raise InputError(f"Fewer than 2 of the {len(sets):,} gene sets can be used. Left out: {tally or 'none'}.")
    if tally:
        log.warning("Gene sets left out: %s", tally)
    parts = np.split(scores[kept], conditions.sizes[:1], axis=1)
    tables = [pd.DataFrame(part, names[kept], side.samples) for part, side in zip(parts, conditions.sides, strict=True)]
    return tables, skipped
