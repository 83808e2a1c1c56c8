"""The difference of two Fisher transforms, which the z-test and DGCA both test."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from coexpr_dask.blocks.bins import EDGES, Values
from coexpr_dask.blocks.jit import kernel
from coexpr_dask.blocks.journal import Arrays
from coexpr_dask.blocks.pairs import PairTile, Workbench
from coexpr_dask.differential.correlations import BothConditions
from coexpr_dask.differential.fdr import Tail

NEARLY_ONE = 1 - 1e-12
_VARIANCE = {"pearson": 1.0, "spearman": 1.06}


@dataclass(frozen=True)
class FisherDifference:
    """z = (atanh r1 - atanh r2) / SE.

    Without gaps the strength is exp(2 SE |z|) - 1, a ratio of the two r's that orders pairs as |z| does and costs no
    logarithm. With gaps SE varies, and the strength is |z|.
    """

    correlations: BothConditions
    cor_method: str
    sizes: tuple[int, int]
    has_gaps: bool
    limits: tuple[float, float] = (-NEARLY_ONE, NEARLY_ONE)  # of r, for z alone

    def __call__(self, tile: PairTile, bench: Workbench) -> Arrays:
        scores = self.correlations(tile, bench)
        strength = bench.array("strength", tile.shape)
        _odds_ratios(scores["r1"].reshape(-1), scores["r2"].reshape(-1), *self.limits, strength.reshape(-1))
        if self.has_gaps:
            with np.errstate(divide="ignore", invalid="ignore"):  # under 4 samples, r is NaN already
                np.divide(np.log1p(strength), self._twice_se(scores["n1"], scores["n2"]), out=strength)
        return scores | {"strength": strength}

    def size_of_z(self, strength: Values) -> Values:
        return strength if self.has_gaps else np.log1p(strength) / self._twice_se(*self.sizes)

    def direction(self, scores: Arrays) -> Values:
        return np.sign(scores["r1"].clip(*self.limits) - scores["r2"].clip(*self.limits))

    def z(self, scores: Arrays) -> Values:
        return self.direction(scores) * self.size_of_z(scores["strength"])

    def pvalues(self, strength: Values) -> Values:
        return special.erfc(self.size_of_z(strength) / math.sqrt(2))

    def strength_at(self, pvalue: float) -> float:
        z = math.sqrt(2) * special.erfcinv(min(pvalue, 1))
        return abs(z if self.has_gaps else np.expm1(z * self._twice_se(*self.sizes)))

    @property
    def tail(self) -> Tail:
        return Tail(lambda bins: self.pvalues(EDGES[bins]), self.pvalues)

    def _twice_se(self, n1: Values | int, n2: Values | int) -> Values:
        return 2 * np.sqrt(_VARIANCE[self.cor_method] * (1 / (n1 - 3) + 1 / (n2 - 3)))


def level_for(alpha: float) -> float:
    """A pair passes strictly under alpha, except that an alpha of 1 lets every pair pass."""
    return alpha if alpha < 1 else math.inf


@kernel
def _odds_ratios(r1: Values, r2: Values, low: float, high: float, out: Values) -> None:
    for place in range(len(out)):
        a, b = r1[place], r2[place]
        a, b = low if a < low else high if a > high else a, low if b < low else high if b > high else b  # NaN stays
        up, down = (1 + a) * (1 - b), (1 - a) * (1 + b)
        out[place] = 2 * abs(a - b) / (up if up < down else down)
