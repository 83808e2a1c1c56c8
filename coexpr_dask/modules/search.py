"""One search for modules: in all samples, or as the consensus of resamples."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xxhash

from coexpr_dask.blocks.engine import Engine
from coexpr_dask.blocks.files import contents, folder_bytes, remove_folder
from coexpr_dask.blocks.journal import Arrays, Journal
from coexpr_dask.blocks.matrix import TiledMatrix
from coexpr_dask.blocks.plan import require_disk
from coexpr_dask.blocks.scratch import Scratch
from coexpr_dask.blocks.store import Store, content_key
from coexpr_dask.errors import InputError
from coexpr_dask.io.expression import values_digest
from coexpr_dask.io.prepare import MIN_SAMPLES
from coexpr_dask.modules.adjacency import Adjacency, Values
from coexpr_dask.modules.consensus import RunningMinimum, calibration_quantile, exponent
from coexpr_dask.modules.detect import detect
from coexpr_dask.modules.eigengenes import clean_up
from coexpr_dask.modules.linkage import Tree
from coexpr_dask.modules.preparation import Dataset, usable_genes
from coexpr_dask.modules.settings import Cleanup, Cut, Network, Resampling
from coexpr_dask.modules.soft_threshold import choose_power, fit_powers
from coexpr_dask.modules.tom import fill_tom, quantile_layers, tom_store, tom_task_bytes, tom_tile_side
from coexpr_dask.modules.tree_cut import Labels
from coexpr_dask.similarity.cache import cache_path
from coexpr_dask.similarity.network import KIND, Similarity

_CALIBRATION_PAIRS = 19_999


@dataclass(frozen=True)
class Found:
    """A network's modules. Labels are for the genes of ``tom``."""

    power: float
    power_note: str
    fits: pd.DataFrame | None
    tom: Similarity
    tree: Tree
    stages: pd.DataFrame  # cut, unmerged and final, by gene
    individual: pd.Series | None = None  # beside a consensus: the modules of all samples ...
    bootstraps: list[pd.Series] = field(default_factory=list)  # ... and of each resample


def draw_resamples(resamples: Any, samples: pd.Index, share: float, rng: np.random.Generator) -> list[Labels]:
    """``resamples`` is a count, or lists of sample names."""
    if isinstance(resamples, int | np.integer):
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


