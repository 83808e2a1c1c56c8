"""Describe and verify a store of any kind."""

from typing import Any

from coexpr_dask.blocks.engine import Engine
from coexpr_dask.blocks.files import folder_bytes
from coexpr_dask.blocks.locations import PathLike, locate
from coexpr_dask.blocks.plan import format_bytes
from coexpr_dask.blocks.store import FORMAT, Store
from coexpr_dask.io.expression import Expression
from coexpr_dask.similarity.network import KIND, Similarity


def describe_store(path: PathLike) -> dict[str, Any]:
    store = Store.open(locate(path))
    facts = (Similarity(store) if store.kind == KIND else Expression(store)).describe()
    written = f"{FORMAT}, written by coexpr_dask {store.attrs['coexpr_dask_version']}"
    return {"kind": store.kind, **facts, "size": format_bytes(folder_bytes(store.path)), "format": written}


def verify_store(path: PathLike) -> list[str]:
    """Return a message for each damaged chunk."""
    return [str(error) for error in Store.open(locate(path)).damage(Engine())]
