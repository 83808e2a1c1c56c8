"""A result as one file, from which a finished run is reused. Unlike a pickle, reading it runs no code of its own."""

import dataclasses
import json
import sys
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from coexpr_dask.blocks.locations import locate
from coexpr_dask.blocks.plan import release_freed_memory
from coexpr_dask.errors import StoreError
from coexpr_dask.runs.result import Result
from coexpr_dask.similarity.network import Similarity


def save_result(result: Result, file: Path, places: dict[Path, Path]) -> None:
    """``places`` says where each network that is about to be moved will lie."""

    def member(table: pd.DataFrame) -> str:
        columns = pa.Table.from_pandas(table, preserve_index=False, nthreads=1)
        with archive.open(name := str(len(archive.filelist)), "w", force_zip64=True) as stream:
            with pa.ipc.new_stream(stream, columns.schema) as writer:
                writer.write_table(columns)
            return name

    def encode(value: Any) -> Any:
        if isinstance(value, pd.DataFrame):
            body = value.copy(deep=False)
            body.columns, body.attrs = pd.Index(list(map(str, range(body.shape[1])))), {}
            return {"frame": [member(body), *map(encode, (value.index, value.columns, value.attrs))]}
        if isinstance(value, pd.Series):
            return {"series": [encode(value.to_frame()), value.name]}
        if isinstance(value, pd.RangeIndex) and value.name is None and value.equals(pd.RangeIndex(len(value))):
            return {"range": [len(value)]}
        if isinstance(value, pd.Index):
            return {"index": [[value.get_level_values(n).tolist() for n in range(value.nlevels)], list(value.names)]}
        if isinstance(value, np.ndarray):
            return {"array": [member(pd.DataFrame({"0": value.reshape(-1)})), value.shape]}
        if isinstance(value, Similarity):
            place = str(places.get(value.path, value.path))
            return {"network": [place, value.attrs["build"], list(value.symbols.items())]}
        if dataclasses.is_dataclass(value):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            return {"object": [type(value).__module__, type(value).__name__, encode(fields)]}
        if isinstance(value, dict):
            return {"dict": [[encode(list(pair)) for pair in value.items()]]}
        if isinstance(value, list | tuple):
            return {"tuple" if isinstance(value, tuple) else "list": [list(map(encode, value))]}
        return value.item() if isinstance(value, np.generic) else value

    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("result.json", json.dumps(encode(result)))
    pa.default_memory_pool().release_unused()  # the report is drawn next
    release_freed_memory()


def load_result(file: Path) -> Any:
    """Return the saved result, or raise StoreError if one of its networks has gone or changed."""

    def member(name: str) -> pd.DataFrame:
        with archive.open(name) as stream:
            return pa.ipc.open_stream(stream).read_all().to_pandas()

    def frame(name: str, index: pd.Index, columns: pd.Index, attrs: dict[Any, Any]) -> pd.DataFrame:
        table = member(name) if len(columns) else pd.DataFrame(index=index)
        table.index, table.columns, table.attrs = index, columns, attrs
        return table

    makers: dict[str, Any] = {
        "frame": frame,
        "series": lambda table, name: table.iloc[:, 0].rename(name),
        "range": pd.RangeIndex,
        "index": _index,
        "array": lambda name, shape: member(name).to_numpy().reshape(shape),
        "network": _network,
        "object": _object,
        "dict": dict,
        "tuple": tuple,
        "list": list,
    }
    with file.open("rb") as stream, zipfile.ZipFile(stream) as archive:
        return json.loads(archive.read("result.json"), object_pairs_hook=lambda one: makers[one[0][0]](*one[0][1]))


def _index(levels: list[list[Any]], names: list[Any]) -> pd.Index:
    return pd.MultiIndex.from_arrays(levels, names=names) if len(levels) > 1 else pd.Index(levels[0], name=names[0])


def _network(path: str, build: str, symbols: list[tuple[str, str]]) -> Similarity:
    network = Similarity.open(locate(path))
    if network.attrs["build"] != build:  # even the same values may lie in another order
        raise StoreError(f"{path} holds another network now.")
    network.symbols = dict(symbols)
    return network


def _object(module: str, name: str, fields: dict[str, Any]) -> Any:
    kind: Any = getattr(sys.modules.get(module), name, object)
    if not (issubclass(kind, Result) or (module.startswith("coexpr_dask.") and hasattr(kind, "__dataclass_fields__"))):
        raise StoreError(f"{name} is no part of a result.")
    made = object.__new__(kind)
    vars(made).update(fields)
    return made
