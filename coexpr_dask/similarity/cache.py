"""A cache is a folder of similarity stores, each named by its content."""

import datetime
import re
from pathlib import Path

import pandas as pd

from coexpr_dask.blocks.files import contents, folder_bytes
from coexpr_dask.blocks.locations import PathLike, locate
from coexpr_dask.blocks.store import Store, claim
from coexpr_dask.errors import require_choice
from coexpr_dask.measures import METHODS
from coexpr_dask.similarity.network import KIND

_COLUMNS = ["name", "method", "measure", "n_genes", "n_samples", "finished", "size_mb", "modified", "path"]


def cache_path(cache_dir: PathLike, key: str) -> Path:
    return locate(cache_dir) / f"{key}.zarr"


def cache_list(cache_dir: PathLike) -> pd.DataFrame:
    """List the networks in a cache.

    Parameters
    ----------
    cache_dir
        The folder.

    Returns
    -------
    DataFrame
        A row for each network, oldest first.
    """
    rows = [
        store.attrs
        | {
            "name": store.path.name,
            "size_mb": round(folder_bytes(store.path) / 1e6, 1),
            "modified": datetime.datetime.fromtimestamp(int((store.path / "zarr.json").stat().st_mtime)),
            "path": str(store.path),
        }
        for store in _entries(cache_dir)
    ]
    return pd.DataFrame(rows, columns=_COLUMNS).sort_values("modified", ignore_index=True)


def cache_clear(cache_dir: PathLike, method: str | None = None) -> int:
    """Delete the networks in a cache. Nothing else is touched.

    Parameters
    ----------
    cache_dir
        The folder.
    method
        Delete only those of this method.

    Returns
    -------
    int
        How many were deleted.
    """
    if method is not None:
        require_choice("method", method, (*METHODS, "tom"))
    stores = [store for store in _entries(cache_dir) if method in (None, store.attrs["method"])]
    for store in stores:
        store.require_only_our_files()
    for store in stores:
        with claim(store.path):
            store.remove()
    return len(stores)


def _entries(cache_dir: PathLike) -> list[Store]:
    """A store that the user named is not an entry, even if it lies in the folder."""
    folder = locate(cache_dir)
    paths = (folder / name for name in contents(folder) if re.fullmatch(r"[0-9a-f]{32}\.zarr", name))
    stores = (Store.peek(path) for path in paths if not path.is_symlink())
    return [store for store in stores if store and store.kind == KIND]
