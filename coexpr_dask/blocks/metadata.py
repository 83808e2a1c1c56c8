"""Zarr's metadata and small arrays. zarr-python makes them in memory, and they are stored like any other file."""

import json
from pathlib import Path
from typing import Any

import zarr
from numpy.typing import NDArray
from zarr.core.buffer import default_buffer_prototype
from zarr.storage import MemoryStore

from coexpr_dask.blocks.files import read_file, write_file


def write_group(path: Path, attributes: dict[str, Any]) -> None:
    """A group's metadata is these three keys. zarr-python would copy the attributes, with their lists of genes."""
    group = {"attributes": attributes, "zarr_format": 3, "node_type": "group"}
    write_file(path / "zarr.json", json.dumps(group).encode())


def create_array(path: Path, values: NDArray[Any] | None = None, **layout: Any) -> None:
    files: dict[str, Any] = {}
    array = zarr.create_array(MemoryStore(files), zarr_format=3, **layout)
    if values is not None:
        array[:] = values
    for name, content in files.items():
        write_file(path / name, content.to_bytes())


def read_vector(path: Path) -> Any:
    """Read an array of one chunk. Unlike Zarr, raise if that chunk is missing."""
    buffer = default_buffer_prototype().buffer
    files = {name: buffer.from_bytes(read_file(path / name).tobytes()) for name in ("zarr.json", "c/0")}
    return zarr.open_array(MemoryStore(files), mode="r")[:]
