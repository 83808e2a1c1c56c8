"""Which sets of genes are more or less conserved than the rest, and which changed on a branch of the tree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from coexpr_dask.conservation.set_test import SetTest, adjusted, beside
from coexpr_dask.conservation.species import Species
from coexpr_dask.conservation.unit_rows import UnitRows
from coexpr_dask.errors import InputError
from coexpr_dask.io.gene_sets import GeneSets, as_list, read_each
from coexpr_dask.io.orthologs import listed_copies
from coexpr_dask.io.prepare import Prepared
from coexpr_dask.io.skipped import left_out, skipped_table
from coexpr_dask.io.symbols import listed_symbols, taking_symbols


@dataclass(frozen=True)
class Annotation:
    """Gene sets, and the species whose genes they list."""

    source: str
    sets: GeneSets
    species: Species


def read_annotations(sources: Any, species: Sequence[Species]) -> list[Annotation]:
    """Give each file to the species that has most of its genes; the first, if several have nearly all."""
    if (sources := as_list(sources)) and not all(isinstance(one.data, Prepared) for one in species):
        raise InputError("Gene sets are tested against the expression, so give that. Finished networks are reused.")
    annotations = []
    for number, source in enumerate(sources, 1):
        found: list[Annotation] = []
        refusals, tried = [], []
        for one in species:
            if (ids := one.genes.all_ids()) in tried:
                continue
            tried.append(ids)
            try:
                ((name, sets),) = read_each([source], ids, taking_symbols(one.preparation.renaming, one.symbols, ids))
                found.append(Annotation(name.replace("sets 1", f"sets {number}"), sets, one))
            except InputError as error:
                refusals.append(error)
        if not found:
            raise refusals[0]
        most = max(one.sets.members.nnz for one in found)
        annotations.append(next(one for one in found if one.sets.members.nnz >= 0.9 * most))
    return annotations


@dataclass(frozen=True)
class Enrichment:
    conserved: pd.DataFrame
    by_branch: pd.DataFrame | None
    skipped: pd.DataFrame


def enrich(
    annotations: Sequence[Annotation],
    tables: Mapping[tuple[str, str], pd.DataFrame],
    units: Mapping[str, UnitRows],
    branch_z: pd.DataFrame | None,
) -> Enrichment:
    """Test each set on its genes' scores against all other species, and on their change on each branch."""
    conserved, by_branch, skipped = [], [], []
    for one in annotations:
        name, symbols = one.species.name, one.species.symbols
        best = _best_pairs(name, tables, units)
        scores = pd.DataFrame({other: pairs["score"] for other, pairs in best.items()}).mean(axis=1).to_frame("")
        ccs = pd.DataFrame({other: pairs["CCS"] for other, pairs in best.items()}).mean(axis=1)
        genes = scores.index
        if branch_z is not None:
            groups = pd.concat([pairs["orthogroup"] for pairs in best.values()]).groupby(level=0).first()
            changes = branch_z.reindex(groups[genes]).set_axis(genes)
            levels = pd.concat([pairs["level"] for pairs in best.values()]).groupby(level=0).mean()[genes].to_numpy()
            scores = scores.join(changes.apply(lambda z, levels=levels: beside(z.to_numpy(), levels)))
        partners = {name: genes} | {other: pairs["partner"].reindex(genes) for other, pairs in best.items()}
        test = SetTest(one.sets, genes, [_rows_of(units[species], own) for species, own in partners.items()])
        tested = test(scores)
        for table in tested:
            leading = table.pop("leading")
            table["leading_genes"] = [", ".join(listed) for listed in leading]
            if symbols:
                table["leading_symbols"] = [listed_symbols(listed, symbols) for listed in leading]
            table["species"], table["source"] = name, one.source
        by_gene = ccs[test.genes].to_numpy()
        tested[0].insert(3, "median_CCS", [np.median(by_gene[own]) for own in test.members])
        conserved.append(tested[0])
        by_branch += [table.assign(branch=branch) for branch, table in zip(scores.columns[1:], tested[1:], strict=True)]
        skipped.append(left_out("set", test.left_out, one.source))
    table = adjusted(pd.concat(conserved)).sort_values("effect", ascending=False, kind="stable", ignore_index=True)
    table.insert(2, "direction", np.where(table["effect"] > 0, "more conserved", "less conserved"))
    return Enrichment(table, _changed_sets(by_branch) if by_branch else None, skipped_table(*skipped))


def _changed_sets(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Only an excess of change is of interest, so the test has one side."""
    table = pd.concat(tables, ignore_index=True)
    table["pvalue"] = np.where(table["z"] > 0, table["pvalue"] / 2, 1 - table["pvalue"] / 2)
    table.insert(0, "branch", table.pop("branch"))
    return adjusted(table).query("z > 0").sort_values("z", ascending=False, kind="stable", ignore_index=True)


def _best_pairs(
    name: str, tables: Mapping[tuple[str, str], pd.DataFrame], units: Mapping[str, UnitRows]
) -> dict[str, pd.DataFrame]:
    """Return, for each other species, the best pair of each gene of this one, and its score for its level."""
    best = {}
    for species, table in tables.items():
        if name in species:
            own, other = (1, 2) if species[0] == name else (2, 1)
            pairs = table.filter(["CCS", "orthogroup"]).assign(
                gene=listed_copies(table[f"gene_sp{own}"], units[name].genes),
                partner=listed_copies(table[f"gene_sp{other}"], units[species[other - 1]].genes).str[0],
                level=table["expression_sp1"].rank(pct=True) + table["expression_sp2"].rank(pct=True),
            )
            pairs = pairs.dropna(subset="CCS").explode("gene").sort_values(["CCS", "partner"], ascending=False)
            pairs = pairs[pairs["gene"].isin(units[name].genes)].drop_duplicates("gene").set_index("gene").sort_index()
            score = beside(pairs["CCS"].to_numpy(), pairs["level"].to_numpy())
            best[species[other - 1]] = pairs.assign(score=score)
    return best


def _rows_of(units: UnitRows, genes: Any) -> np.ndarray:
    rows = units.genes.get_indexer(genes)
    return units.values[rows] * (rows >= 0)[:, None]
