"""What the controls share: subsets of samples, networks that are scored and dropped, and their result."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from coexpr_dask.blocks.scratch import Scratch
from coexpr_dask.conservation.background import background_needs
from coexpr_dask.conservation.ccs import score
from coexpr_dask.conservation.matching import GeneSet, Matched, match
from coexpr_dask.conservation.ors import calculate_ors
from coexpr_dask.errors import InputError
from coexpr_dask.io.options import Preparation
from coexpr_dask.io.orthologs import GENES
from coexpr_dask.io.prepare import MIN_SAMPLES, Prepared, prepare_libraries
from coexpr_dask.io.replicates import require_different_samples
from coexpr_dask.io.samples import sample_groups
from coexpr_dask.io.skipped import skipped_table
from coexpr_dask.runs.context import Context
from coexpr_dask.runs.result import Needs, Result
from coexpr_dask.similarity.build import Build, build_all
from coexpr_dask.similarity.method import SimilarityMethod

log = logging.getLogger(__name__)


@dataclass(repr=False)
class Control(Result):
    page = "coexpr_dask.report.conservation_page:control_page"

    name: str
    table: pd.DataFrame

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {self.name: self.table, "skipped": self.skipped}

    def __repr__(self) -> str:
        if self.name == "split_half":
            return f"Median genome_logORS of {len(self.table):,} genes: {self.table['genome_logORS'].median():.2f}"
        return f"The highest median genome_logORS is {self.table['median_genome_logORS'].max():.2f}."


def halve(sheet: pd.DataFrame, study: str | None, rng: np.random.Generator) -> np.ndarray:
    """Deal whole studies, the largest first, to whichever half has fewer samples."""
    if study is None and "study" not in map(str.lower, sheet.columns):
        log.warning("No studies are known, so samples are split at random. Replicates across the halves flatter it")
        studies = np.arange(len(sheet))
    else:
        studies = pd.factorize(sample_groups(sheet, study or "study"))[0]
    sizes = np.bincount(studies)
    totals, in_first = [0, 0], np.zeros(len(sizes), bool)
    for one in sorted(rng.permutation(len(sizes)), key=lambda one: -sizes[one]):
        in_first[one] = totals[0] <= totals[1]
        totals[0 if in_first[one] else 1] += sizes[one]
    if min(totals) < MIN_SAMPLES:
        raise InputError(
            f"The samples split into {totals[0]} and {totals[1]}, and each half needs {MIN_SAMPLES}. "
            "Use more samples, or a finer --study column."
        )
    return in_first[studies]


def on_samples(whole: Prepared, preparation: Preparation, places: np.ndarray) -> Prepared:
    return prepare_libraries(whole.libraries.subset(places), whole.scale, preparation, quiet=True)


def with_samples_checked(matched: Matched, species: Mapping[str, Prepared]) -> Matched:
    """Refuse two species that share samples, and list the samples that were left out. Networks are not given."""
    if len(species) == 2:
        require_different_samples(list(species.values()), [matched.pairs[column].tolist() for column in GENES])
    samples = (one.skipped_samples(name) for name, one in species.items())
    return dataclasses.replace(matched, skipped=skipped_table(matched.skipped, *samples))


def match_references(species: Sequence[Prepared], orthologs: pd.DataFrame) -> Matched:
    matched = match(orthologs, [GeneSet.of_expression(one) for one in species])
    return dataclasses.replace(matched, pairs=matched.references.reset_index(drop=True))


def needs(species: Sequence[Prepared], methods: Sequence[SimilarityMethod], context: Context) -> Needs:
    builds = [[Build(one, method, context.scratch / "none", context.engine) for one in species] for method in methods]
    disk = max(sum(build.disk_bytes for build in both) for both in builds)
    tasks = [build.task_bytes for both in builds for build in both]
    tasks.append(background_needs(max(len(one.genes) for one in species), context.engine))
    return Needs(tasks, max(build.reading_bytes for build in builds[0]), [(context.scratch, disk)])


def score_once(
    species: Sequence[Prepared],
    matched: Matched,
    method: SimilarityMethod,
    context: Context,
    place: Path,
    measured_in: Path | None = None,
) -> pd.DataFrame:
    """Build both networks in a temporary ``place``, and score the pairs. ``measured_in`` is as for a `Build`."""
    builds = [
        Build(one, method, place / f"{column}.zarr", context.engine) for one, column in zip(species, GENES, strict=True)
    ]
    for build, column in zip(builds, GENES, strict=True):
        build.first = matched.references[column].tolist()
        build.measured_in = measured_in and measured_in / column
    networks = build_all(builds)
    scores = score(networks, matched, context.engine, scratch_parent=context.scratch, journals=place / "background")
    return calculate_ors(scores.table)


def median_scores(
    species: Sequence[Prepared], matched: Matched, method: SimilarityMethod, context: Context, measured_in: Path | None
) -> dict[str, Any]:
    with Scratch(context.scratch) as place:
        scores = score_once(species, matched, method, context, place, measured_in)
    return {"n_pairs": len(scores)} | {f"median_{name}": scores[name].median() for name in ("genome_logORS", "CCS")}
