"""The places of one job: its output folder, its working files, and the notes that let it resume."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from coexpr_dask.blocks.engine import Engine
from coexpr_dask.blocks.files import contents, remove_folder
from coexpr_dask.blocks.locations import PathLike, is_remote, locate
from coexpr_dask.blocks.scratch import Scratch
from coexpr_dask.errors import InputError
from coexpr_dask.io.results import NOTES, OutputFolder


@dataclass(frozen=True)
class Workspace:
    folder: OutputFolder | None
    scratch: Path
    cache: Path | None

    @classmethod
    @contextmanager
    def open(
        cls,
        out: PathLike | None,
        inputs: Sequence[Path],
        engine: Engine,
        overwrite: bool,
        cache_dir: PathLike | None = None,
    ) -> Iterator["Workspace"]:
        with ExitStack() as stack:
            folder = None if out is None else stack.enter_context(OutputFolder.open(out, inputs, overwrite=overwrite))
            cache = None if cache_dir is None else locate(cache_dir)
            beside = _working_place(folder, cache)
            yield cls(folder, stack.enter_context(Scratch(engine.scratch_parent(beside))), cache)

    @property
    def lasting_place(self) -> Path | None:
        """Where working files can outlive the run."""
        return _working_place(self.folder, self.cache)

    def home_for_handles(self) -> Scratch | None:
        """With neither a folder nor a cache, stores go into scratch that lasts as long as their handles."""
        return None if self.lasting_place else Scratch(self.scratch.parent)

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
        begun_before = bool(contents(notes))
        try:
            yield notes
        except InputError:
            if not begun_before:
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


def _working_place(folder: OutputFolder | None, cache: Path | None) -> Path | None:
    """Workers that are given a bucket may share no disk, so it comes first."""
    return cache if is_remote(cache) or folder is None else folder.path
