"""The places of one job: its output folder, its working files, and the notes that let it resume."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from coexpr_dask.blocks.engine import Engine
from coexpr_dask.blocks.files import contents, remove_folder
from coexpr_dask.blocks.locations import PathLike, working_place
from coexpr_dask.blocks.scratch import Scratch
from coexpr_dask.errors import InputError
from coexpr_dask.io.results import NOTES, OutputFolder


@dataclass(frozen=True)
class Workspace:
    folder: OutputFolder | None
    scratch: Path

    @classmethod
    @contextmanager
    def open(
        cls, out: PathLike | None, inputs: Sequence[Path], engine: Engine, overwrite: bool, cache: Path | None = None
    ) -> Iterator["Workspace"]:
        with ExitStack() as stack:
            folder = None if out is None else stack.enter_context(OutputFolder.open(out, inputs, overwrite=overwrite))
            beside = working_place(folder.path if folder else None, cache)
            yield cls(folder, stack.enter_context(Scratch(engine.scratch_parent(beside))))

    @contextmanager
    def resuming(self, key: str, *, keep_as: str | None = None) -> Iterator[Path | None]:
        """Refuse a folder that holds another run, and yield a place for notes, which outlive an interruption.

        With ``keep_as``, the key of what they depend on, they outlive the run too.
        """
        if self.folder is None:
            yield None
            return
        self.folder.check(key, [])
        notes = self.folder.path / f"{NOTES}{keep_as or key}"
        for name in contents(self.folder.path):
            if name.startswith(NOTES) and name != notes.name:
                remove_folder(self.folder.path / name)
        try:
            yield notes
        except InputError:
            remove_folder(notes)
            raise
        if not keep_as:
            remove_folder(notes)

    def publish(
        self,
        key: str,
        files: Mapping[str, pd.DataFrame | bytes],
        page: Callable[[], str] | None,
        run: dict[str, Any],
    ) -> None:
        """Replace the folder's results, if there is a folder."""
        if self.folder:
            self.folder.begin(key, [*files, *(["report.html"] if page else []), "run.json"])
            self.folder.write_all(files, page, run)
