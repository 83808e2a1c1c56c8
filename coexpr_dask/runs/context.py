"""What an analysis is given to work with."""

import atexit
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from coexpr_dask.blocks.engine import Engine
from coexpr_dask.blocks.files import contents, hidden_sibling, remove_file, remove_folder
from coexpr_dask.blocks.journal import Journal
from coexpr_dask.blocks.locations import is_remote, locate
from coexpr_dask.blocks.scratch import Scratch, warn_if_too_deep
from coexpr_dask.blocks.store import Store, claim, content_key
from coexpr_dask.io.symbols import Symbols
from coexpr_dask.runs.output import CHECKPOINTS, OutputFolder
from coexpr_dask.similarity.cache import cache_path
from coexpr_dask.similarity.network import KIND, Similarity

_NEXT = ".next-"


@dataclass
class Context:
    """The engine, and the places for working files, networks and checkpoints.

    Nothing that an analysis does through it touches earlier results. The runner replaces those, last.
    """

    engine: Engine
    scratch: Path
    folder: OutputFolder | None = None
    cache: Path | None = None
    store: Path | None = None  # where the user wants the run's one network
    overwrite: bool = False
    inputs: Sequence[Path] = ()  # which no result may replace
    key: str = ""  # of the run, once its inputs are loaded
    destinations: dict[Path, Path] = field(default_factory=dict)  # of stores that are built out of sight
    _networks: list[Similarity] = field(default_factory=list)
    _lasting: set[str] = field(default_factory=set)

    def journal(self, *depends_on: Any) -> Journal:
        """Return a place for finished work, which outlives an interruption.

        By default it belongs to this run. Given all that the work depends on, it also serves later runs.
        """
        name = content_key(*depends_on or [self.key])
        self._lasting.update([name] if depends_on else [])
        return Journal((self.folder.path if self.folder else self.scratch) / CHECKPOINTS / name)

    @property
    def workplace(self) -> Path:
        """A folder for large working files. It outlives an interruption, unless scratch was sent elsewhere."""
        in_folder = self.folder and self.scratch.parent == self.folder.path
        return (self.journal().folder if in_folder else self.scratch) / "large"

    def network_place(self, name: str, key: str) -> Path:
        """Return where a network will lie in the end. ``name`` is its name in an output folder."""
        if self.store or self.cache:
            return self.store or cache_path(str(self.cache), key)
        return self.folder.store_path(name) if self.folder else self._home.path / name

    def building_place(self, name: str, key: str) -> Path:
        """Return where to build a network: in its place or, if that holds another, beside it until the run ends."""
        path = self.network_place(name, key)
        earlier = Store.ours_at(path, KIND)
        if earlier is None or earlier.attrs["key"] in (None, key):
            return path
        Store.reusable(path, KIND, key, self.engine, overwrite=self.overwrite)
        self.destinations[beside := hidden_sibling(path, _NEXT + key[:8])] = path
        return beside

    def keep(self, network: Similarity, symbols: Symbols) -> Similarity:
        """Make a finished network part of the result. Its store gets the symbols when the result is published."""
        network.scratch, network.symbols = vars(self).get("_home"), dict(symbols)
        self._networks.append(network)
        return network

    def keep_until_exit(self) -> None:
        """Let networks that have no place last as long as the process, since no handle on them exists yet."""
        if home := vars(self).get("_home"):
            atexit.register(lambda: home.close())

    def preview(self, name: str, table: Callable[[], pd.DataFrame]) -> None:
        """Show a table in the folder while it grows, if no earlier results are there."""
        if self.folder:
            self.folder.preview(name, table)

    def place_networks(self) -> None:
        for network in self._networks:
            network.store.name_genes(network.symbols, shared=self.cache is not None)
            if path := self.destinations.get(network.path):
                put_in_place(network.store, path)

    def clear_checkpoints(self) -> None:
        """Delete all that a later run cannot use."""
        if self.folder:
            for name in set(contents(place := self.folder.path / CHECKPOINTS)) - self._lasting:
                remove_folder(place / name)

    @cached_property
    def _home(self) -> Scratch:
        """Scratch for networks that have no place, which lasts as long as their handles."""
        return Scratch(self.scratch.parent)


def put_in_place(store: Store, path: Path) -> None:
    """Replace the network at ``path`` with the one that was built beside it."""
    beside = store.path
    with claim(path):
        store.move_to(path)
    remove_folder(beside)
    for name in contents(path.parent):  # its lock, and what failed runs began
        if name.lstrip(".").startswith(path.name + _NEXT):
            (remove_folder if (path.parent / name).is_dir() else remove_file)(path.parent / name)


def scratch_parent(engine: Engine, folder: Path | None, cache: Path | None, store: Path | None) -> Path:
    """Return the folder under which working files go: beside what is written.

    A cache in a bucket wins over a local output folder, since the workers may share no disk.
    """
    if cache and not is_remote(cache) and cache.exists() and not os.access(cache, os.W_OK):
        cache = None
    parent = engine.scratch_parent(cache if is_remote(cache) else folder or (store and store.parent) or cache)
    for place in dict.fromkeys(filter(None, (parent, folder, cache))):
        warn_if_too_deep(place)
    return parent


def place_of(settings: Any, name: str) -> Path | None:
    return None if (value := getattr(settings, name, None)) is None else locate(value)
