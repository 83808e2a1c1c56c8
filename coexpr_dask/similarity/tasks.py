"""The tasks that fill a similarity store. Each reads and writes whole tiles, and may safely run twice."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coexpr_dask.blocks.journal import Arrays, Journal, load_arrays
from coexpr_dask.blocks.matrix import TiledMatrix, TileIndex
from coexpr_dask.blocks.tiles import transposed
from coexpr_dask.errors import DamagedStoreError
from coexpr_dask.similarity.encoding import Encoding
from coexpr_dask.similarity.measure import Measure
from coexpr_dask.similarity.normalisation import Normalisation
from coexpr_dask.similarity.ranking import copy_columns


@dataclass(frozen=True)
class OnceARow:
    """A row task that notes its result in the store, for other tasks, a second call and a resume to find.

    The result has the ``row``, its ordered pairs that count as ``unrelated``, and the columns of tiles ``written``.
    """

    task: Callable[[int], Arrays]
    finished: Journal

    def __call__(self, row: int, *_: None) -> Arrays:
        return self.finished.remembered(row, lambda: self.task(row))


@dataclass(frozen=True)
class MeasureTiles:
    """A measure between blocks of stored vectors."""

    measure: Measure
    vectors: TiledMatrix
    upper: TiledMatrix | None = None  # the tiles on and above the diagonal, where they are computed beforehand

    def write_upper(self, tile: tuple[int, int]) -> None:
        assert self.upper is not None
        rows, columns = (self.vectors.read_tile(block, 0) for block in tile)
        self.measure.tile(rows, columns, values := np.empty((len(rows), len(columns)), np.float32))
        self.upper.write_tile(*tile, values)

    def fill(self, rows: NDArray[np.float32], row: int, column: int, out: NDArray[np.float32]) -> int:
        """Compute a tile, and return the number of pairs in it that count as unrelated."""
        if self.upper:
            out[:] = (
                self.upper.read_tile(row, column) if row <= column else transposed(self.upper.read_tile(column, row))
            )
        else:
            self.measure.tile(rows, rows if row == column else self.vectors.read_tile(column, 0), out)
        if row == column:
            diagonal = self.measure.diagonal
            np.fill_diagonal(out, np.nan_to_num(out.diagonal()) if diagonal is None else diagonal)
        if not self.measure.has_gaps:
            return 0
        unrelated = np.isnan(out)
        if count := np.count_nonzero(unrelated):
            out[unrelated] = 0
        return int(count)


@dataclass(frozen=True)
class WriteMeasure:
    """With no normalisation: compute a row block from the diagonal on, and write each tile and its mirror."""

    tiles: MeasureTiles
    encoding: Encoding
    similarity: TiledMatrix

    def __call__(self, row: int) -> Arrays:
        rows = self.tiles.vectors.read_tile(row, 0)
        unrelated = 0
        for column in range(row, self.similarity.grid[1]):
            span = self.similarity.span(1, column)
            tile = np.empty((len(rows), span.stop - span.start), np.float32)
            unrelated += self.tiles.fill(rows, row, column, tile) * (1 if row == column else 2)
            stored = self.encoding.encode(tile)
            if row == column:  # rounding must not break symmetry
                stored = np.maximum(stored, transposed(stored))
            write_mirrored(self.similarity, row, column, stored)
        return {"row": row, "unrelated": unrelated, "written": np.arange(row, self.similarity.grid[1])}


@dataclass(frozen=True)
class ScoreRows:
    """Compute a row block against all genes, and score each row.

    A tile whose mirror is ready is joined with it at once, so about half of the scores are never written.
    """

    tiles: MeasureTiles
    joiner: "JoinScores"
    twins: Path  # holds, for each gene, the first gene with the same vector
    finished: Journal
    unjoined: NDArray[np.bool_]  # by tile; an interrupted run may have joined some
    # Fresh memory is slow to touch, so calls on threads hand their blocks on. On a cluster each has its own list.
    spare_blocks: list[NDArray[np.float32]]

    def __call__(self, row: int) -> Arrays:
        rows, scores = self.tiles.vectors.read_tile(row, 0), self.joiner.scores
        memory = self._memory(scores.tile[0] * scores.shape[1])
        block = memory[: len(rows) * scores.shape[1]].reshape(len(rows), -1)
        columns = range(scores.grid[1])
        unrelated = sum(self.tiles.fill(rows, row, column, block[:, scores.span(1, column)]) for column in columns)
        self._tie_twins(block, row)
        scored = self.joiner.normalisation.score_rows(block)
        ready = {row, *self.finished.among(columns)}
        buffer = np.empty(len(rows) * scores.tile[1], scored.dtype)
        for column in columns:
            piece = scored[:, scores.span(1, column)]
            tile = buffer[: piece.size].reshape(piece.shape)
            tile[:] = piece
            unjoined = self.unjoined[min(row, column), max(row, column)]
            if self.joiner.keep_scores or (unjoined and column not in ready):
                scores.write_tile(row, column, tile)
            if unjoined and column in ready:
                self.joiner.join(row, column, tile)
        self.spare_blocks.append(memory)
        return {"row": row, "unrelated": unrelated, "written": sorted(ready)}

    def _memory(self, size: int) -> NDArray[np.float32]:
        with suppress(IndexError):
            if len(memory := self.spare_blocks.pop()) >= size:
                return memory
        return np.empty(size, np.float32)

    def _tie_twins(self, block: NDArray[np.float32], row: int) -> None:
        """Give identical genes identical columns, which a BLAS may have rounded differently."""
        original = load_arrays(self.twins)["original"]
        copies = np.flatnonzero(original != np.arange(len(original)))
        if copies.size:
            own = np.arange(len(original))[self.joiner.scores.span(0, row)]
            lines = np.arange(len(block))
            block[lines, original[own]] = block[lines, own]
            copy_columns(block, copies, original[copies])


@dataclass(frozen=True)
class JoinScores:
    """Turn a tile of scores and its mirror into S. The scores are then deleted, so the disk never holds both whole."""

    normalisation: Normalisation
    scores: TiledMatrix
    similarity: TiledMatrix
    keep_scores: bool

    def __call__(self, tile: TileIndex, *rows: Arrays) -> Arrays:
        """Join a tile, unless the task of one of its two row blocks has."""
        row, column = tile
        joined = any(row + column - one["row"] in one["written"] for one in rows)
        if not joined:
            self.join(row, column)
        return {"row": row, "written": [] if joined else [column]}

    def join(self, row: int, column: int, held: NDArray[Any] | None = None) -> None:
        """``held`` is the tile's scores, if they are in memory."""
        try:
            forward = self.scores.read_tile(row, column) if held is None else held
            backward = forward if row == column else self.scores.read_tile(column, row)
        except DamagedStoreError:
            if not (self.similarity.fault((row, column)) or self.similarity.fault((column, row))):  # done before
                return
            raise
        write_mirrored(
            self.similarity, row, column, self.normalisation.join(forward, transposed(backward), row == column)
        )
        if not self.keep_scores:
            self.scores.delete_tile(column, row)
            if held is None:
                self.scores.delete_tile(row, column)


def write_mirrored(
    matrix: TiledMatrix, row: int, column: int, values: NDArray[np.generic], mirror: bool = True
) -> None:
    matrix.write_tile(row, column, values)
    if mirror and row != column:
        matrix.write_tile(column, row, transposed(values))
