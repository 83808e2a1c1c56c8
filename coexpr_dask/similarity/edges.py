"""Reduce a similarity store to an edge list."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coexpr_dask.blocks.engine import Engine
from coexpr_dask.blocks.matrix import TiledMatrix
from coexpr_dask.blocks.plan import spans
from coexpr_dask.blocks.tiles import top_of_rows
from coexpr_dask.errors import InputError
from coexpr_dask.similarity.encoding import Encoding

MAX_EDGES = 10_000_000
Edges = tuple[NDArray[np.int32], NDArray[np.int32], NDArray[Any]]  # rows, columns, stored values


def find_edges(
    matrix: TiledMatrix,
    encoding: Encoding,
    genes: pd.Index,
    id_order: NDArray[np.int64],
    top: int | None,
    threshold: float | None,
    max_edges: int,
    engine: Engine,
) -> pd.DataFrame:
    if (top is None and threshold is None) or (top is not None and top < 1):
        raise InputError("Say which edges to take: top (1 or more), threshold, or both.")
    n, size = matrix.shape[0], matrix.tile[0]
    top = top and min(top, n - 1)
    floor = -np.inf if threshold is None else _stored_floor(encoding, threshold)
    found: list[Edges] = []
    total = 0

    def require_few(count: int) -> None:
        if count > max_edges:
            raise InputError(f"That is over {max_edges:,} edges. Lower --top, or raise --threshold or --max-edges.")

    def collect(edges: Edges) -> None:
        nonlocal total
        require_few(total := total + len(edges[0]))
        found.append(edges)

    if top:
        require_few(n * top if threshold is None else 0)
        row_bytes = n * matrix.dtype.itemsize + 48 * top
        height = engine.plan.rows_at_once(size, row_bytes)
        task = _TopOfRows(matrix, id_order.astype(np.int32), top, floor)
        engine.run("edges", task, spans(n, height), task_bytes=height * row_bytes, collect=collect)
    else:
        tiles = [tile for tile in matrix.tiles() if tile[0] <= tile[1]]
        engine.run("edges", _AboveFloor(matrix, floor), tiles, task_bytes=40 * size**2, collect=collect)
    rows, columns, stored = (np.concatenate(part) for part in zip(*found, strict=True))
    found.clear()
    places = id_order.astype(np.int32)
    gene, partner = places[rows], places[columns]
    if top:
        order = np.argsort(gene, kind="stable")
    else:
        gene, partner = np.minimum(gene, partner), np.maximum(gene, partner)
        order = np.argsort(gene.astype(np.int64) * n + partner)
    ids = pd.CategoricalDtype(genes[np.argsort(id_order)].rename(None))
    edges = pd.DataFrame(
        {
            "gene": pd.Categorical.from_codes(gene[order], dtype=ids),
            "partner": pd.Categorical.from_codes(partner[order], dtype=ids),
            "similarity": encoding.decode(stored[order]),
        }
    )
    if top:
        edges["rank"] = edges.groupby("gene", observed=True).cumcount() + 1
    return edges


def _stored_floor(encoding: Encoding, threshold: float) -> float:
    """Return the least stored value that reads as ``threshold`` or more."""
    if encoding.dtype == "float32":
        return threshold
    return int(np.searchsorted(encoding.decode(np.arange(1 << 16)), np.float32(threshold)))


@dataclass(frozen=True)
class _TopOfRows:
    matrix: TiledMatrix
    id_order: NDArray[np.int32]
    top: int
    floor: float

    def __call__(self, rows: slice) -> Edges:
        block = self.matrix.read(rows)
        columns = top_of_rows(block, rows.start, self.id_order, self.top)
        stored = np.take_along_axis(block, columns, axis=1)
        strong = stored >= self.floor
        return (np.nonzero(strong)[0] + rows.start).astype(np.int32), columns[strong].astype(np.int32), stored[strong]


@dataclass(frozen=True)
class _AboveFloor:
    matrix: TiledMatrix
    floor: float

    def __call__(self, tile: tuple[int, int]) -> Edges:
        stored = self.matrix.read_tile(*tile)
        strong = stored >= self.floor
        rows, columns = np.nonzero(np.triu(strong, 1) if tile[0] == tile[1] else strong)
        top, left = self.matrix.span(0, tile[0]).start, self.matrix.span(1, tile[1]).start
        return (rows + top).astype(np.int32), (columns + left).astype(np.int32), stored[rows, columns]
