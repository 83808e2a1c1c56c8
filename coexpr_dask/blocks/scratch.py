"""Working folders that vanish with their owner."""

import glob
import os
import shutil
import socket
import tempfile
import weakref
from pathlib import Path

import psutil

PREFIX = ".coexpr-scratch-"


class Scratch:
    """A folder inside ``parent``, deleted on ``close``, at garbage collection or at exit.

    It is not in the system's temporary folder, which may be RAM and which workers do not share.
    """

    def __init__(self, parent: Path) -> None:
        parent.mkdir(parents=True, exist_ok=True)
        prefix = f"{PREFIX}{socket.gethostname()}-pid"
        for leftover in parent.glob(f"{glob.escape(prefix)}[0-9]*-*"):
            owner = leftover.name.removeprefix(prefix).partition("-")[0]
            if owner.isdigit() and not psutil.pid_exists(int(owner)):
                shutil.rmtree(leftover, ignore_errors=True)
        self.path = Path(tempfile.mkdtemp(prefix=f"{prefix}{os.getpid()}-", dir=parent))
        self.close = weakref.finalize(self, _remove, self.path, os.getpid())

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return object, ()  # a copy sent to a worker owns nothing

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.close()


def _remove(path: Path, owner: int) -> None:
    if os.getpid() == owner:  # a forked child must leave its parent's folder alone
        shutil.rmtree(path, ignore_errors=True)
