"""Single rows of a stored matrix in any order, without holding or mapping the matrix."""

import dataclasses
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from coexpr_dask.blocks.locations import is_remote
from coexpr_dask.blocks.matrix import TiledMatrix

_MOST_OPEN_FILES = 200  # macOS allows 256


class RowReader:
    """A tile is row-major, so a row is one short read from each tile that it crosses.

    Such reads cannot check a checksum, so every tile is checked once first. A remote matrix is copied to this machine.
    """

    def __init__(self, matrix: TiledMatrix) -> None:
        self.matrix = matrix
        self._cleanup = ExitStack()
        self._files: dict[int, list[BinaryIO]] = {}

    def __enter__(self) -> "RowReader":
        source = self.matrix
        with ExitStack() as stack:
            if is_remote(source.path):
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=".coexpr-rows-", dir=".")))
                self.matrix = dataclasses.replace(source, path=folder.resolve()).create()
            for tile in source.tiles():
                values = source.read_tile(*tile)
                if self.matrix is not source:
                    self.matrix.write_tile(*tile, values)
            stack.callback(self._close_files)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def __call__(self, row: int) -> NDArray[Any]:
        matrix = self.matrix
        block, line = divmod(row, matrix.tile[0])
        if block not in self._files:
            if len(self._files) * matrix.grid[1] >= _MOST_OPEN_FILES:
                self._close_files()
            self._files[block] = [matrix.chunk(block, column).open("rb", 0) for column in range(matrix.grid[1])]
        files = self._files[block]
        pieces = np.empty((len(files), matrix.tile[1]), matrix.dtype)
        for file, piece in zip(files, pieces, strict=True):
            file.seek(line * piece.nbytes)
            file.readinto(piece)  # type: ignore[attr-defined]
        return pieces.reshape(-1)[: matrix.shape[1]]

    def _close_files(self) -> None:
        while self._files:
            for file in self._files.popitem()[1]:
                file.close()
