"""Run a control into an output folder."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd

from coexpr_dask.blocks.engine import Engine, Resources
from coexpr_dask.blocks.locations import PathLike, path_digest, paths_among
from coexpr_dask.blocks.store import content_key
from coexpr_dask.conservation import controls
from coexpr_dask.jobs.record import Record
from coexpr_dask.jobs.workspace import Workspace


def run_control(
    name: str, inputs: Sequence[str], out: PathLike, *, report: bool, overwrite: bool, **settings: Any
) -> pd.DataFrame:
    """``name`` is a function of `conservation.controls`, and ``inputs`` the paths that it takes first."""
    record = Record(name.replace("_", "-"))
    parameters = {key: value for key, value in settings.items() if key not in Resources.__annotations__}
    paths = paths_among(inputs, parameters.pop("id_map", None), parameters.pop("sample_sheet", None))
    digests = [{"source": str(path), "digest": path_digest(path)} for path in paths]
    key = content_key(name, [one["digest"] for one in digests], parameters)
    engine = Engine(scratch_dir=settings.get("scratch_dir"))
    with Workspace.open(out, paths, engine, overwrite) as workspace, workspace.resuming(key):
        table = getattr(controls, name)(*inputs, **settings | {"scratch_dir": workspace.scratch})
        run = record.finish(parameters=parameters, inputs=digests, **table.attrs)
        workspace.publish(key, {f"{name}.tsv": table}, partial(_page, name, table, run) if report else None, run)
    return table


def _page(name: str, table: pd.DataFrame, run: dict[str, Any]) -> str:
    from coexpr_dask.report.conservation_page import control_page

    return control_page(name, table, run)
