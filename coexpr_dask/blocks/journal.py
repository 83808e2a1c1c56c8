"""Small arrays on disk: what tasks share, and what finished tasks returned."""

import io
import threading
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from coexpr_dask.blocks.files import contents, make_folder, read_file, remove_file, writing
from coexpr_dask.errors import StoreError

Arrays = dict[str, Any]
_PARSING = threading.Lock()  # NumPy reads headers with `ast`, which in Python 3.11 can fail on two threads at once


def save_arrays(path: Path, arrays: Arrays) -> None:
    with writing(path) as file:
        np.savez(file, **arrays)


def load_arrays(path: Path) -> Arrays:
    try:
        content = read_file(path)
    except FileNotFoundError:
        raise StoreError(
            f"{path} was removed, or lies where this worker cannot see it. On a cluster, keep stores and scratch "
            "on a shared disk or in a bucket."
        ) from None
    with _PARSING:
        return dict(np.load(io.BytesIO(content.data)))


@dataclass(frozen=True)
class Journal:
    """The results of a stage's finished tasks, so that a rerun does only the others."""

    folder: Path

    def saved(self, items: Sequence[object]) -> Iterator[Arrays | None]:
        """Yield each item's result, or None if it is absent or damaged and its task must run."""
        names = set(contents(self.folder))
        for item in items:
            result = None
            if self.file(item).name in names:
                with suppress(StoreError, EOFError, ValueError, KeyError, NotImplementedError, zipfile.BadZipFile):
                    result = load_arrays(self.file(item))
            yield result

    def within(self, name: str) -> "Journal":
        return Journal(self.folder / name)

    def among(self, items: Sequence[int]) -> list[int]:
        """Return the items that have a result, without reading any."""
        names = set(contents(self.folder))
        return [item for item in items if self.file(item).name in names]

    def remembered(self, item: object, compute: Callable[[], Arrays]) -> Arrays:
        if (result := next(self.saved([item]))) is None:
            self.put(item, result := compute())
        return result

    def put(self, item: object, result: Arrays) -> None:
        make_folder(self.folder)
        save_arrays(self.file(item), result)

    def forget(self, item: object) -> None:
        remove_file(self.file(item))

    def file(self, item: object) -> Path:
        parts = item if isinstance(item, tuple) else (item,)
        return self.folder / f"{'-'.join(map(str, parts))}.npz"
