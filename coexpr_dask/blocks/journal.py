"""Small arrays on disk: what tasks share, and what finished tasks returned."""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from coexpr_dask.blocks.files import replacing

Arrays = dict[str, Any]


def save_arrays(path: Path, arrays: Arrays) -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)


def load_arrays(path: Path) -> Arrays:
    with path.open("rb") as file:
        return dict(np.load(file))


@dataclass(frozen=True)
class Journal:
    """The results of a stage's finished tasks, so that a rerun does only the others."""

    folder: Path

    def get(self, item: object) -> Arrays | None:
        try:
            return load_arrays(self._file(item))
        except (OSError, EOFError, ValueError, KeyError, NotImplementedError, zipfile.BadZipFile):
            return None  # absent or damaged: the task runs again

    def put(self, item: object, result: Arrays) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        save_arrays(self._file(item), result)

    def forget(self, item: object) -> None:
        self._file(item).unlink(missing_ok=True)

    def _file(self, item: object) -> Path:
        parts = item if isinstance(item, tuple) else (item,)
        return self.folder / f"{'-'.join(map(str, parts))}.npz"
