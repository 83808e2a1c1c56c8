"""The one runner: lock, load and check, make the key, compute, and publish last."""

import dataclasses
import datetime
import json
import logging
import pkgutil
import platform
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from coexpr_dask._version import __version__
from coexpr_dask.blocks.engine import Engine
from coexpr_dask.blocks.files import contents, remove_folder
from coexpr_dask.blocks.locations import is_location, is_remote, paths_among
from coexpr_dask.blocks.plan import require_disk
from coexpr_dask.blocks.scratch import Scratch
from coexpr_dask.blocks.store import content_key
from coexpr_dask.errors import InputError, StoreError
from coexpr_dask.io.tsv import write_tsv
from coexpr_dask.runs.context import Context, place_of, scratch_parent
from coexpr_dask.runs.output import CHECKPOINTS, LOCK, RECORD, REPORT, SAVED_RESULT, OutputFolder
from coexpr_dask.runs.result import Analysis, Loaded, Result
from coexpr_dask.runs.saved import load_result, save_result
from coexpr_dask.settings.fields import Settings, about
from coexpr_dask.settings.register import ANALYSES

log = logging.getLogger(__name__)

R = TypeVar("R")
_LIBRARIES = ("numpy", "numba", "pandas", "pyarrow", "dask", "distributed", "zarr")


def run_analysis(settings: Settings) -> Any:
    """Run the analysis that these settings are for.

    Parameters
    ----------
    settings
        Such as ``ModuleSettings("counts.tsv", out="modules", power=8)``.

    Returns
    -------
    Its result, with ``tables``, ``skipped``, ``run`` and ``report()``; for a command that makes a store, a handle.
    """
    return run(_analysis_for(settings), settings)


def plan_analysis(settings: Settings) -> dict[str, Any]:
    """Check the inputs as a run would, and say what it is expected to take. Nothing lasting is written.

    Parameters
    ----------
    settings
        As for `run_analysis`.

    Returns
    -------
    dict
        The ``inputs``, ``threads``, ``memory_bytes`` and ``disk_bytes`` and, where they can be told, the ``seconds``.
    """
    with open_context(settings) as context:
        analysis, loaded = _load(_analysis_for(settings), settings, context)
        sizes = require_room(analysis)
        return {"inputs": loaded.inputs, "threads": analysis.engine.plan.threads} | sizes | analysis.forecast()


def run(kind: type[Analysis[Any, R]], settings: Settings) -> R:
    began, clock = datetime.datetime.now(datetime.UTC), time.perf_counter()
    with open_context(settings) as context, _holding(context) as folder:
        analysis, loaded = _load(kind, settings, context)
        result: Any = None
        if folder and not context.overwrite and folder.holds_result(context.key, _circumstances(context)):
            result = _earlier_result(folder, context)
        if result is None:
            require_room(analysis)
            if folder:
                folder.claim()
            result = analysis.compute()
            if isinstance(result, Result):
                result.name_genes(loaded.symbols)
                result.run = _record(analysis, loaded, result.run, began, time.perf_counter() - clock)
                if loaded.looks:
                    result.sample_table = pd.concat(loaded.looks, ignore_index=True)
        elif folder and folder.is_whole(*[REPORT] * analysis.settings.report):
            return result
        if folder and isinstance(result, Result):
            _publish(result, folder, context, analysis.settings.report)
        else:
            context.place_networks()
        return result


@contextmanager
def open_context(settings: Settings) -> Iterator[Context]:
    """Yield the places that the settings name. Folders that were made for nothing are removed afterwards."""
    engine = Engine.of(settings)
    out, cache, store = (place_of(settings, name) for name in ("out", "cache_dir", "store"))
    overwrite = getattr(settings, "overwrite", False)
    inputs = _input_paths(settings)
    folder = OutputFolder(out, overwrite, inputs) if out else None
    parent = scratch_parent(engine, out, cache, store or place_of(settings, "file"))
    local = [place for place in (parent, out) if place and not is_remote(place)]
    made = sorted({one for place in local for one in (place, *place.parents) if not one.exists()}, reverse=True)
    try:
        with Scratch(parent) as scratch:
            yield Context(engine, scratch, folder, cache, store, overwrite, inputs)
    finally:
        for one in made:
            with suppress(OSError):
                if contents(one) == [LOCK]:
                    (one / LOCK).unlink()
                one.rmdir()


def _load(kind: type[Analysis[Any, Any]], settings: Settings, context: Context) -> tuple[Analysis[Any, Any], Loaded]:
    analysis = kind(settings, context)
    loaded = analysis.load()
    context.key = content_key(
        _command(settings), analysis.settings.values("setting"), loaded.identity, dict(loaded.symbols)
    )
    if context.folder:
        context.folder.check(context.key, [RECORD, *[REPORT] * analysis.settings.report])
    return analysis, loaded


