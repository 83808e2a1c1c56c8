"""The branch of the species tree on which each orthogroup's co-expression changed."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy
from numpy.typing import NDArray

from coexpr_dask.conservation.columns import stacked_pairs
from coexpr_dask.conservation.tree import SpeciesTree, smaller_side
from coexpr_dask.stats import adjust_pvalues

Values = NDArray[np.float64]
FEWEST_PEERS, _MOST_BINS = 200, 20
_COLUMNS = ["orthogroup", "species", "branch", "CCS_within", "CCS_across", "z", "nu", "pvalue"]


class Changes(NamedTuple):
    table: pd.DataFrame  # as in branches.tsv
    z: pd.DataFrame  # orthogroups that have every species x branches
    untested: dict[str, list[str]]  # orthogroups, by reason


def find_branches(pairs: Any, tree: Any, min_drop: float = 0.2) -> pd.DataFrame:
    """Find the branch on which each orthogroup's co-expression changed most, and test it.

    The null is that a group changed no more there than groups that are as conserved elsewhere in the tree.

    Parameters
    ----------
    pairs
        The result of `compare` for three or more species, or its ``conservation``.
    tree
        A Newick file, or its text.
    min_drop
        A smaller fall in CCS is never called a change.

    Returns
    -------
    DataFrame
        A row for each tested orthogroup, as in branches.tsv.
    """
    table = stacked_pairs(pairs, "CCS")
    names = pd.unique(table[["species_1", "species_2"]].to_numpy().ravel())
    return changes(table, SpeciesTree.read(tree, dict(zip(names, names, strict=True))), min_drop).table


def changes(pairs: pd.DataFrame, tree: SpeciesTree, min_drop: float = 0.2) -> Changes:
    names = sorted(tree.species)
    pairs = pairs.dropna(subset=["CCS", "orthogroup"])
    group, groups = pd.factorize(pairs["orthogroup"], sort=True)
    sides = [pd.Index(names).get_indexer(pairs[f"species_{side}"]) for side in (1, 2)]
    nodes = pd.DataFrame({"place": np.concatenate([group * len(names) + side for side in sides])})
    nodes["gene"], genes = pd.factorize(np.concatenate([pairs["gene_sp1"], pairs["gene_sp2"]]))
    joined = np.array([";" in str(gene) for gene in genes], bool)[nodes["gene"]]  # copies in one row
    joined &= np.tile(pairs["type"] != "1:1", 2) if "type" in pairs else True  # whose ids may hold a ; too
    nodes = pd.concat([nodes, nodes[joined].assign(gene=-1)])
    single = np.bincount(nodes.drop_duplicates()["place"], minlength=len(groups) * len(names)) == 1
    single = single.reshape(len(groups), len(names))
    couples = list(combinations(range(len(names)), 2))
    column = np.zeros((len(names), len(names)), np.intp)
    column[np.triu_indices(len(names), 1)] = range(len(couples))
    y = np.full((len(groups), len(couples)), np.nan)
    y[group, (column + column.T)[sides[0], sides[1]]] = np.arctanh(pairs["CCS"].to_numpy().clip(-0.999, 0.999))

    parts, whole, tested = [], pd.DataFrame(), np.zeros(len(groups), bool)
    sets, set_of = np.unique(single, axis=0, return_inverse=True)
    for number, present in enumerate(sets):
        if present.sum() < 3:
            continue
        used = np.flatnonzero([present[a] and present[b] for a, b in couples])
        peers = np.flatnonzero(single[:, present].all(axis=1))
        peers = peers[~np.isnan(y[np.ix_(peers, used)]).any(axis=1)]
        if len(peers) < FEWEST_PEERS:
            continue
        species = [name for name, there in zip(names, present, strict=True) if there]
        branches = tree.branches(species)
        crosses = np.array(
            [[(a in side) != (b in side) for side in branches.values()] for a, b in combinations(species, 2)]
        )
        found, z = _test(y[np.ix_(peers, used)], crosses, list(branches), min_drop)
        own = set_of.reshape(-1)[peers] == number
        tested[peers[own]] = True
        parts.append(found.assign(orthogroup=groups[peers], species="+".join(species))[own])
        whole = pd.DataFrame(z, groups[peers], list(branches)) if present.all() else whole
    table = pd.concat(parts)[_COLUMNS] if parts else pd.DataFrame(columns=_COLUMNS)
    table = table.sort_values("orthogroup", ignore_index=True)
    few = single.sum(axis=1) < 3
    untested = {
        "no branch test: under three species have exactly one scored gene": groups[few].tolist(),
        f"no branch test: a pair lacks a score, or under {FEWEST_PEERS} groups have its species": groups[
            ~few & ~tested
        ].tolist(),
    }
    return Changes(table.assign(padj=adjust_pvalues(table["pvalue"])), whole, untested)


def _test(
    y: Values, crosses: NDArray[np.bool_], branches: Sequence[str], min_drop: float
) -> tuple[pd.DataFrame, Values]:
    """``y`` is peers x pairs of species, and ``crosses`` says which of those pairs cross each branch."""
    across, within = (np.column_stack([y[:, side].mean(axis=1) for side in sides.T]) for sides in (crosses, ~crosses))
    count, z = len(y), np.empty_like(across)
    bins = np.arange(count) * min(_MOST_BINS, count // FEWEST_PEERS) // count
    for branch in range(len(branches)):
        order = np.argsort(within[:, branch], kind="stable")
        for peers in np.split(order, np.flatnonzero(np.diff(bins)) + 1):
            drops = within[peers, branch] - across[peers, branch]
            drops -= np.median(drops)
            z[peers, branch] = drops / (np.median(np.abs(drops)) or np.inf)
    degrees = np.arange(2, 11)
    quartiles = scipy.special.stdtrit(degrees, 0.75)
    fit = np.abs(scipy.special.stdtrit(degrees, 0.975) / quartiles - np.quantile(np.abs(z), 0.95)).argmin()
    best = np.arange(count), z.argmax(axis=1)
    found = pd.DataFrame({"CCS_within": np.tanh(within[best]), "CCS_across": np.tanh(across[best]), "z": z[best]})
    pvalues = np.minimum(1, len(branches) * scipy.special.stdtr(degrees[fit], -z[best] * quartiles[fit]))
    found["pvalue"] = np.where(found["CCS_within"] - found["CCS_across"] < min_drop, 1, pvalues)
    return found.assign(branch=np.array(branches)[best[1]], nu=degrees[fit]), z


def changes_by_branch(table: pd.DataFrame, tree: SpeciesTree, alpha: float) -> pd.DataFrame:
    """Count the changes on each branch of the whole tree. A group that lacks species may fit several, or none."""
    counts = dict.fromkeys(branches := tree.branches(tree.species), 0.0)
    called = table[table["padj"] < alpha]
    unclear = 0
    for (species, branch), number in called.groupby(["species", "branch"]).size().items():
        present = [name for name in tree.species if f"+{name}+" in f"+{species}+"]
        fitting = [name for name, side in branches.items() if "+".join(smaller_side(side, present)) == branch]
        if len(fitting) == 1:
            counts[fitting[0]] += number
        else:
            unclear += number
    counts |= {"one of several": unclear} if unclear else {}
    return pd.DataFrame({"branch": list(counts), "n_changes": np.array(list(counts.values()), int)})
