"""One search for modules: a power, a TOM, its tree, and the clean-up."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from coexpr_dask.blocks.engine import Engine
from coexpr_dask.blocks.files import folder_bytes
from coexpr_dask.blocks.journal import Arrays
from coexpr_dask.blocks.matrix import TiledMatrix
from coexpr_dask.blocks.plan import require_disk
from coexpr_dask.blocks.scratch import Scratch
from coexpr_dask.blocks.store import Store, content_key
from coexpr_dask.io.expression import values_digest
from coexpr_dask.modules.adjacency import Adjacency, Values
from coexpr_dask.modules.detect import detect
from coexpr_dask.modules.eigengenes import clean_up, eigengene_bytes
from coexpr_dask.modules.linkage import Tree
from coexpr_dask.modules.preparation import Dataset
from coexpr_dask.modules.soft_threshold import choose_power, fit_powers
from coexpr_dask.modules.tom import fill_tom, tom_store, tom_task_bytes, tom_tile_side
from coexpr_dask.modules.tree_cut import Labels
from coexpr_dask.runs.context import Context
from coexpr_dask.runs.result import Needs
from coexpr_dask.settings.modules import Cleanup, Cut, ModuleSettings, Network, TomSettings
from coexpr_dask.similarity.network import KIND, Similarity

_TOM = "tom.zarr"


@dataclass(frozen=True)
class Clustering:
    """A network's modules. Labels are for the genes of ``tom``."""

    power: float
    power_note: str
    fits: pd.DataFrame | None
    tom: Similarity
    tree: Tree
    stages: pd.DataFrame  # cut, unmerged and final, by gene
    individual: pd.Series | None = None  # beside a consensus: the modules of all samples ...
    bootstraps: list[pd.Series] = field(default_factory=list)  # ... and of each resample


def unsteady_genes(dataset: Dataset, kept: pd.Index) -> dict[str, list[str]]:
    """Return the genes of the data that a consensus had to leave out, under that reason."""
    genes = dataset.table.index.difference(kept).tolist()
    return {"too sparse or flat in a resample": genes} if genes else {}


def search_bytes(n_genes: int, n_samples: int, engine: Engine, layers: int = 0) -> int:
    """Return the least room in which a search runs, beside its table."""
    side = min(n_genes, engine.block_size or 256)
    task = tom_task_bytes(side, n_samples, layers) if engine.plan is engine.local_plan else 0
    return max(task, eigengene_bytes(n_genes, n_samples))


def likely_tom_bytes(side: int, n_samples: int, has_gaps: bool, layers: int = 0) -> int:
    """Most of what a task may take for each sample is for sums over gaps; and tasks seldom peak together."""
    return tom_task_bytes(side, n_samples if has_gaps else n_samples // 4, layers) * 4 // 5


class Search:
    def __init__(self, dataset: Dataset, settings: ModuleSettings | TomSettings, context: Context) -> None:
        self.dataset, self.power, self.context, self.engine = dataset, settings.power, context, context.engine
        self.network, self.cut, self.cleanup = settings.part(Network), settings.part(Cut), settings.part(Cleanup)
        self.original, self.digest = getattr(settings, "original", True), values_digest(dataset.table)
        self.journal = context.journal(self.key())
        if not context.cache:
            Store.ours_at(context.network_place(_TOM, ""), KIND)

    def tom(self) -> tuple[Similarity, float, str, pd.DataFrame | None]:
        """Return the TOM of all samples, with its power, the reason for that, and the fits."""
        table = self.dataset.table
        power, note, fits = self.choose_power(table, [np.arange(table.shape[1])])
        with self.open_store(table, power, {}) as (store, matrix):
            if not store.finished:
                self.fill(matrix, table.to_numpy(), power)
        return self.context.keep(Similarity(store), self.dataset.symbols), power, note, fits

    def single(self) -> Clustering:
        tom, power, note, fits = self.tom()
        found = detect(tom.matrix, self.cut, self.engine)
        return Clustering(power, note, fits, tom, found["tree"], self.stages(self.dataset.table, found["labels"]))

    def stages(self, table: pd.DataFrame, cut: Labels, *consensus: Any) -> pd.DataFrame:
        unmerged, final = clean_up(
            table.to_numpy(), cut, self.network, self.cut.min_module_size, self.cleanup, *consensus
        )
        return pd.DataFrame({"cut": cut, "unmerged": unmerged, "final": final}, table.index)

    def choose_power(self, table: pd.DataFrame, sets: Sequence[Labels]) -> tuple[float, str, pd.DataFrame | None]:
        if self.power is not None:
            return float(self.power), f"Power {self.power:g} was given.", None
        fits = []
        for number, samples in enumerate(sets, 1):
            label = f" {number}/{len(sets)}" if len(sets) > 1 else ""

            def fit(samples: Labels = samples, label: str = label) -> Arrays:
                values = table.to_numpy()[:, samples] if len(sets) > 1 else table.to_numpy()
                return dict(fit_powers(values, self.network, self.engine, self.context.scratch, label))

            fits.append(
                pd.DataFrame(self.journal.remembered(self.key("fit", table.index.tolist(), samples.tolist()), fit))
            )
        power, note = choose_power(fits, len(sets[0]), self.network, self.original)
        stacked = pd.concat(dict(enumerate(fits, 1)), names=["resample"]).reset_index(0).reset_index(drop=True)
        return float(power), note, stacked if len(sets) > 1 else fits[0]

    def key(self, *parts: Any) -> str:
        return content_key(self.digest, self.network.values(), *parts)

    def needs(self, toms: int, layers: int = 0) -> Needs:
        """A consensus holds a second TOM beside the stored one. A TOM that is reused needs no more room."""
        n, n_samples = self.dataset.table.shape
        side = tom_tile_side(n, n_samples, self.engine, layers)
        size = TiledMatrix(Path(), (n, n), (side, side), np.dtype(np.float32), "").disk_bytes
        places = self.context.cache or self.context.network_place(_TOM, ""), self.context.workplace
        disk = [(place, max(0, size - folder_bytes(place))) for place in places[:toms]]
        has_gaps = bool(np.isnan(self.dataset.table.to_numpy().sum()))
        return Needs([likely_tom_bytes(side, n_samples, has_gaps, layers)], disk=disk)

    def open_store(self, table: pd.DataFrame, power: float, identity: dict[str, Any], layers: int = 0) -> Any:
        key = self.key(power, identity)
        path = self.context.building_place(_TOM, key)
        side = tom_tile_side(len(table), table.shape[1], self.engine, layers)
        if not Store.peek(path):
            require_disk([(path, 4 * len(table) ** 2)])
        attrs = {name: value for name, value in self.dataset.facts.items() if name != "source"}
        attrs |= {
            "measure": self.network.cor_method,
            "network": self.network.values(),
            "power": power,
            "consensus": identity,
        }
        attrs["left_out"] = self.dataset.left_out | unsteady_genes(self.dataset, table.index)
        return tom_store(
            path,
            key,
            table.index.tolist(),
            side,
            self.engine,
            self.context.overwrite,
            attrs | {"n_samples": table.shape[1]},
        )

    def fill(self, matrix: TiledMatrix, values: Values, power: float, label: str = "", mirror: bool = True) -> None:
        with Scratch(self.context.scratch) as place:
            fill_tom(matrix, [Adjacency.store(self.network, values, place)], power, self.engine, label, mirror=mirror)
