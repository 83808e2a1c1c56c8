"""Which regulators predict each gene, over the cells."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from coexpr_dask.blocks.engine import Engine, Resources
from coexpr_dask.blocks.journal import Arrays, Journal
from coexpr_dask.blocks.plan import spans
from coexpr_dask.blocks.scratch import Scratch
from coexpr_dask.cells.boosting import Boosting, library
from coexpr_dask.cells.chance import least_weight, like_cells, n_shuffles, shuffled_within
from coexpr_dask.errors import InputError
from coexpr_dask.io.gene_lists import read_gene_list
from coexpr_dask.io.ids import Renaming
from coexpr_dask.io.sparse_bands import load_sparse, save_sparse
from coexpr_dask.modules.eigengenes import correlate

log = logging.getLogger(__name__)


def infer_regulation(
    expression: pd.DataFrame, regulators: Any, *, seed: int = 0, original: bool = False, **resources: Unpack[Resources]
) -> pd.DataFrame:
    """Find the regulators that predict each gene, by gradient boosting.

    Parameters
    ----------
    expression
        Log-scale genes x cells.
    regulators
        A list of genes, or a file of them.
    original
        Keep every link, and not only those that beat the links of shuffled cells.

    Returns
    -------
    DataFrame
        ``target``, ``regulator``, ``weight`` (the share of the target's variance explained) and ``r``, strongest first.
    """
    genes = expression.index.astype(str)
    listed = read_gene_list(regulators, "the regulators", genes, Renaming())
    values = sparse.csr_array(expression.to_numpy(np.float32))
    if not np.isfinite(values.data).all() or genes.has_duplicates or values.shape[1] < 10:
        raise InputError("Inference needs unique gene ids, 10 cells or more, and no missing or infinite values.")
    engine = Engine(**resources)
    with Scratch(engine.scratch_parent()) as scratch:
        # With few genes at hand, the sign of a cell's depth is its least value: that of one read.
        depths = expression.where(expression > 0).min().fillna(0).to_numpy() * (expression == 0).any().to_numpy()
        sets = None if original else like_cells(depths, None, np.random.default_rng(seed))
        links, least = regulation(values, genes, listed, sets, seed, engine, scratch, None)
    passed = links[links["weight"] >= least]
    log.info("%s of %s links were kept", f"{len(passed):,}", f"{len(links):,}")
    return passed


def regulation(
    values: sparse.csr_array,
    genes: pd.Index,
    regulators: Sequence[str],
    sets: NDArray[np.int64] | None,
    seed: int,
    engine: Engine,
    scratch: Path,
    journal: Journal | None,
) -> tuple[pd.DataFrame, float]:
    """Return all links, and the least weight that beats chance.

    ``values`` is genes x cells. The regulators' cells are shuffled within ``sets``; without those, any weight will do.
    """
    library()  # if it is missing, say so before any task runs
    rows = np.flatnonzero(genes.isin(regulators))
    size = _targets_a_task(len(genes))
    shuffles = 0 if sets is None else n_shuffles(len(genes))
    parts: list[Arrays] = []
    with Scratch(scratch) as place:
        save_sparse(place / "regulators", values[rows])
        for block in spans(len(genes), size):
            save_sparse(place / str(block.start), values[block])
        task_bytes = inference_bytes(values.shape[1], len(genes), len(rows))
        starts = range(0, len(genes), size)
        task = _Regress(place, rows, seed, sets, shuffles)
        engine.run("infer regulators", task, starts, task_bytes=task_bytes, collect=parts.append, journal=journal)
    shuffled = np.concatenate([part.pop("shuffled") for part in parts])
    links = pd.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
    links = links.sort_values(["weight", "target", "regulator"], ascending=[False, True, True], ignore_index=True)
    least = least_weight(links["weight"].to_numpy(), shuffled, shuffles) if shuffles else 0
    return links.assign(target=genes[links["target"]], regulator=genes[links["regulator"]]), least


def inference_bytes(n_cells: int, n_genes: int, n_regulators: int) -> int:
    """Return the memory of one task."""
    return n_cells * (48 * n_regulators + 40 * _targets_a_task(n_genes) + 400)


def _targets_a_task(n_genes: int) -> int:
    return min(max(n_genes // 16, 32), 128)


@dataclass(frozen=True)
class _Regress:
    folder: Path
    rows: NDArray[np.int64]  # of the regulators
    seed: int
    sets: NDArray[np.int64] | None
    shuffles: int

    def __call__(self, start: int) -> Arrays:
        regulators, targets = (load_sparse(self.folder / name).toarray() for name in ("regulators", str(start)))
        weights, shuffled = self._weights(regulators, targets, start), [np.zeros(0)]
        if self.sets is not None:
            rng = np.random.default_rng([self.seed, 1])
            for _ in range(self.shuffles):
                by_chance = self._weights(regulators[:, shuffled_within(self.sets, rng)], targets, start)
                shuffled.append(by_chance[by_chance > 0])
        linked = np.nonzero(weights > 0)
        used = [np.unique(side, return_inverse=True) for side in linked]
        r = correlate(targets[used[0][0]].astype(float), regulators[used[1][0]].astype(float))[used[0][1], used[1][1]]
        links = {"target": start + linked[0], "regulator": self.rows[linked[1]], "weight": weights[linked], "r": r}
        return links | {"shuffled": np.concatenate(shuffled)}

    def _weights(self, regulators: NDArray[np.float32], targets: NDArray[np.float32], start: int) -> NDArray[Any]:
        boosting = Boosting(regulators.T, np.random.default_rng(self.seed))
        place_of = {row: place for place, row in enumerate(self.rows.tolist())}
        return np.array([boosting.importances(one, place_of.get(row)) for row, one in enumerate(targets, start)])
