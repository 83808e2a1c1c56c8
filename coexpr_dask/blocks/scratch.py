"""Working folders that vanish with their owner."""

import os
import re
import uuid
import weakref
from contextlib import suppress
from pathlib import Path

from coexpr_dask.blocks.files import SCRATCH_PREFIX, contents, make_folder, remove_folder
from coexpr_dask.blocks.locks import process_is_dead, this_process

_NAME = re.compile(rf"{re.escape(SCRATCH_PREFIX)}(.+)-(\d+)-[0-9a-f]{{8}}")


class Scratch:
    """A folder inside ``parent``, deleted on ``close``, at garbage collection or at exit.

    It is not in the system's temporary folder, which may be RAM and which workers do not share.
    """

    def __init__(self, parent: Path) -> None:
        make_folder(parent)
        for name in contents(parent):
            if (owner := _NAME.fullmatch(name)) and process_is_dead(owner[1], int(owner[2])):
                remove_folder(parent / name)
        host, pid = this_process()
        self.path = parent / f"{SCRATCH_PREFIX}{host}-{pid}-{uuid.uuid4().hex[:8]}"
        make_folder(self.path)
        self.close = weakref.finalize(self, _remove, self.path, pid)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return object, ()  # a copy sent to a worker owns nothing

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.close()


def _remove(path: Path, owner: int) -> None:
    if os.getpid() == owner:  # a forked child must leave its parent's folder alone
        with suppress(Exception):  # storage that is out of reach: the next run clears it
            remove_folder(path)
