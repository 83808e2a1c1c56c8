"""Errors that a user can act on. Each message gives the place, the fault and the way out."""

from collections.abc import Collection, Hashable, Iterable
from itertools import islice
from numbers import Integral


class CoexprError(Exception):
    """Base class. The command line prints these without a traceback and exits with status 2."""


class InputError(CoexprError, ValueError):
    """A file, table or option cannot be used as it is."""


class StoreError(CoexprError):
    """A store or output folder is someone else's, unfinished, or made from other inputs."""


class DamagedStoreError(StoreError):
    """A chunk is missing, cut short or fails its checksum."""


class ResourceError(CoexprError):
    """Memory, disk or workers fall short."""


def require_choice(option: str, value: object, choices: Collection[object]) -> None:
    if not isinstance(value, Hashable) or value not in tuple(choices):
        given = repr(value) if isinstance(value, Hashable) else f"a {type(value).__name__}"
        raise InputError(f"{option} must be one of {', '.join(map(str, choices))}; got {given}.")


def require_whole(option: str, value: object, least: int) -> None:
    if not (isinstance(value, Integral) and int(value) >= least):
        raise InputError(f"{option} must be a whole number, {least} or more; got {value!r}.")


def examples(values: Iterable[object], most: int = 3) -> str:
    """List the first few values, for a message."""
    first = [str(value)[:80] for value in islice(values, most + 1)]
    return ", ".join(first[:most]) + (" and more" if len(first) > most else "")