def _circumstances(context: Context) -> str:
    """Digest what else a saved result depends on: the release, and the places of its networks."""
    return content_key(__version__, str(context.cache), str(context.folder and context.folder.path))


@contextmanager
def _holding(context: Context) -> Iterator[OutputFolder | None]:
    """Be the only run in the output folder, if there is one. Loading looks at its stores, so this comes first."""
    if not (folder := context.folder):
        yield None
        return
    with folder.lock():
        folder.read_manifest()  # another run may have been here meanwhile
        resumed = contents(folder.path / CHECKPOINTS)
        try:
            yield folder
        except InputError:
            if not resumed:  # the same call would only be refused again
                remove_folder(folder.path / CHECKPOINTS)
            raise


def _earlier_result(folder: OutputFolder, context: Context) -> Any:
    for store in folder.stores():
        for fault in store.damage(context.engine):
            raise fault
    try:
        result = load_result(folder.path / SAVED_RESULT)
    except StoreError:  # a network is gone, and is built again
        return None
    log.info("Reusing the results in %s", folder.path)
    return result


def require_room(analysis: Analysis[Any, Any]) -> dict[str, int]:
    needs = analysis.needs()
    require_disk(needs.disk)
    memory = analysis.engine.expected_peak(needs.task_bytes, needs.result_bytes)
    return {"memory_bytes": memory, "disk_bytes": sum(size for _, size in needs.disk)}


def _publish(result: Result, folder: OutputFolder, context: Context, with_report: bool) -> None:
    """Write every file out of sight first, so that a failure leaves the earlier results as they were."""
    with Scratch(Path(tempfile.gettempdir()) if is_remote(folder.path) else folder.path) as place:
        files = result.files() | {RECORD: (json.dumps(result.run, indent=2) + "\n").encode()}
        staged = {name: place / str(number) for number, name in enumerate([*files, SAVED_RESULT])}
        for name, content in files.items():
            with staged[name].open("wb") as file:
                file.write(content) if isinstance(content, bytes) else write_tsv(content, file)
        del files, content
        save_result(result, staged[SAVED_RESULT], context.destinations)
        if with_report:
            staged[REPORT] = place / REPORT
            staged[REPORT].write_text(result.report(), "utf-8", "replace")
        folder.publish(context.key, _circumstances(context), staged, context.place_networks)
    context.clear_checkpoints()


def _record(
    analysis: Analysis[Any, Any], loaded: Loaded, facts: dict[str, Any], began: datetime.datetime, seconds: float
) -> dict[str, Any]:
    versions = {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
    timings = analysis.engine.timings | {"total": seconds}
    record = {
        "command": _command(analysis.settings),
        "began": began.isoformat(timespec="seconds"),
        "versions": {"coexpr_dask": __version__, "python": platform.python_version()} | versions,
        "parameters": analysis.settings.values() | facts.pop("parameters", {}),
        "inputs": loaded.inputs,
        "threads": analysis.engine.plan.threads,
        **facts,
        "timings": {stage: round(value, 3) for stage, value in timings.items()},
    }
    for name in analysis.settings.values("data"):
        record["parameters"][name] = _named(record["parameters"][name])
    return json.loads(json.dumps(record, default=lambda value: value.item() if hasattr(value, "item") else str(value)))


def _named(data: Any) -> Any:
    """Return what stands for a file or a table in the record."""
    if isinstance(data, list | tuple):
        return list(map(_named, data))
    return data if data is None or isinstance(data, int) or is_location(data) else f"a {type(data).__name__}"


def _input_paths(settings: Settings) -> list[Path]:
    declared = {field.name: about(field) for field in dataclasses.fields(settings)}
    return paths_among(
        [
            value
            for name, value in settings.values("data").items()
            if declared[name].repeated or declared[name].per_input or not isinstance(value, list | tuple)  # of genes
        ]
    )


def _command(settings: Settings) -> str:
    path = f"{type(settings).__module__}:{type(settings).__qualname__}"
    return next((name for name, entry in ANALYSES.items() if entry.settings_path == path), "")


def _analysis_for(settings: Settings) -> type[Analysis[Any, Any]]:
    if not (command := _command(settings)):
        raise InputError(
            f"Expected the settings of an analysis, such as ModuleSettings; got {type(settings).__name__}."
        )
    return pkgutil.resolve_name(ANALYSES[command].analysis_path)
