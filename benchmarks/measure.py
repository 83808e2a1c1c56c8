"""Time a whole process, and read its peak memory."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_bytes: int
    output: str

    @property
    def call_seconds(self) -> float:
        """The time that the program measured itself, and printed last."""
        return float(self.output.split()[-1])


def run(*command: object) -> Run:
    with tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=errors, text=True)
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            errors.seek(0)
            raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{errors.read()[-2000:]}")
    return Run(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024), output)


def cli(*arguments: object) -> Run:
    return run(sys.executable, "-m", "coexpr_dask", *arguments)


def python(program: str, *arguments: object) -> Run:
    """Run a function of programs/ in a process of its own."""
    return run(sys.executable, HERE / "programs", program, *arguments)
