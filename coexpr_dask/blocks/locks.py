"""One writer at a time. A lock does not outlive a holder that dies."""

import json
import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import psutil

from coexpr_dask.blocks.files import contents, make_folder, read_file, remove_file, write_file
from coexpr_dask.blocks.locations import file_system, is_remote

log = logging.getLogger(__name__)

_WAITING = "Waiting for another run that is writing %s"
HEARTBEAT_SECONDS = 5.0
_MISSED_BEATS = 12


def locked(lock: Path, what: Path) -> AbstractContextManager[None]:
    """Wait for sole use of ``what``. The lock's own small file stays afterwards."""
    make_folder(lock.parent)
    return _leased(lock, what) if is_remote(lock) else _flocked(lock, what)


def process_is_dead(host: str, pid: int) -> bool:
    """Only a process of this machine can be known to be."""
    return host == _host() and not psutil.pid_exists(pid)


def this_process() -> tuple[str, int]:
    return _host(), os.getpid()


def _host() -> str:
    """Containers may share a host name and still not see each other's processes."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()}.{namespace.stat().st_ino if namespace.exists() else 0}"


@contextmanager
def _flocked(lock_file: Path, what: Path) -> Iterator[None]:
    lock = filelock.FileLock(lock_file)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        log.warning(_WAITING, what)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _leased(folder: Path, what: Path) -> Iterator[None]:
    """Object storage has no locks. Its holder is whoever created the highest number here and keeps rewriting it."""
    state: dict[str, Any] = {"token": uuid.uuid4().hex, "process": this_process(), "beat": 0, "released": False}
    lease = _take_lease(folder, what, state)
    done = threading.Event()

    def beat() -> None:
        while not done.wait(HEARTBEAT_SECONDS):
            state["beat"] += 1
            with suppress(Exception):  # the next beat may get through
                write_file(lease, json.dumps(state).encode())

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield
    finally:
        done.set()
        heart.join()
        with suppress(Exception):  # it then expires, and the error that brought us here is the one to show
            write_file(lease, json.dumps(state | {"released": True}).encode())


def _take_lease(folder: Path, what: Path, mine: dict[str, Any]) -> Path:
    make_folder(folder)
    last_seen, since, told, refusals = None, time.monotonic(), False, 0
    while True:
        numbers = sorted(int(name) for name in contents(folder) if name.isdecimal())
        try:
            holder = json.loads(read_file(folder / str(numbers[-1])).tobytes()) if numbers else None
        except FileNotFoundError:  # just superseded
            continue
        if holder and holder["token"] == mine["token"]:
            for number in numbers[:-1]:
                remove_file(folder / str(number))
            return folder / str(numbers[-1])
        if holder != last_seen:
            last_seen, since = holder, time.monotonic()
        expired = time.monotonic() - since > _MISSED_BEATS * HEARTBEAT_SECONDS  # by our clock alone
        if not holder or holder["released"] or expired or process_is_dead(*holder["process"]):
            system, name = file_system(folder / str(numbers[-1] + 1 if numbers else 0))
            try:
                system.pipe_file(name, json.dumps(mine).encode(), mode="create")
            except OSError:  # servers differ in how they say that someone else was first
                if (refusals := refusals + 1) > 3 and not system.exists(name):
                    raise
            continue
        if not told:
            log.warning(_WAITING, what)
            told = True
        time.sleep(HEARTBEAT_SECONDS / 5)
