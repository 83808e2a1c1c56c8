"""Run a control into an output folder."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from coexpr_dask.blocks.engine import Engine, Resources
from coexpr_dask.blocks.locations import PathLike, path_digest, paths_among
from coexpr_dask.blocks.store import content_key
from coexpr_dask.conservation import controls
from coexpr_dask.io.results import OutputFolder
from coexpr_dask.jobs.record import Record


def run_control(
    name: str, inputs: Sequence[str], out: PathLike, *, report: bool, overwrite: bool, **settings: Any
) -> pd.DataFrame:
    """``name`` is a function of `conservation.controls`, and ``inputs`` the paths that it takes first."""
    record = Record(name.replace("_", "-"))
    parameters = {key: value for key, value in settings.items() if key not in Resources.__annotations__}
    paths = paths_among(inputs, parameters.pop("id_map", None), parameters.pop("sample_sheet", None))
    digests = [{"source": str(path), "digest": path_digest(path)} for path in paths]
    key = content_key(name, [one["digest"] for one in digests], parameters)
    files = [f"{name}.tsv", "run.json", *(["report.html"] if report else [])]
    with OutputFolder.open(out, paths, overwrite=overwrite) as folder:
        folder.check(key, files)
        settings["scratch_dir"] = Engine(scratch_dir=settings.get("scratch_dir")).scratch_parent(folder.path)
        table = getattr(controls, name)(*inputs, **settings)
        run = record.finish(parameters=parameters, inputs=digests, **table.attrs)
        folder.begin(key, files)
        folder.write_table(files[0], table)
        if report:
            from coexpr_dask.report.pages import control_page

            folder.write_text("report.html", control_page(name, table, run))
        folder.write_json("run.json", run)
    return table
