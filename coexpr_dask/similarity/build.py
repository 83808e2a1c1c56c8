"""Plan a similarity store, then build it, resume it or find it finished."""

import dataclasses
import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coexpr_dask.blocks.engine import Engine
from coexpr_dask.blocks.files import Flush, flushing, folder_bytes
from coexpr_dask.blocks.graph import Stage
from coexpr_dask.blocks.integrity import faulty_tiles, unwritten_upper_tiles
from coexpr_dask.blocks.journal import Arrays, Journal, load_arrays, save_arrays
from coexpr_dask.blocks.locations import is_remote
from coexpr_dask.blocks.matrix import TiledMatrix, write_vectors
from coexpr_dask.blocks.plan import free_bytes, require_disk
from coexpr_dask.blocks.store import WORK, Store, claim, content_key
from coexpr_dask.io.expression import row_digests
from coexpr_dask.io.prepare import Prepared
from coexpr_dask.similarity.aggregate import Aggregate
from coexpr_dask.similarity.encoding import Encoding
from coexpr_dask.similarity.method import SimilarityMethod
from coexpr_dask.similarity.network import DIMENSIONS, KIND, Similarity, draft_similarity
from coexpr_dask.similarity.tasks import JoinScores, MeasureTiles, OnceARow, ScoreRows, WriteMeasure

log = logging.getLogger(__name__)

_UPPER = f"{WORK}/upper"


def similarity_key(prepared: Prepared, method: SimilarityMethod) -> str:
    return content_key(prepared.expression.digest, prepared.settings, method.attributes())


