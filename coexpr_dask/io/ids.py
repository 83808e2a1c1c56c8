"""Renaming genes, in the same way for expression and for orthologs."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from coexpr_dask.errors import InputError
from coexpr_dask.io.table import Table
from coexpr_dask.io.text import MISSING, trim

# .2, .1.p, .v3.2, .t1, _T001, _P001, -RA, -PB. Longer numbers (MSTRG.1234) and Brsec.004G000400 are the id itself.
_SUFFIX = re.compile(r"(?<=.)(\.(v?\d\d?|[tp]\d{1,2}|p)|_[TP]\d{2,3}|-[RP][A-Z])+$")


def strip_suffix(gene: str) -> str:
    return _SUFFIX.sub("", gene)


@dataclass(frozen=True)
class Renaming:
    """Look an id up as it is, then without its suffix if asked. An id that the map lacks stays."""

    strip: bool = False
    mapping: Mapping[str, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return self.strip or bool(self.mapping)

    def __call__(self, genes: Iterable[str]) -> list[str]:
        if not self.strip:
            return [self.mapping.get(gene, gene) for gene in genes]
        bare = (strip_suffix(self.mapping[gene]) if gene in self.mapping else self._bare(gene) for gene in genes)
        return list(bare)

    def maps_any(self, genes: Iterable[str]) -> bool:
        return any(gene in self.mapping or (self.strip and strip_suffix(gene) in self.mapping) for gene in genes)

    def _bare(self, gene: str) -> str:
        gene = strip_suffix(gene)
        return strip_suffix(self.mapping[gene]) if gene in self.mapping else gene


def read_id_map(source: Any) -> dict[str, str]:
    """Read old and new ids from the first two columns. A header is harmless: it maps a name that no gene has."""
    name = "the id map"
    if source is None:
        return {}
    if isinstance(source, Mapping | pd.Series):
        frame = pd.DataFrame(list(source.items()), columns=["old", "new"])
    elif isinstance(source, pd.DataFrame):
        frame = source
    else:
        table = Table(source)
        name, frame = table.name, table.frame(table.header(), has_header=False)
    if frame.shape[1] < 2:
        raise InputError(f"{name}: an id map needs two columns, the old id and the new.")
    frame = frame.iloc[:, :2].dropna().astype(str)
    mapping: dict[str, str] = {}
    for old, new in zip(trim(frame.iloc[:, 0]), trim(frame.iloc[:, 1]), strict=True):
        if old and new not in MISSING - {"nan", "na"} and mapping.setdefault(old, new) != new:
            raise InputError(f"{name}: {old} maps to both {mapping[old]} and {new}. Keep one; old ids come first.")
    return mapping
