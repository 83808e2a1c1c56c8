"""How a setting is declared, and how the value given for it is checked."""

import dataclasses
import math
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from types import NoneType
from typing import Any, Literal, Self, TypeVar, get_args, get_origin

from coexpr_dask.errors import InputError, require_choice

T = TypeVar("T")
S = TypeVar("S", bound="Settings")
PathLike = str | os.PathLike[str]
_WANTED: dict[Any, str] = {int: "a whole number", float: "a number", bool: "True or False", str: "text"}


@dataclass(frozen=True)
class About:
    """All that is declared of a field beside its type and its default."""

    help: str = ""
    # A result is known by its settings, and by what its data hold. Resources and places do not change it.
    role: Literal["setting", "data", "resource"] = "setting"
    choices: Collection[Any] = ()
    least: float = -math.inf
    most: float = math.inf
    above: float = -math.inf
    flag: str | None = ""  # by default the name with hyphens; in capitals for an argument; None for Python alone
    metavar: str | None = None
    repeated: bool = False  # the flag may be given several times, and the keyword may be a list
    per_input: bool = False  # ... once for all inputs, or once for each
    required: bool = False  # on the command line


def setting(default: T, help_text: str, **about: Any) -> T:
    """Declare a field. The flag, the keyword, their help and their check all follow from it."""
    return dataclasses.field(default=default, metadata={"about": About(help_text, **about)})


def data(help_text: str, default: Any = None, metavar: str = "FILE", **about: Any) -> Any:
    """Declare a field that holds a file or a table."""
    return setting(default, help_text, role="data", metavar=metavar, **about)


def resource(default: T, help_text: str, **about: Any) -> T:
    """Declare a field that changes no result: a place, or what the run may use."""
    return setting(default, help_text, role="resource", **about)


def about(field: dataclasses.Field[Any]) -> About:
    """Return a field's declaration. One that has none is an input, given as an argument."""
    return field.metadata.get("about") or About(role="data", flag=field.name.upper(), required=True)


@dataclass(frozen=True)
class Settings:
    """The base of all settings. Values are checked and brought to one form, so 8, 8.0 and NumPy's 8 are equal."""

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        self = super().__new__(cls)
        positional = [field.name for field in dataclasses.fields(cls) if not field.kw_only]
        vars(self)["_stated"] = frozenset([*positional[: len(arguments)], *keywords])
        return self

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            vars(self)[field.name] = _checked(field, getattr(self, field.name))

    def was_stated(self, name: str) -> bool:
        """Say whether the caller named this setting, even at its default."""
        return name in vars(self)["_stated"]

    @classmethod
    def names(cls, *roles: str) -> list[str]:
        """Return the names of the fields of these roles, or of all."""
        return [field.name for field in dataclasses.fields(cls) if not roles or about(field).role in roles]

    def values(self, *roles: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.names(*roles)}

    def part(self, kind: type[S], **changes: Any) -> S:
        """Return settings of another kind, with the fields that it shares with these."""
        return kind(**{name: getattr(self, name) for name in set(kind.names()) & set(self.names())} | changes)


def alternatives(hint: Any) -> tuple[Any, ...]:
    """Return the types that an annotation allows."""
    return (hint,) if get_origin(hint) in (None, Sequence, Mapping) else get_args(hint)


def _checked(field: dataclasses.Field[Any], value: Any) -> Any:
    name, declared = field.name, about(field)
    if declared.per_input and isinstance(value, list | tuple) and len(value) == 1:
        value = value[0]
    try:
        value = _converted(field.type, value)
    except (TypeError, ValueError):
        first = alternatives(field.type)[0]
        wanted = _WANTED.get(first, f"{'a mapping' if get_origin(first) is Mapping else 'a list'} of the right kind")
        raise InputError(f"{name} must be {wanted}; got {value!r}.") from None
    for one in value if isinstance(value, tuple) else [] if value is None else [value]:
        if declared.choices:
            require_choice(name, one, declared.choices)
        elif isinstance(one, int | float) and not (declared.least <= one <= declared.most and one > declared.above):
            limits = {"above": declared.above, "at least": declared.least, "at most": declared.most}
            wanted = " and ".join(f"{word} {limit:g}" for word, limit in limits.items() if math.isfinite(limit))
            raise InputError(f"{name} must be {wanted or 'a finite number'}; got {one}.")
    return value


def _converted(hint: Any, value: Any) -> Any:
    """Return ``value`` as the first type of ``hint`` that it fits, or raise TypeError."""
    if getattr(value, "shape", None) == ():  # a NumPy scalar
        value = value.item()
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if hint is Any or (value is None and NoneType in alternatives(hint)):
        return value
    for kind in alternatives(hint):
        if kind is float and is_number:
            return float(value)
        if kind is int and is_number and value % 1 == 0:
            return int(value)
        if kind is bool and isinstance(value, int) and value in (0, 1):
            return bool(value)
        if (kind is str and isinstance(value, str)) or (kind is Any and not isinstance(value, Real)):
            return value
        if get_origin(kind) is os.PathLike and hasattr(value, "joinpath"):
            return value
        if get_origin(kind) is Mapping and hasattr(value, "items"):
            return {str(key): _converted(get_args(kind)[1], one) for key, one in value.items()}
        if get_origin(kind) is Sequence and value is not None:
            value = value.to_numpy() if hasattr(value, "to_numpy") else value
            items = [value] if isinstance(value, str | Real) else sorted(value) if isinstance(value, set) else value
            inner = get_args(kind)[0]
            return tuple(str(one).strip() if inner is str else _converted(inner, one) for one in items)
    raise TypeError
