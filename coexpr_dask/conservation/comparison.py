"""Score one pair of species from start to finish, and hold the results of all pairs."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coexpr_dask.blocks.engine import Engine
from coexpr_dask.conservation.ccs import score
from coexpr_dask.conservation.columns import in_reading_order, main_score
from coexpr_dask.conservation.matching import Matched
from coexpr_dask.conservation.multicopy import collapse_pairs, require_collapse_options, select_pairs
from coexpr_dask.conservation.ors import calculate_ors, full_summary, require_alpha, test_ors_significance
from coexpr_dask.conservation.verdict import verdict
from coexpr_dask.errors import InputError, require_choice
from coexpr_dask.io.orthologs import GENES, layout_order
from coexpr_dask.names import DIAGONAL_RULES, P_ADJUST_METHODS, STRATEGIES
from coexpr_dask.similarity.network import Similarity

_RANDOM_PAIRS = 10_000


@dataclass(frozen=True)
class Scoring:
    multicopy: str = "all_pairs"
    collapse: str | None = None  # the species whose copies are collapsed into the reference
    max_copy_number: int | None = 2
    use_only_1to1: bool = True
    handle_self_diagonal: str = "mean"
    genome_background: bool = True
    directional: bool = False
    alpha: float = 0.05
    p_adjust_method: str = "BH"

    def __post_init__(self) -> None:
        require_choice("multicopy", self.multicopy, STRATEGIES)
        require_choice("handle_self_diagonal", self.handle_self_diagonal, DIAGONAL_RULES)
        require_choice("p_adjust_method", self.p_adjust_method, P_ADJUST_METHODS)
        require_alpha(self.alpha)
        if self.collapse:
            require_collapse_options(self.collapse, self.max_copy_number)
            if self.multicopy != "all_pairs":
                raise InputError("collapse leaves one pair a group, so a multicopy strategy has nothing to choose.")


@dataclass(frozen=True)
class PairResult:
    """The results for two species."""

    species: tuple[str, str]
    conservation: pd.DataFrame
    skipped: pd.DataFrame
    summary: pd.DataFrame
    random_ccs: NDArray[np.float64]  # the background: orthologs with random genes of the other species
    verdict: str


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` returns. With more than two species, each table gains ``species_1`` and ``species_2``."""

    pairs: list[PairResult]
    similarities: dict[str, Similarity]
    run: dict[str, Any] = field(default_factory=dict)  # as in run.json

    @property
    def conservation(self) -> pd.DataFrame:
        return self._stack("conservation")

    @property
    def skipped(self) -> pd.DataFrame:
        return self._stack("skipped")

    @property
    def summary(self) -> pd.DataFrame:
        return self._stack("summary")

    @property
    def main_score(self) -> str:
        return main_score(self.pairs[0].conservation)

    @property
    def species_matrix(self) -> pd.DataFrame:
        """The median of genome_logORS for every two species; of CCS if there is no background."""
        names = list(self.similarities)
        matrix = pd.DataFrame(np.nan, pd.Index(names, name="species"), names)
        for pair in self.pairs:
            matrix.loc[pair.species] = matrix.loc[pair.species[::-1]] = pair.conservation[self.main_score].median()
        return matrix

    @property
    def orthogroups(self) -> pd.DataFrame:
        """For each orthogroup, its best pair's score in every two species, with their mean and least."""
        if "orthogroup" not in self.pairs[0].conservation:
            raise InputError("The ortholog table has no orthogroup column.")
        groups = {" v ".join(pair.species): pair.conservation.groupby("orthogroup") for pair in self.pairs}
        best = pd.DataFrame({name: rows[self.main_score].max() for name, rows in groups.items()})
        table = pd.DataFrame({"n_comparisons": best.count(axis=1)})
        if self.main_score != "CCS":
            hits = pd.DataFrame({name: rows["significant"].max().astype(int) for name, rows in groups.items()})
            table["n_significant"] = hits.sum(axis=1).astype(int)
        table[f"mean_{self.main_score}"], table[f"min_{self.main_score}"] = best.mean(axis=1), best.min(axis=1)
        return pd.concat([table, best], axis=1).rename_axis("orthogroup").reset_index()

    def _stack(self, name: str) -> pd.DataFrame:
        if len(self.pairs) == 1:
            return getattr(self.pairs[0], name)
        labels = ["species_1", "species_2"]
        stacked = pd.concat({pair.species: getattr(pair, name) for pair in self.pairs}, names=labels)
        return stacked.drop(columns=labels, errors="ignore").reset_index(labels).reset_index(drop=True)

    def __repr__(self) -> str:
        return "\n".join(f"{' v '.join(pair.species)}: {pair.verdict}" for pair in self.pairs)


def compare_pair(
    names: tuple[str, str],
    networks: Sequence[Similarity],
    matched: Matched,
    scoring: Scoring,
    engine: Engine,
    scratch: Path,
    journals: Path | None,
) -> PairResult:
    candidates = matched.pairs
    diagonal = scoring.handle_self_diagonal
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
        journals=journals,
        n_random=_RANDOM_PAIRS,
    )
    table = calculate_ors(select_pairs(matched.orthologs, scores.table, scoring.multicopy), True, scoring.directional)
    if scoring.genome_background:
        table = test_ors_significance(table, scoring.alpha, scoring.p_adjust_method)
    skipped = matched.skipped
    if scoring.multicopy != "mean" and len(table) < len(candidates):
        passed_over = candidates[GENES].merge(table[GENES], how="left", indicator=True).query("_merge == 'left_only'")
        reason = f"not chosen by {'collapse' if scoring.collapse else f'strategy {scoring.multicopy}'}"
        skipped = pd.concat([skipped, passed_over[GENES].assign(what="pair", reason=reason)], ignore_index=True)
    table = in_reading_order(table)
    return PairResult(names, table, skipped, full_summary(table), scores.random_ccs, verdict(table, scores.random_ccs))
