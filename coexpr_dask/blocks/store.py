"""A versioned Zarr group that knows what it was made from and whether it is finished."""

import hashlib
import json
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec

from coexpr_dask._version import __version__
from coexpr_dask.blocks.files import contents, hidden_sibling, locked, remove_folder, sync_folder
from coexpr_dask.blocks.matrix import TiledMatrix, damaged
from coexpr_dask.errors import DamagedStoreError, StoreError, examples

FORMAT = 1
_FORMAT_KEY = "coexpr_dask_format"
WORK = "work"  # the folder of a build's temporary arrays


def content_key(*parts: Any) -> str:
    """Digest anything that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


@dataclass
class Store:
    path: Path
    attrs: dict[str, Any]

    @classmethod
    def peek(cls, path: Path) -> "Store | None":
        """Return our store at ``path``, finished or not, or None if there is none."""
        try:
            attrs = json.loads((path / "zarr.json").read_bytes())["attributes"]
            version = attrs[_FORMAT_KEY]
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            return None
        if version != FORMAT:
            raise StoreError(
                f"{path} has store format {version}, and this release reads {FORMAT}. Upgrade coexpr_dask."
            )
        return cls(path, attrs)

    @classmethod
    def open(cls, path: Path, kind: str | None = None) -> "Store":
        store = cls.peek(path)
        if store is None:
            raise StoreError(f"{path} {'is not a coexpr_dask store' if path.exists() else 'does not exist'}.")
        if kind not in (None, store.kind):
            raise StoreError(f"{path} holds {store.kind}, but {kind} is needed here.")
        if not store.finished:
            raise StoreError(f"{path} is unfinished. Run the command that began it again to resume.")
        return store

    @classmethod
    def reusable(cls, path: Path, kind: str, key: str | None, *, overwrite: bool) -> "Store | None":
        """Return the store to reuse or resume, or None to start afresh; refuse if ``path`` cannot be used.

        ``overwrite`` replaces a store that has another key or is damaged. With no key, only ownership is checked.
        """
        store = cls.peek(path)
        if store is None:
            if path.exists() and (not path.is_dir() or contents(path)):
                raise StoreError(f"{path} holds files that are not a coexpr_dask store. Choose another path.")
            return None
        if store.kind != kind:
            raise StoreError(f"{path} holds {store.kind}, not {kind}. Choose another path.")
        if key is None:
            return None
        if store.attrs["key"] == key and not (overwrite and next(store.damage(), None)):
            return store
        if not overwrite:
            raise StoreError(
                f"{path} was made from other inputs or settings. Choose another path, or use --overwrite "
                "(overwrite=True) to replace it."
            )
        store.require_only_our_files()
        return None

    @classmethod
    def draft(cls, path: Path, kind: str, arrays: Sequence[str], **attrs: Any) -> "Store":
        """Begin a store out of sight, beside ``path``. Call it under ``claim``, then ``move_to`` its place."""
        draft = hidden_sibling(path, ".draft")
        shutil.rmtree(draft, ignore_errors=True)
        header = {_FORMAT_KEY: FORMAT, "kind": kind, "finished": False, "coexpr_dask_version": __version__}
        attrs = (
            header | {"build": uuid.uuid4().hex, "arrays": list(arrays), "matrices": {}, "label_digests": {}} | attrs
        )
        zarr.create_group(draft, zarr_format=3, attributes=attrs)
        return cls(draft, attrs)

    @property
    def kind(self) -> str:
        return self.attrs["kind"]

    @property
    def finished(self) -> bool:
        return self.attrs["finished"]

    def move_to(self, path: Path) -> None:
        remove_folder(path)
        self.path = self.path.rename(path)

    def update(self, **attrs: Any) -> None:
        self.attrs |= attrs
        zarr.open_group(self.path, mode="r+", use_consolidated=False).attrs.put(self.attrs)

    def finish(self, **attrs: Any) -> None:
        shutil.rmtree(self.path / WORK, ignore_errors=True)
        sync_folder(self.path)
        self.update(**attrs, finished=True)

    def require_only_our_files(self) -> None:
        if others := set(contents(self.path)) - {"zarr.json", WORK, *self.attrs["arrays"]}:
            raise StoreError(f"{self.path} also holds {examples(sorted(others))}. Move that out of the store first.")

    def new_matrix(
        self, name: str, shape: tuple[int, int], tile: tuple[int, int], dtype: Any, compressed: bool = False
    ) -> TiledMatrix:
        return TiledMatrix(self.path / name, shape, tile, np.dtype(dtype), self.attrs["build"], compressed)

    def add_matrix(self, matrix: TiledMatrix, dimensions: tuple[str, str], attrs: dict[str, Any] | None = None) -> None:
        """Make a fully written matrix a variable of the store."""
        matrix.declare(dimensions, attrs)
        layout = {"shape": matrix.shape, "tile": matrix.tile, "dtype": matrix.dtype.name, "zstd": matrix.compressed}
        self.update(matrices=self.attrs["matrices"] | {matrix.path.name: layout})

    def matrix(self, name: str) -> TiledMatrix:
        layout = self.attrs["matrices"][name]
        return self.new_matrix(name, tuple(layout["shape"]), tuple(layout["tile"]), layout["dtype"], layout["zstd"])

    def write_labels(self, labels: Mapping[str, Sequence[str]]) -> None:
        """Write each dimension's coordinate."""
        for name, values in labels.items():
            zarr.create_array(
                self.path / name,
                shape=(len(values),),
                chunks=(len(values),),
                dtype=str,
                compressors=[ZstdCodec(), Crc32cCodec()],
                dimension_names=[name],
                zarr_format=3,
            )[:] = np.array(values, dtype=object)
        self.update(label_digests={name: content_key(list(values)) for name, values in labels.items()})

    def read_labels(self, name: str) -> list[str]:
        chunk = self.path / name / "c/0"
        try:
            labels = np.asarray(zarr.open_array(self.path / name, mode="r")[:]).tolist()
        except (ValueError, RuntimeError, OSError):
            labels = None
        if content_key(labels) != self.attrs["label_digests"][name]:  # Zarr reads a missing chunk as empty ids
            raise damaged(chunk, "fails its checksum" if chunk.exists() else "is missing")
        return labels

    def damage(self) -> Iterator[DamagedStoreError]:
        """Read everything, and yield an error for each bad chunk."""
        checks: list[tuple[Any, Any]] = [(self.read_labels, [name]) for name in self.attrs["label_digests"]]
        matrices = map(self.matrix, self.attrs["matrices"])
        checks += [(matrix.read_tile, tile) for matrix in matrices for tile in np.ndindex(matrix.grid)]
        for read, arguments in checks:
            try:
                read(*arguments)
            except DamagedStoreError as error:
                yield error


@contextmanager
def claim(path: Path) -> Iterator[None]:
    """Be the only writer of the store at ``path``."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with locked(hidden_sibling(path, ".lock"), path):
        try:
            yield
        finally:
            shutil.rmtree(hidden_sibling(path, ".draft"), ignore_errors=True)