class Build:
    """The build of one similarity store. Making it only checks the path; `build_all` does the work."""

    def __init__(
        self, prepared: Prepared, method: SimilarityMethod, path: Path, engine: Engine, overwrite: bool = False
    ) -> None:
        self.prepared, self.method, self.path, self.engine = prepared, method, path, engine
        self.key = similarity_key(prepared, method)
        self.first: Sequence[str] = ()  # the genes that a new store begins with
        self.symbols: dict[str, str] = {}
        self.label = ""  # of its stages
        self.rows_wanted: int | None = None  # if set, later rows are not read soon, and leave the page cache
        self.measured_in: Path | None = None  # keeps a costly measure of these genes, for its other normalisations
        self._overwrite = overwrite
        self._n = len(prepared.genes)
        self.measure = method.measure(len(prepared.samples), prepared.has_gaps)
        if prepared.is_aggregated:
            self.measure = Aggregate(
                len(prepared.samples), prepared.has_gaps, method.cor_method, tuple(prepared.studies)
            )
        self._encoding = method.encoding(self.measure)
        self._normalisation = method.normalisation(self.measure, self._n)
        existing = Store.reusable(path, KIND, self.key, self.engine, overwrite=overwrite)
        self.existed = existing is not None
        self.reused = bool(existing and existing.finished)
        self._new_size = min(self._n, engine.block_size or engine.plan.block_size(self._n, self._row_task_bytes))
        self.block_size = existing.attrs["block_size"] if existing else self._new_size
        self.task_bytes = 0 if self.reused else self._row_task_bytes(self.block_size)

    @property
    def reading_bytes(self) -> int:
        """What the client holds while it turns expression into vectors."""
        row_bytes, pool = 8 * len(self.prepared.expression.samples), self.engine.local_plan.pool
        batch = min(self._n * row_bytes, pool // 3)
        return 0 if self.reused else min(pool, batch + 4 * self.block_size * row_bytes)

    @property
    def disk_bytes(self) -> int:
        """The most that the store takes while it is built, less what its place holds already."""
        if self.reused:
            return 0
        side = self.block_size
        layout = TiledMatrix(self.path, (self._n, self._n), (side, side), np.dtype(self._encoding.dtype), "")
        ranks = dataclasses.replace(layout, dtype=np.dtype("float32")).disk_bytes if self.method.keep_ranks else 0
        work = 4 * self._n * (len(self.prepared.samples) + 100) + 4 * self.engine.plan.threads * layout.tile_bytes
        return max(0, layout.disk_bytes + ranks + work - folder_bytes(self.path))

    def begin(self, spare_blocks: list[NDArray[np.float32]]) -> "Filling | None":
        """Make the store or find it, and return what is left to do. Call this under `claim`."""
        store = Store.reusable(self.path, KIND, self.key, self.engine, overwrite=self._overwrite)
        if store and store.finished:
            return None
        if store:
            log.info("Resuming %s", self.path)
        return self._plan(store or self._create(), spare_blocks)

    def require_room(self) -> None:
        self.engine.plan.concurrency(self.task_bytes, f"rows of {self.prepared.name}")
        require_disk([(self.path, self.disk_bytes)])

    def open(self) -> Similarity:
        similarity = Similarity.open(self.path)
        similarity.levels = self.prepared.levels.loc[similarity.genes]  # which a reused store may lack
        if unrelated := similarity.attrs["unrelated_pairs"]:
            log.warning(
                "%s: %s gene pairs share too few samples, or are constant on them, and count as unrelated",
                self.prepared.name,
                f"{unrelated:,}",
            )
        return similarity

    def _row_task_bytes(self, size: int) -> int:
        rows = self._n * (4 * size + 64) if self._normalisation else 0
        return rows + self.measure.tile_bytes(size) + 24 * size**2

    def _create(self) -> Store:
        prepared = self.prepared
        known = set(prepared.genes)
        genes = list(dict.fromkeys([*(gene for gene in self.first if gene in known), *prepared.genes]))
        store = draft_similarity(
            self.path,
            genes,
            key=self.key,
            **self.method.attributes(),
            transform=prepared.transform,
            preparation=prepared.settings,
            input_digest=prepared.expression.digest,
            n_samples=len(prepared.samples),
            left_out=prepared.left_out,
            block_size=self._new_size,
            **{"symbols": self.symbols} if self.symbols else {},
            value_range=[self._encoding.low, self._encoding.high] if self._encoding.dtype == "uint16" else None,
        )
        store.move_to(self.path)
        return store

    def _plan(self, store: Store, spare_blocks: list[NDArray[np.float32]]) -> "Filling":
        size = store.attrs["block_size"]
        layout = (self._n, self._n), (size, size)
        similarity = store.new_matrix("similarity", *layout, self._encoding.dtype).create()
        blocks = range(similarity.grid[0])
        todo = unwritten_upper_tiles(similarity, self.engine)
        twins = store.path / WORK / "twins.npz"
        vectors = self._write_vectors(store, twins)
        tiles = MeasureTiles(self.measure.fitted(vectors, self.engine, store.path / WORK / "fitted"), vectors)
        finished = Journal(store.path / WORK / "rows")
        levels = self.prepared.levels.loc[store.read_labels("gene")].to_dict("list")
        finish = Finish(store, similarity, self._encoding, finished, levels)
        measuring: list[Stage] = []
        upper = store.new_matrix(_UPPER, *layout, np.float32)
        if self.measured_in:
            upper = dataclasses.replace(upper, path=self.measured_in / str(size), build="")

        def row_stage(name: str, task: WriteMeasure | ScoreRows, unfinished: set[int]) -> Stage:
            rows = [row for row, saved in enumerate(finished.saved(blocks)) if row in unfinished or saved is None]
            for row in rows:
                finished.forget(row)
            memory, n_done = self._row_task_bytes(size), len(blocks) - len(rows)
            stage = Stage(f"{name} {self.label}".rstrip(), OnceARow(task, finished), rows, memory, n_done=n_done)
            stage.after = lambda row: [(one, (min(row, to), max(row, to))) for one in measuring for to in blocks]
            return stage

        if self._normalisation is None:
            if self.measure.is_costly and self.measured_in:
                tiles, measuring = self._with_upper_tiles(tiles, upper)
            write = WriteMeasure(tiles, self._encoding, similarity)
            return Filling(measuring, [row_stage("correlate", write, {row for row, _ in todo})], finish)
        keep = self.method.keep_ranks
        scores = store.new_matrix("rank" if keep else f"{WORK}/scores", *layout, self._normalisation.score_dtype)
        scores.create().declare(DIMENSIONS)
        needed = set(scores.tiles() if keep else [*todo, *(tile[::-1] for tile in todo)])
        unscored = {row for row, _ in needed.intersection(faulty_tiles(scores, self.engine))}
        if self.measure.is_costly and len(unscored) > len(blocks) / 2:
            tiles, measuring = self._with_upper_tiles(tiles, upper)
        join = JoinScores(self._normalisation, scores, similarity, keep)
        name = "rank rows" if self.method.normalisation_name.startswith("mr") else "score rows"
        unjoined = np.zeros(similarity.grid, bool)
        for tile in todo:
            unjoined[tile] = True
        rows = row_stage(name, ScoreRows(tiles, join, twins, finished, unjoined, spare_blocks), unscored)
        joins = Stage(
            f"join mirrors {self.label}".rstrip(),
            join,
            todo,
            32 * size**2,
            after=lambda tile: [(rows, block) for block in set(tile)],
            in_bar=False,
        )
        return Filling(measuring, [rows, joins], dataclasses.replace(finish, ranks=scores if keep else None))

    def _with_upper_tiles(self, tiles: MeasureTiles, upper: TiledMatrix) -> tuple[MeasureTiles, list[Stage]]:
        """Compute each pair once, not from both sides, if a local disk has room to keep them."""
        if is_remote(upper.path) or free_bytes(upper.path) < 2 * self.disk_bytes + upper.disk_bytes:
            return tiles, []
        tiles = dataclasses.replace(tiles, upper=upper.create())
        todo = [tile for tile in faulty_tiles(upper, self.engine) if tile[0] <= tile[1]]
        task_bytes = self.measure.tile_bytes(upper.tile[0]) + 3 * upper.tile_bytes
        return tiles, [Stage(f"measure pairs {self.label}".rstrip(), tiles.write_upper, todo, task_bytes)]

    def _write_vectors(self, store: Store, twins: Path) -> TiledMatrix:
        """Write each gene's vector, and to ``twins`` the first gene that has the same one."""
        genes, size = store.read_labels("gene"), store.attrs["block_size"]
        blocks = map(self.measure.vectors, self.prepared.blocks(genes, size, self.engine.local_plan.pool // 3))
        digests: list[bytes] = []

        def digested(vectors: NDArray[Any]) -> NDArray[Any]:
            digests.extend(row_digests(vectors))
            return vectors

        matrix = write_vectors(store.path / WORK / "vectors", self._n, map(digested, blocks), store.attrs["build"])
        first_with: dict[bytes, int] = {}
        save_arrays(twins, {"original": [first_with.setdefault(digest, gene) for gene, digest in enumerate(digests)]})
        return matrix


@dataclass(frozen=True)
class Finish:
    """Declare a filled store finished."""

    store: Store
    similarity: TiledMatrix
    encoding: Encoding
    rows: Journal
    levels: dict[str, Any]
    ranks: TiledMatrix | None = None

    def __call__(self) -> None:
        self.similarity.require_same_build()
        counts = [load_arrays(self.rows.file(row))["unrelated"] for row in range(self.similarity.grid[0])]
        if self.ranks:
            self.store.add_matrix(self.ranks, DIMENSIONS)
        # Until now Zarr and xarray have seen no `similarity`, so they cannot take half of one for the whole.
        self.store.add_matrix(self.similarity, DIMENSIONS, self.encoding.cf_attributes())
        self.store.finish(unrelated_pairs=int(sum(counts)) // 2, levels=self.levels)


class Filling(NamedTuple):
    """What an unfinished store still needs."""

    measuring: list[Stage]
    writing: list[Stage]  # whose results say which tiles of S they wrote
    finish: Finish


def build_all(builds: Sequence[Build]) -> list[Similarity]:
    """Build, resume or reuse the stores, in one graph, and open them."""
    for build in builds:
        log.info("Reusing %s", build.path) if build.reused else build.require_room()
    pending = [build for build in builds if not build.reused]
    for build in pending:
        if build.measure.is_costly:  # its working tiles are large, so the disk holds one store's at a time
            _fill([build])
    _fill([build for build in pending if not build.measure.is_costly])
    return [build.open() for build in builds]


def _fill(builds: Sequence[Build]) -> None:
    spare_blocks: list[NDArray[np.float32]] = []
    with ExitStack() as claims:
        for path in sorted({build.path for build in builds}, key=str):  # in one order, or two runs could deadlock
            claims.enter_context(claim(path))
        fillings = {build: left for build in builds if (left := build.begin(spare_blocks))}
        if not fillings:
            return
        with flushing() as flush:
            stages = []
            for build, filling in fillings.items():
                for stage in filling.writing:
                    stage.collect = partial(_flush_tiles, flush, filling.finish.similarity, build.rows_wanted)
                stages += filling.measuring + filling.writing
            build.engine.run_graph(filling.writing[0].name.removesuffix(build.label).rstrip(), stages)
            spare_blocks.clear()
        for filling in fillings.values():
            filling.finish()


def _flush_tiles(flush: Flush, similarity: TiledMatrix, rows_wanted: int | None, result: Arrays) -> None:
    row = int(result["row"])
    for column in map(int, result["written"]):
        for tile in {(row, column), (column, row)}:
            flush(similarity.chunk(*tile), rows_wanted is not None and similarity.span(0, tile[0]).start >= rows_wanted)
