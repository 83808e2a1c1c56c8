"""Discordant: the posterior probability that a pair's correlation is of another kind in each condition."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from coexpr_dask.blocks.journal import Arrays
from coexpr_dask.blocks.pairs import AllPairs, PairTile, TileBuffers
from coexpr_dask.blocks.plan import spans
from coexpr_dask.differential.conditions import Conditions
from coexpr_dask.differential.correlations import BothConditions
from coexpr_dask.differential.method import DifferentialMethod, Outcome, condition_column, correlation_columns
from coexpr_dask.differential.mixture import Model
from coexpr_dask.differential.posteriors import Posteriors, fisher, fit_all_pairs, fit_subsamples
from coexpr_dask.differential.shuffle_test import ShuffleTest
from coexpr_dask.differential.sparcc import sparcc
from coexpr_dask.settings.differential import DiscordantRule

COMPONENT_SIGNS = ("0", "-", "+", "--", "++")
_PAIRS_AT_ONCE = 1 << 16


class Discordant(DiscordantRule, DifferentialMethod):
    title = "Discordant"
    citation = (
        "Siska C, Bowler R, Kechris K (2016). The discordant method: a novel approach for differential correlation. "
        "Bioinformatics 32, 690–696. doi:10.1093/bioinformatics/btv633"
    )

    @property
    def rule(self) -> str:
        return f"posterior probability ≥ {self.min_pp:g} and |r1 − r2| ≥ {self.min_difference:g}"

    def task_bytes(self, conditions: Conditions, pairs: AllPairs) -> int:
        draws = self.sparcc_draws * (self.cor_method == "sparcc")  # a tile of each is held for their median
        return super().task_bytes(conditions, pairs) + 8 * draws * pairs.side**2

    def run(self, conditions: Conditions, pairs: AllPairs, check: ShuffleTest | None) -> Outcome:
        rng, k = np.random.default_rng(self.seed), int(self.components)
        if self.cor_method == "sparcc":
            correlations = BothConditions(*(sparcc(conditions, side, self.sparcc_draws, rng, pairs) for side in (0, 1)))
        else:
            correlations = BothConditions.of(conditions, self.cor_method, pairs)
        if self.subsample:
            model, posteriors = fit_subsamples(correlations, k, self.em == "averaged", rng, pairs)
        else:
            model, posteriors = fit_all_pairs(correlations, k, self.em == "averaged", pairs)
        found, n_original = self.select("select pairs", _Discordance(self, correlations, posteriors), pairs, check)
        top, buffers = found.top, TileBuffers()
        classes = np.empty(len(top["pair"]), np.int64)
        for some in spans(len(classes), _PAIRS_AT_ONCE):
            tables = posteriors.tables(fisher(top["r1"][some]), fisher(top["r2"][some]), top["pair"][some], buffers)
            classes[some] = 1 + tables.transpose(0, 2, 1).reshape(-1, k * k).argmax(axis=1)
        weight = top["r1"] - top["r2"]
        columns = {"condition": condition_column(conditions, weight < 0), "weight": weight} | correlation_columns(top)
        columns |= {"pp": top["pp"], "class": classes}
        return Outcome(found, pairs.count, n_original, columns, {"mixture": _parameters(model)})


@dataclass(frozen=True)
class _Discordance:
    """The strength is |r1 - r2|: among many passing pairs, the posterior is 1 to within its error."""

    settings: Discordant
    correlations: BothConditions
    posteriors: Posteriors

    def __call__(self, tile: PairTile, buffers: TileBuffers) -> Arrays:
        scores = self.correlations(tile, buffers)
        strength, pp = buffers.array("strength", tile.shape), buffers.array("pp", tile.shape)
        np.abs(np.subtract(scores["r1"], scores["r2"], out=strength), out=strength)
        apart = strength >= self.settings.min_difference
        places = np.flatnonzero(np.triu(apart, 1) if tile.on_diagonal else apart)
        differences = strength.take(places)
        x, y = fisher(scores["r1"].take(places)), fisher(scores["r2"].take(places))
        chances = self.posteriors.discordance(x, y, tile.pair_ids(places), buffers).clip(0, 1)
        strength.fill(-1)
        strength.put(places, np.where(chances >= self.settings.min_pp, differences, -1))
        pp.put(places, chances)
        return scores | {"strength": strength, "pp": pp}


def _parameters(model: Model) -> pd.DataFrame:
    values = {
        f"{name}{side + 1}_{component}": value
        for name, table in (("mean", model.means), ("var", model.variances))
        for (side, component), value in np.ndenumerate(table)
    }
    values |= {f"weight_{first}_{second}": value for (first, second), value in np.ndenumerate(model.weights)}
    return pd.DataFrame({"name": list(values), "value": list(values.values())})