@dataclass
class Search:
    dataset: Dataset
    network: Network
    cut: Cut
    cleanup: Cleanup
    power: float | None
    engine: Engine
    scratch: Path
    notes: Path  # for what should survive a kill: each resample's results, and the TOM in progress
    store: Path | None  # the TOM's place, or else it goes into ...
    cache: Path | None
    overwrite: bool

    def __post_init__(self) -> None:
        if self.power is not None and not 1 <= self.power <= 50:
            raise InputError(f"power must lie from 1 to 50; got {self.power}.")
        self._digest = values_digest(self.dataset.table)
        self.journal = Journal(self.notes)

    def tom(self) -> tuple[Similarity, float, str, pd.DataFrame | None]:
        """Return the TOM of all samples, with its power, the reason for that, and the fits."""
        table = self.dataset.table
        power, note, fits = self._power(table, [np.arange(table.shape[1])])
        with self._open(table, power, {}, toms=1) as (store, matrix):
            if not store.finished:
                self.fill(matrix, table.to_numpy(), power)
        return Similarity(store), power, note, fits

    def single(self) -> Found:
        tom, power, note, fits = self.tom()
        found = detect(tom.matrix, self.cut, self.engine)
        return Found(power, note, fits, tom, found["tree"], self._stages(self.dataset.table, found["labels"]))

    def consensus(
        self, resamples: Sequence[Labels], settings: Resampling, pairs: Any, rng: np.random.Generator
    ) -> Found:
        """Go resample by resample, so that each TOM is made once, and the disk holds it and the running minimum."""
        whole, quantile = self.dataset.table, settings.consensus_quantile
        table = whole[
            np.all([usable_genes(whole.to_numpy()[:, one], half_is_enough=True) for one in resamples], axis=0)
        ]
        if len(table) < 4:
            raise InputError(f"Only {len(table)} genes vary in every resample. Use more samples, or filter less.")
        values, n_pairs = table.to_numpy(), math.comb(len(table), 2)
        pairs = (
            rng.choice(n_pairs, min(n_pairs, _CALIBRATION_PAIRS), replace=False) if pairs is None else np.asarray(pairs)
        )
        if not pairs.size or pairs.min() < 0 or pairs.max() >= n_pairs:
            raise InputError(f"calibration_pairs must lie from 0 to {n_pairs - 1}, for the {len(table)} genes kept.")
        power, note, fits = self._power(table, resamples)
        identity = {"resamples": content_key([one.tolist() for one in resamples]), "quantile": float(quantile)}
        identity["calibration"] = settings.calibrate and xxhash.xxh3_128_hexdigest(
            np.sort(pairs).astype(np.int64).tobytes()
        )
        layers = quantile_layers(len(resamples), quantile) if quantile else 0
        with self._open(table, power, identity, toms=2, layers=layers) as (store, matrix):
            minimum = RunningMinimum(store, matrix, len(resamples), self.engine)
            levels: list[float] = []
            cuts = []
            for number, samples in enumerate(resamples):
                label = f" {number + 1}/{len(resamples)}"
                subject = self._key("tom", table.index.tolist(), samples.tolist(), power)
                temporary = _Temporary(
                    self, subject, values[:, samples], power, matrix.tile[0], label, settings.bootstrap
                )
                if settings.calibrate:
                    levels.append(temporary.level(pairs, identity["calibration"]))
                if not quantile and minimum.lacks(number):
                    minimum.fold(number, temporary.tom(), exponent(levels) if levels else 1.0, label)
                if settings.bootstrap:
                    cuts.append(temporary.labels())
                temporary.discard()
            exponents = [exponent(levels[: number + 1]) if levels else 1.0 for number in range(len(resamples))]
            if quantile and not store.finished:
                with Scratch(self.scratch) as place:
                    sets = [
                        Adjacency.store(self.network, values[:, one], place / str(n)) for n, one in enumerate(resamples)
                    ]
                    fill_tom(matrix, sets, power, self.engine, " consensus", exponents, quantile)
            if not store.finished:
                store.update(calibration_quantiles=levels, exponents=exponents)
        tom = Similarity(store)
        found = detect(tom.matrix, self.cut, self.engine)
        result = Found(power, note, fits, tom, found["tree"], self._stages(table, found["labels"], resamples, quantile))
        if not settings.bootstrap:
            return result
        bootstraps = [self._stages(table.iloc[:, one], cut)["final"] for one, cut in zip(resamples, cuts, strict=True)]
        return dataclasses.replace(result, individual=self._individual(), bootstraps=bootstraps)

    def _individual(self) -> pd.Series:
        table = self.dataset.table
        power = self._power(table, [np.arange(table.shape[1])])[0]
        side = tom_tile_side(len(table), table.shape[1], self.engine)
        temporary = _Temporary(self, self._key("individual", power), table.to_numpy(), power, side, " all samples")
        labels = temporary.labels()
        temporary.discard()
        return self._stages(table, labels)["final"]

    def _stages(self, table: pd.DataFrame, cut: Labels, *consensus: Any) -> pd.DataFrame:
        unmerged, final = clean_up(
            table.to_numpy(), cut, self.network, self.cut.min_module_size, self.cleanup, *consensus
        )
        return pd.DataFrame({"cut": cut, "unmerged": unmerged, "final": final}, table.index)

    def _power(self, table: pd.DataFrame, sets: Sequence[Labels]) -> tuple[float, str, pd.DataFrame | None]:
        if self.power is not None:
            return float(self.power), f"Power {self.power:g} was given.", None
        fits = []
        for number, samples in enumerate(sets, 1):
            label = f" {number}/{len(sets)}" if len(sets) > 1 else ""

            def fit(samples: Labels = samples, label: str = label) -> Arrays:
                return dict(fit_powers(table.to_numpy()[:, samples], self.network, self.engine, self.scratch, label))

            fits.append(
                pd.DataFrame(self.journal.remembered(self._key("fit", table.index.tolist(), samples.tolist()), fit))
            )
        power, note = choose_power(fits, len(sets[0]), self.network)
        stacked = pd.concat(dict(enumerate(fits, 1)), names=["resample"]).reset_index(0).reset_index(drop=True)
        return float(power), note, stacked if len(sets) > 1 else fits[0]

    def _key(self, *parts: Any) -> str:
        return content_key(self._digest, vars(self.network), *parts)

    def require_room(self, path: Path, toms: int) -> None:
        """Refuse unless the store fits at ``path`` and, where two TOMs are needed, the other among the notes."""
        n, n_samples = self.dataset.table.shape
        side = tom_tile_side(n, n_samples, self.engine)
        self.engine.plan.concurrency(tom_task_bytes(side, n_samples), "tom")
        size = TiledMatrix(path, (n, n), (side, side), np.dtype(np.float32), "").disk_bytes
        require_disk((place, max(0, size - folder_bytes(place))) for place in (path, self.notes)[:toms])

    def _open(self, table: pd.DataFrame, power: float, identity: dict[str, Any], *, toms: int, layers: int = 0) -> Any:
        key = self._key(power, identity)
        path = self.store or cache_path(self.cache or self.scratch, key)
        Store.ours_at(path, KIND)  # refuse before leaving a lock beside someone else's files
        side = tom_tile_side(len(table), table.shape[1], self.engine, layers)
        self.require_room(path, toms)
        attrs = {name: value for name, value in self.dataset.facts.items() if name != "source"}
        attrs |= {
            "measure": self.network.cor_method,
            "network": vars(self.network),
            "power": power,
            "consensus": identity,
        }
        unsteady = self.dataset.table.index.difference(table.index).tolist()
        attrs["left_out"] = self.dataset.left_out | ({"too sparse or flat in a resample": unsteady} if unsteady else {})
        return tom_store(
            path, key, table.index.tolist(), side, self.engine, self.overwrite, attrs | {"n_samples": table.shape[1]}
        )

    def fill(self, matrix: TiledMatrix, values: Values, power: float, label: str = "", mirror: bool = True) -> None:
        with Scratch(self.scratch) as place:
            fill_tom(matrix, [Adjacency.store(self.network, values, place)], power, self.engine, label, mirror=mirror)


