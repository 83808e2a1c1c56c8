"""A versioned Zarr group that knows what it was made from and whether it is finished."""

import hashlib
import json
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from zarr.codecs import Crc32cCodec, ZstdCodec

from coexpr_dask._version import __version__
from coexpr_dask.blocks import files
from coexpr_dask.blocks.engine import Engine
from coexpr_dask.blocks.integrity import faulty_tiles
from coexpr_dask.blocks.locations import is_remote
from coexpr_dask.blocks.locks import locked
from coexpr_dask.blocks.matrix import TiledMatrix, damaged
from coexpr_dask.blocks.metadata import create_array, read_vector, write_group
from coexpr_dask.errors import DamagedStoreError, StoreError, examples

FORMAT = 1
_FORMAT_KEY = "coexpr_dask_format"
_VOID = {"finished": False, "key": None}  # a store on its way in or out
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
            attrs = json.loads(files.read_file(path / "zarr.json").tobytes())["attributes"]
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
    def ours_at(cls, path: Path, kind: str) -> "Store | None":
        """Return our store of this kind at ``path``, or None if the place is free; refuse if it holds anything else."""
        store = cls.peek(path)
        if store is None and (path.is_file() or files.contents(path)) and (store := cls.peek(path)) is None:
            raise StoreError(f"{path} holds files that are not a coexpr_dask store. Choose another path.")
        if store and store.kind != kind:
            raise StoreError(f"{path} holds {store.kind}, not {kind}. Choose another path.")
        return store

    @classmethod
    def reusable(cls, path: Path, kind: str, key: str, engine: Engine, *, overwrite: bool) -> "Store | None":
        """Return the store to reuse or resume, or None to start afresh.

        ``overwrite`` replaces a store that has another key or is damaged.
        """
        store = cls.ours_at(path, kind)
        if store is None or store.attrs["key"] is None:
            return None
        if store.attrs["key"] == key and not (overwrite and store.damage(engine)):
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
        draft = files.hidden_sibling(path, ".draft")
        files.remove_folder(draft)
        header = {_FORMAT_KEY: FORMAT, "kind": kind, "finished": False, "coexpr_dask_version": __version__}
        attrs = (
            header | {"build": uuid.uuid4().hex, "arrays": list(arrays), "matrices": {}, "label_digests": {}} | attrs
        )
        write_group(draft, attrs)
        return cls(draft, attrs)

    @property
    def kind(self) -> str:
        return self.attrs["kind"]

    @property
    def finished(self) -> bool:
        return self.attrs["finished"]

    @property
    def rewritten(self) -> bool:
        """Whether xarray wrote this as a copy: it keeps our attributes, though ids, values and chunks may differ."""
        for name in self.attrs["matrices"]:
            try:
                layout = json.loads(files.read_file(self.path / name / "zarr.json").tobytes())
            except (FileNotFoundError, ValueError):
                continue
            if "_FillValue" in layout.get("attributes", {}):
                return True
        return False

    def move_to(self, path: Path) -> None:
        if old := Store.ours_at(path, self.kind):
            old.remove()
        if not is_remote(path):
            files.remove_folder(path)  # at most an empty one
            self.path = self.path.rename(path)
            return
        # Object storage cannot rename, so the place is marked as ours but void until everything is in it.
        write_group(path, self.attrs | _VOID)
        for name in files.file_sizes(self.path).keys() - {"zarr.json"}:
            files.write_file(path / name, files.read_file(self.path / name).tobytes())
        self.path = path
        self.update()

    def remove(self) -> None:
        """If this is cut short, what remains is still known as ours, and is never read."""
        self.require_only_our_files()
        self.update(**_VOID)
        for name in set(files.contents(self.path)) - {"zarr.json"}:
            files.remove_folder(self.path / name)
        files.remove_folder(self.path)

    def update(self, **attrs: Any) -> None:
        self.attrs |= attrs
        write_group(self.path, self.attrs)

    def name_genes(self, symbols: Mapping[str, str], *, shared: bool = False) -> None:
        """Keep the genes' symbols. They change no value, so a finished store takes them too, if it can be written.

        A ``shared`` store keeps those that it has.
        """
        if symbols and symbols != self.attrs.get("symbols") and not (shared and "symbols" in self.attrs):
            with suppress(OSError):
                self.update(symbols=dict(symbols))

    def finish(self, **attrs: Any) -> None:
        files.remove_folder(self.path / WORK)
        files.sync_folder(self.path)
        self.update(**attrs, finished=True)

    def require_only_our_files(self) -> None:
        ours = {"zarr.json", WORK, *self.attrs["arrays"]}
        if others := [
            name for name in files.contents(self.path) if name not in ours and not name.endswith(files.PARTIAL)
        ]:
            raise StoreError(f"{self.path} also holds {examples(others)}. Move that out of the store first.")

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
            create_array(
                self.path / name,
                np.array(values, dtype=object),
                shape=(len(values),),
                chunks=(len(values),),
                dtype=str,
                compressors=[ZstdCodec(), Crc32cCodec()],
                dimension_names=[name],
            )
        self.update(label_digests={name: content_key(list(values)) for name, values in labels.items()})

    def read_labels(self, name: str) -> list[str]:
        chunk = self.path / name / "c/0"
        try:
            labels = read_vector(self.path / name).tolist()
        except FileNotFoundError:
            raise damaged(chunk, "or its zarr.json is missing") from None
        except (ValueError, RuntimeError):
            labels = None
        if content_key(labels) != self.attrs["label_digests"][name]:
            raise damaged(chunk, "is cut short or fails its checksum")
        return labels

    def damage(self, engine: Engine) -> list[DamagedStoreError]:
        """Read everything that is finished, and return an error for each bad chunk."""
        faults = []
        for name in self.attrs["label_digests"]:
            try:
                self.read_labels(name)
            except DamagedStoreError as error:
                faults.append(error)
        for name in self.attrs["matrices"]:
            faults += faulty_tiles(self.matrix(name), engine).values()
        return faults


@contextmanager
def claim(path: Path) -> Iterator[None]:
    """Be the only writer of the store at ``path``."""
    with locked(files.hidden_sibling(path, ".lock"), path):
        try:
            yield
        finally:
            files.remove_folder(files.hidden_sibling(path, ".draft"))
