"""File operations that stay safe when a process is killed or a second one starts."""

import hashlib
import logging
import os
import shutil
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import filelock

from coexpr_dask.errors import InputError

log = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]
PARTIAL = ".partial"
_FLUSHES_AT_ONCE = 16  # they wait on the disk, not on a core
_DESKTOP_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


def local_path(path: PathLike) -> Path:
    """Make a path absolute, so that workers with another working folder find it."""
    if "://" in os.fspath(path):
        raise InputError("URLs are not supported: give a path on a local or shared disk.")
    return Path(path).expanduser().resolve()


def paths_among(*values: object) -> list[Path]:
    """Return the files and stores that arguments name: as paths, as handles, or in lists."""
    paths = []
    for value in values:
        if isinstance(value, list | tuple):
            paths += paths_among(*value)
        elif isinstance(value, str | os.PathLike):
            paths.append(local_path(value))
        elif isinstance(path := getattr(value, "path", None), Path):
            paths.append(path)
    return paths


def path_digest(path: PathLike) -> str:
    """Digest a file's bytes, or a store's metadata, which holds the digest of its content."""
    place = local_path(path)
    with (place / "zarr.json" if place.is_dir() else place).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def contents(folder: Path) -> list[str]:
    return sorted(entry.name for entry in folder.iterdir() if entry.name not in _DESKTOP_LITTER)


def hidden_sibling(path: Path, suffix: str) -> Path:
    return path.with_name(f".{path.name}{suffix}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a place to write, which becomes ``path`` whole or not at all."""
    partial = hidden_sibling(path, f".{uuid.uuid4().hex[:8]}{PARTIAL}")
    try:
        yield partial
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def remove_folder(path: Path) -> None:
    """Rename first, so that a folder is never seen half deleted."""
    trash = hidden_sibling(path, ".trash")
    shutil.rmtree(trash, ignore_errors=True)
    if path.exists():
        shutil.rmtree(path.rename(trash))


def sync_folder(path: Path) -> None:
    """Flush every finished file to disk, and delete those that a killed writer left."""
    files = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    with ThreadPoolExecutor(_FLUSHES_AT_ONCE) as pool:
        list(pool.map(_sync, files))


def _sync(file: Path) -> None:
    if file.name.endswith(PARTIAL):
        file.unlink()
    else:
        with file.open("r+b", buffering=0) as handle:
            os.fsync(handle.fileno())


@contextmanager
def locked(lock_file: Path, what: Path) -> Iterator[None]:
    """Wait for sole use of ``what``. The system frees the lock if its holder dies; its empty file stays."""
    lock = filelock.FileLock(lock_file)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        log.warning("Waiting for another run that is writing %s", what)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
