"""The co-expression correlation score of ortholog pairs (Grønvold and Hvidsten 2017)."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coexpr_dask.blocks.engine import Engine, Resources
from coexpr_dask.blocks.locations import is_remote
from coexpr_dask.blocks.scratch import Scratch
from coexpr_dask.conservation.background import Background, genome_background
from coexpr_dask.conservation.columns import without_results
from coexpr_dask.conservation.decoys import Genes, decoy_pairs, random_pairs
from coexpr_dask.conservation.matching import GeneSet, Matched, match
from coexpr_dask.conservation.profiles import PairScores, reference_profiles, score_pairs
from coexpr_dask.errors import InputError
from coexpr_dask.io.orthologs import GENES, read_orthologs
from coexpr_dask.io.symbols import with_symbols
from coexpr_dask.settings.conservation import Scoring
from coexpr_dask.similarity.network import Similarity, as_similarity

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scores:
    table: pd.DataFrame
    random_ccs: NDArray[np.float64]  # of orthologs with genes drawn from the whole other genome
    decoys: pd.DataFrame  # the scores of orthologs with genes that are like their partners in mean and spread


def calculate_ccs(
    sim_sp1: Any,
    sim_sp2: Any,
    orthologs: Any,
    use_only_1to1: bool = True,
    *,
    handle_self_diagonal: str = "mean",
    genome_background: bool = True,
    exact_background: bool = False,
    **resources: Unpack[Resources],
) -> pd.DataFrame:
    """Score each ortholog pair whose genes are both in the networks.

    Parameters
    ----------
    sim_sp1, sim_sp2
        Similarity handles, or the paths of their stores. Only row blocks that hold a reference gene are read.
    orthologs
        A file or DataFrame. Columns besides ``gene_sp1``, ``gene_sp2`` and ``type`` are carried through.
    use_only_1to1
        Take the 1:1 pairs as the reference, rather than all pairs.
    handle_self_diagonal
        Where a gene meets itself among the references: put the ``mean`` of its other values there, drop that
        reference from both profiles (``na``), or keep it (``none``).
    genome_background
        Also rank each pair among all genes of the other species. This gives the directional genome ORS, ``pvalue``
        and the best matches, and takes up to half the time.
    exact_background
        Compute it in full, not by a screen with exact rechecks.

    Returns
    -------
    DataFrame
        The scored pairs, with ``CCS`` and ``n_ref``.
    """
    scoring = Scoring(
        use_only_1to1=use_only_1to1,
        handle_self_diagonal=handle_self_diagonal,
        genome_background=genome_background,
        exact_background=exact_background,
    )
    engine, networks = Engine(**resources), [as_similarity(sim_sp1), as_similarity(sim_sp2)]
    matched = match_networks(networks, orthologs, scoring.use_only_1to1)
    diagonal, exact = scoring.handle_self_diagonal, scoring.exact_background
    table = score(networks, matched, engine, diagonal, scoring.genome_background, exact_background=exact).table
    return with_symbols(table, [network.symbols for network in networks])


def method_of(networks: Sequence[Similarity]) -> dict[str, Any]:
    """Return the settings by which all these networks were built, and refuse if they differ."""
    first, *others = (
        {"method": one.attrs["method"]}
        | ({"n_bins": one.attrs["n_bins"]} if "n_bins" in one.attrs else {"cor_method": one.attrs["measure"]})
        for one in networks
    )
    for network, other in zip(networks[1:], others, strict=True):
        if other != first:
            made = [", ".join(map(str, one.values())) for one in (first, other)]
            raise InputError(
                f"{networks[0].path} was built by {made[0]}, but {network.path} by {made[1]}. "
                "Build all networks with one method."
            )
    require_like_values(first["method"], [one.attrs["preparation"] for one in networks])
    return first


def require_like_values(method: str, preparations: Sequence[dict[str, Any]]) -> None:
    """Refuse an aggregate, which holds ranks, beside a network that holds plain correlations."""
    if method == "pcc" and len({"aggregated" in one for one in preparations}) > 1:
        raise InputError(
            "Only some of the networks are aggregates of studies, so some hold ranks and some correlations. Give "
            "--aggregate-by for all species or, if one has a single study, build all with --method pcc_mr."
        )


def match_networks(networks: Sequence[Similarity], orthologs: Any, use_only_1to1: bool = True) -> Matched:
    method_of(networks)
    species = [GeneSet.of(network, f"network {number}") for number, network in enumerate(networks, 1)]
    return match(read_orthologs(orthologs, genes=[one.all_ids() for one in species]), species, use_only_1to1)


def score(
    networks: Sequence[Similarity],
    matched: Matched,
    engine: Engine,
    diagonal: str = "mean",
    with_background: bool = True,
    *,
    scratch_parent: Path | None = None,
    journals: Path | None = None,
    with_chance: bool = False,
    exact_background: bool = False,
) -> Scores:
    table = without_results(matched.pairs)
    genes, references = (
        [network.genes.get_indexer(pairs[column]) for network, column in zip(networks, GENES, strict=True)]
        for pairs in (table, matched.references)
    )
    nothing = [np.empty(0, np.intp)] * 2
    decoys = decoy_pairs(networks, genes, matched.orthologs) if with_chance else nothing
    ranked = [np.concatenate(parts) for parts in zip(genes, decoys, strict=True)]
    drawn = random_pairs(networks, genes) if with_chance else nothing
    with Scratch(scratch_parent or scratch_beside(networks[0], engine)) as scratch:
        profiles = [
            reference_profiles(network.matrix, rows, diagonal == "none", scratch / f"panel{side}", engine)
            for side, (network, rows) in enumerate(zip(networks, references, strict=True))
        ]
        everything = [np.concatenate(parts) for parts in zip(ranked, drawn, strict=True)]
        scores, random_ccs = score_pairs(profiles, everything, scratch, engine).split(len(ranked[0]))
        found = pd.DataFrame({"CCS": scores.ccs_without_diagonal if diagonal == "na" else scores.ccs})
        found["n_ref"] = len(matched.references)
        if with_background:
            orders = [network.id_order for network in networks]
            screened = None if exact_background else len(table)
            backgrounds, method = genome_background(
                profiles, ranked, scores, orders, scratch, journals, engine, screened
            )
            table.attrs["background"] = method
            found = found.assign(**_background_columns(networks, ranked, scores, backgrounds))
            table.attrs["pvalue_floor"] = sum(1 / network.shape[0] for network in networks) / 2
    table = table.assign(**found[: len(table)].set_axis(table.index), **_level_columns(networks, genes))
    if flat := table["CCS"].isna().sum():
        log.warning("%s pairs have no CCS: a gene's similarity is the same to every reference", f"{flat:,}")
    if with_background and "n_candidates" in table:  # a pair chosen as the best of k has had k chances
        chances = pd.to_numeric(table["n_candidates"], errors="coerce").fillna(1).clip(lower=1)
        table["pvalue"] = (table["pvalue"] * chances).clip(upper=1)
    return Scores(table, random_ccs, found[len(table) :])


def scratch_beside(network: Similarity, engine: Engine) -> Path:
    beside = network.path.parent
    return engine.scratch_parent(beside if is_remote(beside) or os.access(beside, os.W_OK) else None)


def _background_columns(
    networks: Sequence[Similarity], genes: Genes, scores: PairScores, backgrounds: Sequence[Background]
) -> dict[str, Any]:
    forward, backward = backgrounds
    columns: dict[str, Any] = {
        "genome_ORS_sp1_to_sp2": forward.share_at_most,
        "genome_ORS_sp2_to_sp1": backward.share_at_most,
        "pvalue": (forward.share_at_least + backward.share_at_least) / 2,
    }
    for name, found, side in (("sp2", forward, 1), ("sp1", backward, 0)):
        best = networks[side].genes[np.argsort(networks[side].id_order)[found.best_gene]]
        has_profile = ~np.isnan(scores.norms[1 - side][genes[1 - side]])
        columns[f"best_match_{name}"] = best.where(has_profile)
        columns[f"best_match_{name}_CCS"] = np.where(has_profile, found.best_ccs.astype(np.float64), np.nan)
    return columns


def _level_columns(networks: Sequence[Similarity], genes: Genes) -> dict[str, Any]:
    columns, weak = {}, np.zeros(len(genes[0]), bool)
    for number, (network, rows) in enumerate(zip(networks, genes, strict=True), 1):
        if network.levels is None:
            return {}
        columns[f"expression_sp{number}"] = network.levels["mean"].to_numpy()[rows]
        weak |= network.levels["weak"].to_numpy(bool)[rows]
    return columns | {"weakly_expressed": weak}
