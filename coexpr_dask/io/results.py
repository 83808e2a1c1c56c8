"""Result files, and the output folder that holds them."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd

from coexpr_dask.blocks.files import (
    PARTIAL,
    SCRATCH_PREFIX,
    contents,
    make_folder,
    read_file,
    remove_file,
    write_file,
    writing,
)
from coexpr_dask.blocks.locations import PathLike, is_remote, locate
from coexpr_dask.blocks.locks import locked
from coexpr_dask.blocks.store import Store
from coexpr_dask.errors import StoreError, examples
from coexpr_dask.io.tsv import write_tsv

NOTES = ".coexpr-notes-"  # begins the name of a folder of finished tasks
_MANIFEST = ".coexpr-dask.json"
_LOCK = ".coexpr-dask.lock"


class OutputFolder:
    """A folder of results. A manifest records which settings they came from and which files are ours."""

    def __init__(self, path: Path, overwrite: bool, inputs: Sequence[Path] = ()) -> None:
        self.path = path
        self._inputs = inputs
        self._overwrite = overwrite
        self._manifest = self._read_manifest()

    @classmethod
    @contextmanager
    def open(cls, path: PathLike, inputs: Sequence[Path], *, overwrite: bool) -> Iterator["OutputFolder"]:
        """Hold the folder for one run, whose ``inputs`` are never replaced or removed.

        If the run writes nothing, a folder that it made is removed.
        """
        place = locate(path)
        cls(place, overwrite)  # refuse before leaving a lock among someone else's files
        made = [] if is_remote(place) else [folder for folder in (place, *place.parents) if not folder.exists()]
        try:
            with locked(place / _LOCK, place):
                yield cls(place, overwrite, inputs)
        finally:
            if made and contents(place) in ([], [_LOCK]):
                with suppress(OSError):
                    (place / _LOCK).unlink(missing_ok=True)
                    for folder in made:
                        folder.rmdir()

    def check(self, key: str, names: Sequence[str]) -> None:
        """Refuse if writing ``names`` for the run ``key`` would replace anything unasked."""
        if self._manifest["key"] not in (None, key) and not self._overwrite:
            raise StoreError(
                f"{self.path} holds results from other inputs or settings. Choose another folder, or use "
                "--overwrite (overwrite=True) to replace them."
            )
        if inputs := [name for name in names if self.path / name in self._inputs]:
            raise StoreError(f"{self.path / inputs[0]} is an input, and this run would replace it. Use another --out.")
        if theirs := [name for name in names if name not in self._manifest["files"] and (self.path / name).exists()]:
            raise StoreError(f"{self.path} holds {examples(theirs)}, which this program did not write. Move it away.")

    def begin(self, key: str, names: Sequence[str]) -> bool:
        """Record the run and say whether it was here before. If not, clear away the old results."""
        self.check(key, names)
        ours = self._manifest["files"]
        if not (same_run := self._manifest["key"] == key):
            for name in ours:
                self._remove(self.path / name, stores=name not in names)
        for name in contents(self.path):
            if name.startswith(".") and name.endswith(PARTIAL):
                remove_file(self.path / name)
        remaining = [name for name in ours if (self.path / name).exists()]
        self._manifest = {"key": key, "files": sorted({*remaining, *names})}
        self.write_json(_MANIFEST, self._manifest)
        return same_run

    def write_table(self, name: str, table: pd.DataFrame) -> None:
        make_folder((self.path / name).parent)
        with writing(self.path / name) as file:
            write_tsv(table, file)

    def write_all(
        self, files: Mapping[str, pd.DataFrame | bytes], page: Callable[[], str] | None, run: dict[str, Any]
    ) -> None:
        """Write the results, then the report, and last the record of the run."""
        for name, content in files.items():
            if isinstance(content, bytes):
                write_file(self.path / name, content)
            else:
                self.write_table(name, content)
        if page:
            self.write_text("report.html", page())
        self.write_json("run.json", run)

    def write_text(self, name: str, text: str) -> None:
        write_file(self.path / name, text.encode())

    def write_json(self, name: str, content: Any) -> None:
        self.write_text(name, json.dumps(content, indent=2, default=str) + "\n")

    def _remove(self, path: Path, *, stores: bool) -> None:
        if path in self._inputs or self.path not in locate(path).parents:
            return
        if path.is_file():
            remove_file(path)
        elif stores and (store := Store.peek(path)):
            store.remove()
        if not is_remote(path) and not contents(path.parent):
            with suppress(OSError):
                path.parent.rmdir()

    def _read_manifest(self) -> dict[str, Any]:
        with suppress(FileNotFoundError, NotADirectoryError, ValueError):
            return json.loads(read_file(self.path / _MANIFEST).tobytes())
        if self.path.is_file():
            raise StoreError(f"{self.path} is a file. Give a new or empty folder for the results.")
        present = contents(self.path)
        ours = SCRATCH_PREFIX, NOTES, _LOCK, f".{_MANIFEST}"
        if _MANIFEST not in present and (theirs := [name for name in present if not name.startswith(ours)]):
            raise StoreError(
                f"{self.path} holds files that this program did not write ({examples(theirs)}). "
                "Give a new or empty folder for the results."
            )
        return {"key": None, "files": []}