class _Temporary:
    """The TOM of one set of samples. It is built only if something is asked of it that is not remembered."""

    def __init__(
        self, search: Search, key: str, values: Values, power: float, side: int, label: str, mirror: bool = True
    ) -> None:
        self._search, self._key, self._values, self._power, self._label = search, key, values, power, label
        shape = len(values), len(values)
        self._matrix = TiledMatrix(search.notes / f"tom-{key}-{side}", shape, (side, side), np.dtype(np.float32), key)
        self._mirror = mirror  # clustering reads whole rows; the consensus needs only the upper tiles
        self._built = False

    def tom(self) -> TiledMatrix:
        if not self._built:
            notes = self._search.notes
            for name in contents(notes):  # one that a killed run with other settings left
                if name.startswith("tom-") and name != self._matrix.path.name:
                    remove_folder(notes / name)
            self._search.fill(self._matrix.create(), self._values, self._power, self._label, self._mirror)
            self._built = True
        return self._matrix

    def level(self, pairs: Labels, pairs_key: Any) -> float:
        def compute() -> Arrays:
            return {"level": calibration_quantile(self.tom(), pairs, self._search.engine)}

        return float(self._search.journal.remembered(content_key(self._key, "level", pairs_key), compute)["level"])

    def labels(self) -> Labels:
        def compute() -> Arrays:
            return {"labels": detect(self.tom(), self._search.cut, self._search.engine, self._label)["labels"]}

        return self._search.journal.remembered(content_key(self._key, vars(self._search.cut)), compute)["labels"]

    def discard(self) -> None:
        remove_folder(self._matrix.path)
