"""The outcome of a comparison, in figures and in words."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coexpr_dask.conservation.ors import floor_binds

_LEVEL = 0.05
_MOST_NOISE = 0.05  # beyond it, a share twice that of chance would go unseen
_STRENGTHS = ((0.35, "strongly"), (0.15, "moderately"), (-math.inf, "weakly"))  # by excess CCS
TOO_FEW = "There are too few genes to tell whether co-expression is conserved."


@dataclass(frozen=True)
class Evidence:
    """Orthologs beside decoys: pairs of unrelated genes of like mean and spread."""

    n_pairs: int
    by_pvalue: bool
    share_passing: float  # with p < 0.05 or, without p, among the top 5% of random pairs
    chance_level: float  # the same share of the decoys, and at least 5%
    median_CCS: float
    decoy_median_CCS: float
    decoys_beaten: float  # by the average pair; a half by chance
    share_conserved: float
    excess_CCS: float  # of the middle conserved pair, over the decoy of the same rank

    @classmethod
    def of(cls, table: pd.DataFrame, decoys: pd.DataFrame, random_ccs: NDArray[np.float64]) -> "Evidence":
        table, decoys = table.dropna(subset="CCS"), decoys.dropna(subset="CCS")
        if "pvalue" not in table and "n_candidates" in table:  # the best of several would win by being chosen
            table = table[~(pd.to_numeric(table["n_candidates"], errors="coerce") > 1)]
        if table.empty or decoys.empty:
            return cls(0, False, 0, _LEVEL, math.nan, math.nan, 0.5, 0, 0)
        if "pvalue" in table:
            ours, theirs, passing = -table["pvalue"], -decoys["pvalue"], -_LEVEL
        else:
            ours, theirs, passing = table["CCS"], decoys["CCS"], np.nanquantile(random_ccs, 1 - _LEVEL)
        rising, share, chance = np.sort(theirs), (ours > passing).mean(), max(_LEVEL, (theirs > passing).mean())
        beaten = sum(np.searchsorted(rising, ours, side) for side in ("left", "right")) / (2 * len(rising))
        # Half the pairs that are not conserved lie below the decoys' median, and hardly any that are.
        conserved = max(0, 1 - 2 * np.mean(beaten < 0.5), share - chance)
        return cls(
            n_pairs=len(table),
            by_pvalue="pvalue" in table,
            share_passing=float(share),
            chance_level=float(chance),
            median_CCS=float(table["CCS"].median()),
            decoy_median_CCS=float(decoys["CCS"].median()),
            decoys_beaten=float(np.mean(beaten)),
            share_conserved=float(conserved),
            excess_CCS=float(table["CCS"].quantile(1 - conserved / 2) - decoys["CCS"].quantile(1 - conserved / 2)),
        )

    @property
    def noise(self) -> float:
        """Three standard errors of the share that passes."""
        return 3 * math.sqrt(self.chance_level * (1 - self.chance_level) / max(self.n_pairs, 1))

    @property
    def is_too_small(self) -> bool:
        """Whether a lack of conservation says nothing."""
        return self.noise > _MOST_NOISE

    @property
    def conserved(self) -> bool:
        # In a network of a few large modules, no gene stands out from its own module, and yet all rank high.
        rank_high = self.decoys_beaten > 0.5 + max(0.1, 4 / math.sqrt(12 * max(self.n_pairs, 1)))
        # Genes of one module are not independent, and decoys are not perfect, however many pairs there are.
        return rank_high or self.share_passing > self.chance_level + max(0.4 * self.chance_level, self.noise)


def verdict(table: pd.DataFrame, evidence: Evidence) -> str:
    if not evidence.n_pairs:
        return TOO_FEW
    test = "p < 0.05" if evidence.by_pvalue else "a CCS in the top 5% of random pairs"
    passing = (
        f"{evidence.share_passing:.0%} of {evidence.n_pairs:,} pairs have {test}, where chance gives "
        f"{evidence.chance_level:.0%}."
    )
    medians = (
        f"The median CCS is {evidence.median_CCS:.2f}, against {evidence.decoy_median_CCS:.2f} for unrelated genes."
    )
    if not evidence.conserved:
        if evidence.is_too_small:
            return f"{TOO_FEW} {passing} {medians}"
        return f"There is no sign of conservation: check the ortholog table. {passing} {medians}"
    strength = next(word for least, word in _STRENGTHS if evidence.excess_CCS >= least)
    found = f"Co-expression is conserved, {strength}, in an estimated {evidence.share_conserved:.0%} of pairs."
    return f"{found} {medians} {passing} {_single_pairs(table)}"


def _single_pairs(table: pd.DataFrame) -> str:
    if "significant" not in table:
        return "Single pairs were not tested, as the genome background was left out."
    if count := table["significant"].sum():
        return f"After correction for multiple testing, {count:,} of the table's {len(table):,} pairs are significant."
    none = "No single pair is significant after correction for multiple testing"
    if floor_binds(table):
        return f"{none}, since with this many genes p cannot fall below {table.attrs['pvalue_floor']:.2g}."
    return f"{none}."
