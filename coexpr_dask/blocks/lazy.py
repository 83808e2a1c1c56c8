"""A stored matrix as a Dask array whose every read is checked."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from coexpr_dask.blocks.matrix import TiledMatrix

if TYPE_CHECKING:
    import dask.array

Decode = Callable[[NDArray[Any]], NDArray[Any]]


def lazy_array(matrix: TiledMatrix, decode: Decode = np.array) -> "dask.array.Array":
    import dask.array

    empty = decode(np.empty((0, 0), matrix.dtype))
    return dask.array.map_blocks(
        partial(_read, matrix, decode),
        chunks=dask.array.core.normalize_chunks(matrix.tile, matrix.shape),
        dtype=empty.dtype,
        meta=empty,
        name=f"read-{matrix.path.name}-{matrix.build}",  # keyed by build, or Dask could serve a replaced store's values
    )


def _read(matrix: TiledMatrix, decode: Decode, block_id: tuple[int, int]) -> NDArray[Any]:
    return decode(matrix.read_tile(*block_id))
