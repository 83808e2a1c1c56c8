"""CODC: pairs whose dependence differs in any way, by the distance between their copulas."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from coexpr_dask.blocks.journal import Arrays
from coexpr_dask.blocks.matrix import TiledMatrix
from coexpr_dask.blocks.pairs import AllPairs, PairTile, TileBuffers
from coexpr_dask.differential import copula
from coexpr_dask.differential.conditions import Conditions
from coexpr_dask.differential.correlations import BothConditions
from coexpr_dask.differential.method import DifferentialMethod, Outcome, correlation_columns
from coexpr_dask.differential.shuffle_test import ShuffleTest
from coexpr_dask.settings.differential import CODCRule
from coexpr_dask.similarity.measure import sample_ranks


class CODC(CODCRule, DifferentialMethod):
    title = "CODC"
    citation = (
        "Ray S, Lall S, Bandyopadhyay S (2020). CODC: a copula-based model to identify differential coexpression. "
        "npj Systems Biology and Applications 6, 20. doi:10.1038/s41540-020-0137-9"
    )
    most_tied = 0.3  # ties are a step in the distribution, which moves with their number

    @property
    def rule(self) -> str:
        return f"distance ≥ {self.min_distance:g}"

    def gene_bytes(self, conditions: Conditions) -> int:
        sets = sum(size * (size + 127) // 128 * 16 for size in conditions.sizes if size <= copula.MOST_SAMPLES_AS_BITS)
        return 24 * sum(conditions.sizes) + sets

    def run(self, conditions: Conditions, pairs: AllPairs, check: ShuffleTest | None) -> Outcome:
        ranks = [pairs.store(_highest_ranks(conditions, side, pairs.side)) for side in (0, 1)]
        distance = _Distance(ranks[0], ranks[1], BothConditions.of(conditions, "spearman", pairs), self.min_distance)
        found, n_original = self.select("copula distance", distance, pairs, check, self.min_distance)
        top = found.top
        both = pd.Categorical.from_codes(np.zeros(len(top["pair"]), np.int8), pd.Index(["both"]))
        columns = {"condition": both, "weight": top["strength"]} | correlation_columns(top)
        shares = conditions.tied_shares.max(axis=0)
        tied = np.maximum(*(shares[genes] for genes in np.divmod(top["pair"], pairs.n_genes)))
        return Outcome(found, pairs.count, n_original, columns | {"tied": tied})


@dataclass(frozen=True)
class _Distance:
    first: TiledMatrix
    second: TiledMatrix
    correlations: BothConditions  # only to describe the pairs
    least: float

    def __call__(self, tile: PairTile, buffers: TileBuffers) -> Arrays:
        def operands(ranks: TiledMatrix) -> tuple[Any, ...]:
            return tuple(form for block in tile[:2] for form in buffers.block(ranks, block, copula.layouts))

        strength = buffers.array("strength", tile.shape)
        copula.distances(operands(self.first), operands(self.second), tile.on_diagonal, float(self.least), strength)
        return self.correlations(tile, buffers) | {"strength": strength}


def _highest_ranks(conditions: Conditions, side: int, height: int) -> Iterator[copula.Ranks]:
    return (sample_ranks(values, "max").astype(np.int32) for values in conditions.blocks(side, height))
