"""Score one pair of species from start to finish."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coexpr_dask.conservation.ccs import score
from coexpr_dask.conservation.columns import in_reading_order
from coexpr_dask.conservation.matching import Matched
from coexpr_dask.conservation.multicopy import collapse_pairs, select_pairs
from coexpr_dask.conservation.neighborhoods import neighborhood_table, neighborhood_verdict
from coexpr_dask.conservation.ors import calculate_ors, full_summary, test_ors_significance
from coexpr_dask.conservation.roles import role_changes
from coexpr_dask.conservation.unit_rows import UnitRows
from coexpr_dask.conservation.verdict import Evidence, verdict
from coexpr_dask.errors import InputError
from coexpr_dask.io.orthologs import GENES, layout_order
from coexpr_dask.io.skipped import pairs_left_out, skipped_table
from coexpr_dask.io.symbols import with_own_symbols, with_symbols
from coexpr_dask.runs.context import Context
from coexpr_dask.settings.conservation import Scoring
from coexpr_dask.similarity.network import Similarity


@dataclass(frozen=True)
class PairResult:
    """The results for two species."""

    species: tuple[str, str]
    conservation: pd.DataFrame
    skipped: pd.DataFrame
    summary: pd.DataFrame
    role_changes: pd.DataFrame | None  # None without the background, or for a finished network
    random_ccs: NDArray[np.float64]  # the background: orthologs with random genes of the other species
    evidence: Evidence
    verdict: str
    neighborhoods: pd.DataFrame | None = None
    candidates: pd.DataFrame | None = None  # all the pairs, where `conservation` holds only a choice of them

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        names = ("conservation", "skipped", "summary", "role_changes", "neighborhoods", "candidates")
        return {name: table for name in names if (table := getattr(self, name)) is not None}


def compare_pair(
    names: tuple[str, str],
    networks: Sequence[Similarity],
    matched: Matched,
    scoring: Scoring,
    context: Context,
    expression: Callable[[], Sequence[UnitRows]] | None = None,
) -> PairResult:
    """Score two species, choose among duplicates, and test. Changes of role need the ``expression`` of both."""
    engine, scratch = context.engine, context.scratch
    as_given, candidates = matched, matched.pairs
    diagonal = scoring.handle_self_diagonal
    fair = None
    if scoring.collapse or diagonal == "none":  # both favour orthologs over decoys, whatever the data
        fair = score(networks, matched, engine, with_background=False, scratch_parent=scratch, with_chance=True)
    if scoring.collapse:
        scored = score(networks, matched, engine, diagonal, with_background=False, scratch_parent=scratch).table
        pairs = collapse_pairs(matched.orthologs, scored, scoring.collapse, scoring.max_copy_number)
        matched = dataclasses.replace(matched, pairs=pairs, references=layout_order(pairs))
    elif scoring.multicopy == "strict":
        matched = dataclasses.replace(matched, pairs=select_pairs(matched.orthologs, candidates, "strict"))
    if matched.pairs.empty:
        raise InputError("No pair is left to score. Use another multicopy strategy, or collapse more copies.")
    scores = score(
        networks,
        matched,
        engine,
        diagonal,
        scoring.genome_background,
        scratch_parent=scratch,
        journals=context.journal([one.matrix.build for one in networks]).folder if context.folder else None,
        with_chance=True,
        exact_background=scoring.exact_background,
    )
    table = calculate_ors(select_pairs(matched.orthologs, scores.table, scoring.multicopy), True, scoring.directional)
    if scoring.genome_background:
        table = test_ors_significance(table, scoring.alpha, scoring.p_adjust_method)
    symbols = [network.symbols for network in networks]
    roles = None
    if scoring.genome_background and expression:
        roles = with_symbols(role_changes(table, matched.references, expression()), symbols)
        roles = with_own_symbols(roles, symbols, roles["changed_in"] == "sp2")
    skipped = matched.skipped
    if scoring.multicopy != "mean" and len(table) < len(candidates):
        passed_over = candidates[GENES].merge(table[GENES], how="left", indicator=True).query("_merge == 'left_only'")
        reason = f"not chosen by {'collapse' if scoring.collapse else f'strategy {scoring.multicopy}'}"
        skipped = skipped_table(skipped, pairs_left_out(passed_over, reason))
    table = with_symbols(in_reading_order(table), symbols)
    skipped = with_own_symbols(skipped, symbols, skipped["input"] == "sp2")
    fair = fair or scores  # before any choice among copies
    evidence = Evidence.of(fair.table, fair.decoys, fair.random_ccs)
    said = verdict(table, evidence)
    near = None
    if scoring.neighborhoods:
        near = neighborhood_table(networks, as_given, candidates, scoring, engine, scratch)
        said += f" {neighborhood_verdict(near)}"
    every = None
    if scoring.collapse or scoring.multicopy != "all_pairs":
        every = candidates[GENES].merge(scores.table[[*GENES, "CCS"]], how="left")
        every = every.merge(matched.references[[*GENES, "type"]], how="left")
        every = with_symbols(every.assign(reference=every.pop("type").notna()), symbols)
    return PairResult(names, table, skipped, full_summary(table), roles, scores.random_ccs, evidence, said, near, every)
