"""How expression is read and prepared: the options that every analysis shares."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar, cast

from coexpr_dask.blocks.engine import Engine, Resources
from coexpr_dask.errors import InputError, require_choice
from coexpr_dask.io.ids import Renaming, read_id_map
from coexpr_dask.names import DECIMAL_MARKS, PER_INPUT_OPTIONS, TRANSFORMS

Settings = TypeVar("Settings")


class Options(Resources, total=False):
    """The fields of `Preparation`, as keywords beside the resources."""

    transform: str
    transpose: bool
    decimal: str | None
    sheet: str | None
    layer: str | None
    strip_suffix: bool
    id_map: Any
    merge_duplicates: bool
    sample_sheet: Any
    select: Mapping[str, str | Sequence[str]] | None
    center_by: str | None
    min_expression: float | None
    min_share: float


@dataclass(frozen=True)
class Preparation:
    transform: str = "auto"
    transpose: bool = False  # the table has samples in rows
    decimal: str | None = None  # "point" or "comma", where the numbers leave it open
    sheet: str | None = None  # of a workbook with several tables
    layer: str | None = None  # of an AnnData; default X
    strip_suffix: bool = False  # remove version and isoform suffixes from ids
    id_map: Any = None  # old id -> new id: a file or DataFrame of two columns, a Series or a dict
    merge_duplicates: bool = False  # combine rows that repeat an id in the input itself
    sample_sheet: Any = None  # a file or DataFrame; only its samples are used
    select: Mapping[str, str | Sequence[str]] | None = None  # sample sheet column -> values to keep
    center_by: str | None = None  # sample sheet column; each gene is centred within each of its groups
    min_expression: float | None = None  # a gene must reach this, before any log ...
    min_share: float = 0.5  # ... in this share of the samples

    def __post_init__(self) -> None:
        require_choice("transform", self.transform, TRANSFORMS)
        if self.decimal is not None:
            require_choice("decimal", self.decimal, DECIMAL_MARKS)
        if not 0 < self.min_share <= 1:
            raise InputError(f"min_share must be above 0 and at most 1; got {self.min_share}.")
        if self.sample_sheet is None and (self.select or self.center_by):
            raise InputError("--select and --center-by name columns of a sample sheet. Give one with --sample-sheet.")

    @cached_property
    def renaming(self) -> Renaming:
        return Renaming(self.strip_suffix, read_id_map(self.id_map))


def take_fields(keywords: dict[str, Any], kind: type[Settings]) -> Settings:
    """Make a dataclass from those keywords that are its fields, and remove them."""
    names = [field.name for field in dataclasses.fields(cast("Any", kind))]
    return kind(**{name: keywords.pop(name) for name in names if name in keywords})


def split_options(options: Options) -> tuple[Preparation, Engine]:
    rest: dict[str, Any] = dict(options)
    return take_fields(rest, Preparation), Engine(**rest)


def options_by_input(options: Options, count: int) -> tuple[list[Preparation], Engine]:
    """A transform, id map or sample sheet serves all inputs, or is a list with one for each."""
    given = cast("dict[str, Any]", options)
    lists = {name: given[name] for name in PER_INPUT_OPTIONS if isinstance(given.get(name), list | tuple)}
    for name, values in lists.items():
        if len(values) != count:
            raise InputError(f"Give {name} once, or once for each of the {count} inputs; got {len(values)}.")
    each = [given | {name: values[place] for name, values in lists.items()} for place in range(count)]
    split = [split_options(cast("Options", one)) for one in each]
    return [preparation for preparation, _ in split], split[0][1]
