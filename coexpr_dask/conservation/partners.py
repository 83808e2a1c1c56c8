"""A gene's top partners, and which of them it has kept, lost or gained in other species."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from coexpr_dask.conservation.finished import Finished
from coexpr_dask.errors import InputError
from coexpr_dask.io.orthologs import GENES
from coexpr_dask.io.symbols import label, with_symbols
from coexpr_dask.similarity.network import Similarity

log = logging.getLogger(__name__)

TOP = 50


def partners(results: Any, gene: str, top: int = TOP, species: Sequence[str] | str | None = None) -> pd.DataFrame:
    """List a gene's top partners with their rank in each species.

    Parameters
    ----------
    results
        The result of `compare`, or its folder.
    gene
        An id or a symbol. In each other species it is followed to its most conserved ortholog.
    top
        How many partners make the top, in each species.
    species
        The gene's own species and then, optionally, the others to show. By default the first that has it, and all.

    Returns
    -------
    DataFrame
        A row for each gene that is in the top in any species. Against the gene's own species, ``status_...`` is
        ``kept``, ``lost``, ``gained``, ``neither``, ``paralog`` or ``no ortholog``. ``attrs["genes"]`` has the gene
        that was followed in each.

    Examples
    --------
    >>> species = cx.simulate_species(300, 30)
    >>> result = cx.compare(*species.expression, orthologs=species.orthologs)
    >>> table = cx.partners(result, result.conservation["gene_sp1"][0])
    """
    if top < 1:
        raise InputError(f"top must be 1 or more; got {top}.")
    finished = Finished.of(results)
    gene, (own, *others) = finished.find(gene, species)
    network = finished.network(own)
    ranks = ranks_of(network, gene)
    followed, matches, paralogs, unmatched = {own: gene}, {}, {}, []
    for other in others:
        pairs = finished.pairs(own, other)
        if (orthologs := pairs.loc[pairs["gene_sp1"] == gene, "gene_sp2"]).empty:
            log.warning("%s has no scored ortholog in %s. Try counterparts", label(gene, network.symbols), other)
            continue
        followed[other] = orthologs.iloc[0]
        theirs = ranks_of(finished.network(other), followed[other])
        ranked = pairs[GENES].assign(rank=pairs["gene_sp2"].map(theirs)).dropna().sort_values("rank", kind="stable")
        ranked = ranked[ranked["gene_sp1"] != gene]
        matches[other] = ranked.drop_duplicates("gene_sp1").set_index("gene_sp1")
        alone = theirs.head(top).drop(ranked["gene_sp2"], errors="ignore")
        fates = np.where(alone.index.isin(orthologs), "paralog", "no ortholog")
        columns = {f"gene_{other}": alone.index, f"rank_{other}": alone.to_numpy(), f"status_{other}": fates}
        paralogs[other] = pairs.loc[pairs["gene_sp2"] == followed[other], "gene_sp1"]
        unmatched.append(pd.DataFrame(columns))
    shown = list({*ranks.index[:top], *(one for own in matches.values() for one in own.index[own["rank"] <= top])})
    table = with_symbols(pd.DataFrame({"gene": ranks[shown].sort_values().index}), network.symbols)
    at_home = table[f"rank_{own}"] = table["gene"].map(ranks)
    for other, match in matches.items():
        there = table["gene"].map(match["rank"])
        is_paralog = there.isna() & table["gene"].isin(paralogs[other])
        table[f"gene_{other}"], table[f"rank_{other}"] = table["gene"].map(match["gene_sp2"]), there
        table[f"status_{other}"] = status(at_home, there, top).mask(is_paralog, "paralog")
    table = pd.concat([table, *(one for one in unmatched if len(one))], ignore_index=True)
    for other in matches:
        if table[f"gene_{other}"].dropna().equals(table["gene"][table[f"gene_{other}"].notna()]):
            del table[f"gene_{other}"]  # the species share their ids
        elif symbols := finished.network(other).symbols:
            table.insert(table.columns.get_loc(f"rank_{other}"), f"symbol_{other}", table[f"gene_{other}"].map(symbols))
    table = table.astype({f"rank_{name}": "Int64" for name in followed})
    table.attrs["genes"] = followed
    return table


def conserved_neighbors(results: Any, gene: str, species: Sequence[str] | str | None = None) -> pd.DataFrame:
    """List the ortholog pairs that are neighbours of both a gene and its ortholog.

    Parameters
    ----------
    results, gene, species
        As for `partners`. The comparison must have been run with ``neighborhoods``.

    Returns
    -------
    DataFrame
        For each other ``species`` and ``ortholog`` there: the neighbour in the gene's own species (``gene_sp1``) and
        in that one (``gene_sp2``), with their similarities to the two genes.
    """
    finished = Finished.of(results)
    if "neighborhoods" not in finished.record:
        raise InputError("This comparison has no neighbourhoods. Run it again with --neighborhoods --overwrite.")
    thresholds = {
        name: np.float32(threshold)
        for one in finished.record["neighborhoods"]
        for name, threshold in zip(one["species"], one["thresholds"], strict=True)
    }
    gene, (own, *others) = finished.find(gene, species)
    tables = []
    for other in others:
        pairs, networks = finished.pairs(own, other)[GENES], [finished.network(own), finished.network(other)]
        pairs = pairs.assign(similarity_sp1=pairs["gene_sp1"].map(networks[0].ranking(gene)))
        for ortholog in pairs.loc[pairs["gene_sp1"] == gene, "gene_sp2"]:
            both = pairs.assign(similarity_sp2=pairs["gene_sp2"].map(networks[1].ranking(ortholog)))
            both = both[(both["similarity_sp1"] >= thresholds[own]) & (both["similarity_sp2"] >= thresholds[other])]
            both = with_symbols(both.sort_values("similarity_sp1", ascending=False), [one.symbols for one in networks])
            tables.append(both.assign(species=other, ortholog=ortholog)[["species", "ortholog", *both]])
    if not tables:
        raise InputError(f"{gene} has no scored ortholog.")
    return pd.concat(tables, ignore_index=True)


def status(at_home: pd.Series, there: pd.Series, top: int) -> pd.Series:
    """Say what became of partners that have these ranks in two species."""
    cases = {
        "no ortholog": there.isna(),
        "kept": (at_home <= top) & (there <= top),
        "lost": at_home <= top,
        "gained": there <= top,
    }
    return pd.Series(np.select(list(cases.values()), list(cases), "neither"), at_home.index, object)


def ranks_of(network: Similarity, gene: str) -> pd.Series:
    ranking = network.ranking(gene)
    return pd.Series(np.arange(1, len(ranking) + 1), ranking.index.rename(None))
