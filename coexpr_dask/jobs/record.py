"""The record of a run, as written to run.json."""

import datetime
import platform
import sys
import time
from typing import Any

from coexpr_dask._version import __version__

_LIBRARIES = ("numpy", "numba", "pandas", "pyarrow", "dask", "distributed", "zarr")


class Record:
    def __init__(self, command: str) -> None:
        self._command = command
        self._began = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        self._clock = time.perf_counter()

    def finish(self, timings: dict[str, float] | None = None, **facts: Any) -> dict[str, Any]:
        versions = {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
        seconds = (timings or {}) | {"total": time.perf_counter() - self._clock}
        return {
            "command": self._command,
            "began": self._began,
            "versions": {"coexpr_dask": __version__, "python": platform.python_version()} | versions,
            **facts,
            "timings": {stage: round(value, 3) for stage, value in seconds.items()},
        }
