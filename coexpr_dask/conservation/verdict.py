"""The outcome of a comparison, in words."""

import math

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_BY_CHANCE = 0.05


def verdict(table: pd.DataFrame, random_ccs: NDArray[np.float64]) -> str:
    n = len(table)
    if "pvalue" in table:
        share = (table["pvalue"] < _BY_CHANCE).mean()
        evidence = f"{share:.0%} of {n:,} pairs have p < 0.05"
    else:
        drawn = random_ccs[~np.isnan(random_ccs)]
        share = (table["CCS"] > (np.quantile(drawn, 1 - _BY_CHANCE) if drawn.size else 1)).mean()
        evidence = f"{share:.0%} of {n:,} pairs have a CCS in the top 5% of random pairs"
    # Genes of one module are not independent, so a large table gets a wider margin than the binomial's.
    if share <= _BY_CHANCE + max(0.02, 3 * math.sqrt(_BY_CHANCE * (1 - _BY_CHANCE) / n)):
        return f"There is no sign of conservation: check the ortholog table. {evidence}, and chance gives 5%."
    found = f"Co-expression is conserved: {evidence}, where chance gives 5%."
    if "significant" not in table:
        return f"{found} Single pairs were not tested, as the genome background was left out."
    if significant := table["significant"].sum():
        return (
            f"{found} After correction for multiple testing, {significant:,} ({significant / n:.0%}) are significant."
        )
    return (
        f"{found} No single pair is significant after correction for multiple testing; with this many genes "
        f"p cannot fall below {table.attrs['pvalue_floor']:.2g}."
    )
