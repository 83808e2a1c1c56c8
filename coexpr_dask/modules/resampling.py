"""Modules from the consensus of resamples, as in rWGCNA."""

import dataclasses
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xxhash

from coexpr_dask.blocks.matrix import TiledMatrix
from coexpr_dask.blocks.scratch import Scratch
from coexpr_dask.blocks.store import Store, content_key
from coexpr_dask.errors import InputError
from coexpr_dask.io.prepare import MIN_SAMPLES
from coexpr_dask.modules.adjacency import Adjacency
from coexpr_dask.modules.consensus import RunningMinimum, exponent
from coexpr_dask.modules.detect import detect
from coexpr_dask.modules.preparation import usable_genes
from coexpr_dask.modules.search import Clustering, Search
from coexpr_dask.modules.side_toms import Shelf, SideTom, cut_together
from coexpr_dask.modules.tom import fill_tom, quantile_layers, tom_tile_side
from coexpr_dask.modules.tree_cut import Labels
from coexpr_dask.settings.modules import Resampling
from coexpr_dask.similarity.network import Similarity

_CALIBRATION_PAIRS = 19_999


def draw_resamples(resamples: Any, samples: pd.Index, share: float, rng: np.random.Generator) -> list[Labels]:
    """``resamples`` is a count, or lists of sample names."""
    if not resamples:
        return []
    if isinstance(resamples, int):
        drawn = [
            rng.choice(len(samples), math.floor(share * len(samples) + 1e-9), replace=False) for _ in range(resamples)
        ]
    else:
        drawn = [samples.get_indexer(list(names)) for names in resamples]
    if any((one < 0).any() for one in drawn):
        raise InputError("A resample names a sample that is not in the matrix, or that was left out.")
    if len(drawn) < 2 or min(map(len, drawn)) < MIN_SAMPLES:
        raise InputError(
            f"A consensus needs 2 or more resamples of {MIN_SAMPLES} or more samples; {len(samples)} samples give "
            f"{len(drawn)} of {min(map(len, drawn), default=0)}."
        )
    return drawn


class Consensus:
    """Go resample by resample, so that each TOM is made once, and the disk need hold only it and the minimum."""

    def __init__(
        self, search: Search, resamples: Sequence[Labels], settings: Resampling, rng: np.random.Generator
    ) -> None:
        self._search, self._resamples, self._settings = search, resamples, settings
        whole, pairs = search.dataset.table, settings.calibration_pairs
        steady = np.all([usable_genes(whole.to_numpy(), one, half_is_enough=True) for one in resamples], axis=0)
        if steady.sum() < 4:
            raise InputError(f"Only {steady.sum()} genes vary in every resample. Use more samples, or filter less.")
        self._table, n_pairs = whole if steady.all() else whole[steady], math.comb(int(steady.sum()), 2)
        if pairs is None:
            pairs = rng.choice(n_pairs, min(n_pairs, _CALIBRATION_PAIRS), replace=False)
        self._pairs = np.asarray(pairs)
        if not self._pairs.size or self._pairs.min() < 0 or self._pairs.max() >= n_pairs:
            raise InputError(f"calibration_pairs must lie from 0 to {n_pairs - 1}, for the {steady.sum()} genes kept.")
        pairs_digest = xxhash.xxh3_128_hexdigest(np.sort(self._pairs).astype(np.int64).tobytes())
        self.identity = {
            "resamples": content_key([one.tolist() for one in resamples]),
            "quantile": float(settings.consensus_quantile),
            "calibration": settings.calibrate and pairs_digest,
        }

    def find(self) -> Clustering:
        search, table, resamples = self._search, self._table, self._resamples
        quantile = self._settings.consensus_quantile
        power, note, fits = search.choose_power(table, resamples)
        layers = quantile_layers(len(resamples), quantile) if quantile else 0
        shelf = self._shelf(power)
        with search.open_store(table, power, self.identity, layers) as (store, matrix):
            levels, cuts = self._each_resample(store, matrix, power, shelf)
            if not store.finished:
                exponents = [exponent(levels[: number + 1]) if levels else 1.0 for number in range(len(resamples))]
                if quantile:
                    self._fill_quantile(matrix, power, exponents)
                store.update(calibration_quantiles=levels, exponents=exponents)
        tom = search.context.keep(Similarity(store), search.dataset.symbols)
        found = detect(tom.matrix, search.cut, search.engine)
        result = Clustering(
            power, note, fits, tom, found["tree"], search.stages(table, found["labels"], resamples, quantile)
        )
        if not self._settings.bootstrap:
            return result
        bootstraps = [search.stages(table.iloc[:, one], cut)["final"] for one, cut in zip(resamples, cuts, strict=True)]
        individual = self._individual(shelf)
        if shelf:
            shelf.announce()
        return dataclasses.replace(result, individual=individual, bootstraps=bootstraps)

    def _key(self, samples: Labels, power: float) -> str:
        return self._search.key("tom", self._table.index.tolist(), samples.tolist(), power)

    @cached_property
    def _individual_power_and_key(self) -> tuple[float, str]:
        table = self._search.dataset.table
        power = self._search.choose_power(table, [np.arange(table.shape[1])])[0]
        return power, self._search.key("individual", power)

    def _shelf(self, power: float) -> Shelf | None:
        if not (self._settings.bootstrap and self._settings.keep_toms):
            return None
        keys = [self._key(samples, power) for samples in self._resamples]
        return Shelf.of(self._search, [*keys, self._individual_power_and_key[1]])

    def _each_resample(
        self, store: Store, matrix: TiledMatrix, power: float, shelf: Shelf | None
    ) -> tuple[list[float], list[Labels]]:
        """Fold each one's TOM into the minimum, and return their calibration levels and their own cuts."""
        search, settings, count = self._search, self._settings, len(self._resamples)
        minimum = RunningMinimum(store, matrix, count, search.engine)
        levels: list[float] = []
        cuts: list[Labels] = []
        uncut: list[SideTom] = []
        for number, samples in enumerate(self._resamples):
            label = f" {number + 1}/{count}"
            key = self._key(samples, power)
            own = SideTom(search, key, self._table, samples, power, matrix.tile[0], label, shelf, settings.bootstrap)
            if settings.calibrate:
                levels.append(own.level(self._pairs, self.identity["calibration"]))
            if not settings.consensus_quantile and minimum.lacks(number):
                minimum.fold(number, own.tom(), exponent(levels) if levels else 1.0, label)
            if not settings.bootstrap:
                own.discard()
                continue
            uncut.append(own)
            # A tree keeps one thread busy, so TOMs that stay on disk anyway wait for each other.
            if not own.is_kept() or len(uncut) == search.engine.plan.threads or number == count - 1:
                cuts += cut_together(search, uncut)
                uncut = []
        return levels, cuts

    def _fill_quantile(self, matrix: TiledMatrix, power: float, exponents: list[float]) -> None:
        search, values = self._search, self._table.to_numpy()
        with Scratch(search.context.scratch) as place:
            sets = [
                Adjacency.store(search.network, values[:, one], place / str(n)) for n, one in enumerate(self._resamples)
            ]
            fill_tom(matrix, sets, power, search.engine, " consensus", exponents, self._settings.consensus_quantile)

    def _individual(self, shelf: Shelf | None) -> pd.Series:
        search, table = self._search, self._search.dataset.table
        power, key = self._individual_power_and_key
        side = tom_tile_side(len(table), table.shape[1], search.engine)
        whole = SideTom(search, key, table, slice(None), power, side, " all samples", shelf)
        return search.stages(table, cut_together(search, [whole])[0])["final"]
