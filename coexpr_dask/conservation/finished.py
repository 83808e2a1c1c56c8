"""A finished comparison, in memory or in its folder, for looking up single genes. It loads no kernels, to be quick."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from coexpr_dask.blocks.locations import is_location, locate
from coexpr_dask.blocks.store import Store
from coexpr_dask.errors import InputError, StoreError, examples
from coexpr_dask.io.orthologs import GENES, layout_order
from coexpr_dask.io.symbols import find_gene
from coexpr_dask.io.tsv import unprotected
from coexpr_dask.similarity.network import Similarity

_COLUMNS = [*GENES, "type", "CCS", "reference"]


def pair_folders(names: Sequence[str]) -> Callable[[str, str], str]:
    """Return the function that names the subfolder of two species."""
    safe = {name: re.sub(r"[^\w-]", "_", name)[:80] for name in names}
    if len({name.lower() for name in safe.values()}) < len(safe):
        safe = {name: f"sp{number}" for number, name in enumerate(safe, 1)}
    return lambda first, second: f"{safe[first]}__v__{safe[second]}"


@dataclass(frozen=True)
class Finished:
    names: list[str]
    network: Callable[[str], Similarity]
    table: Callable[[str, str], pd.DataFrame]  # of two species, in the order of ``names``
    record: Mapping[str, Any]  # as in run.json

    @property
    def parameters(self) -> Mapping[str, Any]:
        return self.record["parameters"]

    @classmethod
    def of(cls, results: Any) -> "Finished":
        if is_location(results):
            return cls._in_folder(locate(results))
        if not hasattr(results, "similarities"):
            raise InputError(f"Expected the result of compare, or its folder; got {type(results).__name__}.")
        tables = {
            pair.species: pair.conservation if pair.candidates is None else pair.candidates for pair in results.pairs
        }
        networks = results.similarities
        return cls(list(networks), networks.__getitem__, lambda *two: tables[two], results.run)

    @classmethod
    def _in_folder(cls, folder: Path) -> "Finished":
        record = json.loads((folder / "run.json").read_bytes()) if (folder / "run.json").is_file() else {}
        inputs = {one["species"]: one for one in record.get("inputs", ()) if "store" in one and "species" in one}
        if not inputs:
            raise InputError(f"{folder} is not the folder of a finished run of compare.")
        names = list(inputs)

        @cache
        def gene_names() -> pd.DataFrame | None:
            return _read(file) if (file := folder / "gene_names.tsv").is_file() else None

        def network(name: str) -> Similarity:
            facts = inputs[name]
            for path in (folder / f"sp{names.index(name) + 1}.zarr", locate(facts["store"])):  # it may have been moved
                if (store := Store.peek(path)) and store.attrs["key"] == facts.get("key"):
                    return _named(Similarity.open(path), name, gene_names())
            raise StoreError(
                f"The network of {name} is no longer at {facts['store']}, or an older release made this folder. Run "
                "compare again, with --overwrite."
            )

        def table(first: str, second: str) -> pd.DataFrame:
            place = folder / pair_folders(names)(first, second) if len(names) > 2 else folder
            chosen = record["parameters"]["collapse"] or record["parameters"]["multicopy"] != "all_pairs"
            pairs = _read(place / ("candidates.tsv" if chosen else "conservation.tsv"), _COLUMNS.__contains__)
            pairs["CCS"] = pd.to_numeric(pairs["CCS"], errors="coerce")
            return pairs.assign(reference=pairs["reference"] == "True") if chosen else pairs

        return cls(names, cache(network), table, record)

    def chosen(self, species: Sequence[str] | str | None) -> list[str]:
        species = [species] if isinstance(species, str) else list(dict.fromkeys(species or ()))
        if unknown := [name for name in species if name not in self.names]:
            raise InputError(f"There is no species {unknown[0]}. There are: {examples(self.names, 12)}")
        return species if len(species) > 1 else [*species, *(name for name in self.names if name not in species)]

    def find(self, gene: str, species: Sequence[str] | str | None) -> tuple[str, list[str]]:
        """Return a gene's id, and the chosen species, beginning with the first that has the gene."""
        names, gene = self.chosen(species), str(gene).strip()
        tried = names[:1] if species else names
        networks = {name: self.network(name) for name in tried}
        as_spelt = [name for name, one in networks.items() if gene in {*one.all_ids, *one.symbols.values()}]
        having = []
        for name in as_spelt or tried:
            if found := find_gene(gene, networks[name].all_ids, networks[name].symbols):
                if found in networks[name].genes:
                    return found, [name, *(other for other in names if other != name)]
                having.append(name)
        networks[(having or tried)[0]].position(gene)  # says why it is not there
        raise AssertionError(gene)

    def pairs(self, first: str, second: str) -> pd.DataFrame:
        """Return the scored pairs, with the genes of ``first`` as gene_sp1, and the best pairs first."""
        if self.names.index(first) > self.names.index(second):
            table = self.table(second, first).rename(columns=dict(zip(GENES, GENES[::-1], strict=True)))
        else:
            table = self.table(first, second)
        return table.filter(_COLUMNS).sort_values("CCS", ascending=False, kind="stable", ignore_index=True)

    def references(self, pairs: pd.DataFrame) -> pd.DataFrame:
        if "type" not in pairs:
            return pairs[pairs["reference"]].sort_values(GENES)
        return layout_order(pairs[pairs["type"] == "1:1"] if self.parameters["use_only_1to1"] else pairs)


def _named(network: Similarity, species: str, gene_names: pd.DataFrame | None) -> Similarity:
    """Give a handle the symbols of one run. A store that runs share may hold another's."""
    if gene_names is not None and (own := gene_names["species"] == species).any():
        network.symbols = dict(zip(gene_names["gene"][own], gene_names["symbol"][own], strict=True))
    return network


def _read(path: Path, columns: Callable[[str], bool] | None = None) -> pd.DataFrame:
    with path.open("rb") as file:
        table = pd.read_csv(file, sep="\t", usecols=columns, dtype=str, na_filter=False)
    return table.apply(lambda cells: unprotected(cells) if "'" in "".join(cells) else cells)
