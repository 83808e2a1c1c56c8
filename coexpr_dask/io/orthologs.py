"""Ortholog pairs: two species out of a table, each pair once, with its type."""

import logging
import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from coexpr_dask.errors import InputError, examples
from coexpr_dask.io.ids import Renaming, read_id_map
from coexpr_dask.io.ortholog_file import open_table
from coexpr_dask.io.ortholog_species import Groups, find_species, species_around
from coexpr_dask.io.text import MISSING

log = logging.getLogger(__name__)

GENES = ["gene_sp1", "gene_sp2"]
COPIES = ["copies_sp1", "copies_sp2"]
MAX_PAIRS = 2_000_000
# Excel turns 1:1 into a time of day.
_ONE_TO_ONE = re.compile(r"(ortholog_)?(one[-_ ]?(2|to)[-_ ]?one|0?1 ?(:|-|to|-to-) ?0?1(:00)?( am)?)", re.IGNORECASE)


def read_orthologs(
    source: Any,
    *,
    species: Sequence[str] | None = None,
    genes: Sequence[Collection[str]] | None = None,
    strip_suffix: bool = False,
    strip_prefix: bool = False,
    id_map: Any = None,
) -> pd.DataFrame:
    """Read ortholog pairs.

    Parameters
    ----------
    source
        A file or DataFrame.
    species, genes
        The names of two species or columns, or the two species' gene ids, by which their columns are found.

    Returns
    -------
    DataFrame
        ``gene_sp1``, ``gene_sp2``, ``type``, the copy numbers, and any other columns.
    """
    renamings = [Renaming(strip_suffix, read_id_map(id_map), strip_prefix)] * 2
    groups = find_species(open_table(source), 2, species, genes, renamings)
    if genes is not None:
        sides = zip(renamings, groups.members.values(), genes, strict=True)
        renamings = [renaming.fitted(listed, known) for renaming, listed, known in sides]
    first, second = groups.members
    return pairs_between(groups, first, second, renamings)


def listed_copies(ids: pd.Series, genes: Collection[str]) -> pd.Series:
    """Return the genes that each id of a result stands for. Averaged copies are joined by ;, as some ids are."""
    known = set(genes)
    return ids.map(lambda one: [one] if one in known else one.split(";"))


def layout_order(pairs: pd.DataFrame) -> pd.DataFrame:
    """Sort pairs as stores lay them out: 1:1 pairs first, and by id so that the table's order does not matter."""
    ordered = pairs.sort_values(GENES)
    return ordered.iloc[np.argsort(ordered["type"].to_numpy() != "1:1", kind="stable")]


def genes_in_table_order(source: Any, genes: Collection[str]) -> list[str]:
    """Return the table's genes of the species that ``genes`` belong to, 1:1 orthologs first."""
    groups, species = species_around(open_table(source), genes)
    references, rest = [], []
    for other in groups.members:
        if other != species:
            ordered = [name for name in groups.members if name in (species, other)]
            pairs = layout_order(pairs_between(groups, ordered[0], ordered[1], [Renaming()] * 2))
            own = pairs[GENES[ordered.index(species)]]
            references += own[pairs["type"] == "1:1"].tolist()
            rest += own.tolist()
    return references + rest


def pairs_between(groups: Groups, first: str, second: str, renamings: Sequence[Renaming]) -> pd.DataFrame:
    sides = []
    for column, species, renaming in zip(GENES, (first, second), renamings, strict=True):
        members = groups.members[species]
        ids = renaming(members) if renaming else members.to_numpy()
        sides.append(pd.DataFrame({"group": members.index, column: ids}).drop_duplicates())
    _require_few_pairs(groups, *sides)
    pairs = sides[0].merge(sides[1], on="group")
    if pairs.empty:
        raise InputError(f"{groups.name} holds no pair of genes from {first} and {second}.{groups.caution}")
    repeated = pairs.duplicated(GENES)
    if repeated.any():
        shown = examples(pairs.loc[repeated, "gene_sp1"].head(4) + " / " + pairs.loc[repeated, "gene_sp2"].head(4))
        log.warning("%s: %s repeated pairs count once: %s", groups.name, f"{repeated.sum():,}", shown)
        pairs = pairs[~repeated]
    about = groups.about.loc[pairs["group"]].reset_index(drop=True)
    table = _with_types(groups.name, pairs[GENES].reset_index(drop=True), about)
    table.attrs["source"] = groups.name  # for messages
    if groups.caution:
        table.attrs["caution"] = groups.caution
        if 2 * table["gene_sp1"].nunique() < groups.n_genes:
            log.warning("%s: only %s pairs were found.%s", groups.name, f"{len(table):,}", groups.caution)
    return table


def count_pairs(groups: Groups, first: str, second: str) -> int:
    """Return how many pairs `pairs_between` will make at most."""
    left, right = (groups.members[species].index.value_counts() for species in (first, second))
    return count if (count := int((left * right).sum())) <= MAX_PAIRS else 0  # it refuses more


def _require_few_pairs(groups: Groups, left: pd.DataFrame, right: pd.DataFrame) -> None:
    sizes = (left["group"].value_counts() * right["group"].value_counts()).dropna()
    if sizes.sum() > MAX_PAIRS:
        largest = sizes.idxmax()
        label = groups.about["orthogroup"][largest] if "orthogroup" in groups.about else f"line {largest}"
        raise InputError(
            f"{groups.name} expands to {sizes.sum():,.0f} pairs, past the limit of {MAX_PAIRS:,}. The largest group, "
            f"{label}, has {sizes.max():,.0f}. Remove giant families, or use finer groups such as N0.tsv."
        )


def _with_types(name: str, pairs: pd.DataFrame, about: pd.DataFrame) -> pd.DataFrame:
    """Count copies over the whole table, and trust a given type unless the table contradicts a 1:1."""
    codes = [pd.factorize(pairs[column])[0] for column in GENES]
    # Species 1's copies are the partners of the species-2 gene, and the other way round.
    copies = [np.bincount(code)[code] for code in reversed(codes)]
    types = np.array(["1:1", "1:N", "N:1", "N:M"], object)[2 * (copies[0] > 1) + (copies[1] > 1)]
    if "type" in about:
        given = about["type"].astype(object).where(about["type"].notna(), "").astype(str).str.strip()
        single = types == "1:1"
        says_single = given.isin([label for label in given.unique() if _ONE_TO_ONE.fullmatch(label)]).to_numpy()
        if (wrong := says_single & ~single).any():
            shown = examples(pairs.loc[wrong, "gene_sp1"])
            log.warning("%s: %s pairs labelled 1:1 are not, and were relabelled: %s", name, wrong.sum(), shown)
        stands = (single & ~says_single & ~given.isin(MISSING)) | given.isin(["1:N", "N:1", "N:M"])
        types = np.where(stands, given, types)
    pairs["type"] = types
    for column, counted in zip(COPIES, copies, strict=True):
        # A table that was filtered after reading still knows its copy numbers.
        known = pd.to_numeric(about[column], errors="coerce").fillna(0) if column in about else 0
        pairs[column] = np.maximum(counted, known).astype(np.int64)
    return pd.concat([pairs, about.drop(columns=["type", *COPIES], errors="ignore")], axis=1)
