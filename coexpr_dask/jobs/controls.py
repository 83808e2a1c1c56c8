"""The controls of Grønvold and Hvidsten (2017): how much of a score is owed to the samples, and to the method."""

import dataclasses
import logging
from collections.abc import Sequence
from functools import partial
from itertools import groupby, product
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from coexpr_dask.blocks.scratch import Scratch
from coexpr_dask.conservation import controls
from coexpr_dask.conservation.columns import in_reading_order
from coexpr_dask.conservation.controls import Control
from coexpr_dask.conservation.matching import Matched
from coexpr_dask.conservation.ors import test_ors_significance
from coexpr_dask.conservation.species import load_species
from coexpr_dask.errors import InputError
from coexpr_dask.io.expression import table_digest
from coexpr_dask.io.gene_names import gene_symbols
from coexpr_dask.io.ingest import load
from coexpr_dask.io.options import Preparation
from coexpr_dask.io.orthologs import GENES, read_orthologs
from coexpr_dask.io.prepare import MIN_SAMPLES, Prepared, prepare
from coexpr_dask.io.sample_look import look_at
from coexpr_dask.io.skipped import skipped_table
from coexpr_dask.runs.result import Analysis, Loaded, Needs
from coexpr_dask.runs.runner import run
from coexpr_dask.settings.conservation import CompareMethodsSettings, SaturationSettings, SplitHalfSettings
from coexpr_dask.settings.functions import takes
from coexpr_dask.similarity.method import SimilarityMethod

log = logging.getLogger(__name__)

S = TypeVar("S", SaturationSettings, CompareMethodsSettings)


@takes(SplitHalfSettings)
def split_half(settings: SplitHalfSettings) -> pd.DataFrame:
    """Score one species against itself, on two halves of its samples: the ceiling that sampling allows.

    Parameters
    ----------
    expression
        Genes x samples, as `calculate_similarity` takes it. Every gene is scored against itself.

    Returns
    -------
    DataFrame
        With the columns of a conservation table, and the two lists of samples in ``attrs["halves"]``.

    Examples
    --------
    >>> halves = cx.split_half(cx.simulate_species(300, 30).expression[0])
    """
    return run(SplitHalf, settings).table


@takes(SaturationSettings)
def saturation(settings: SaturationSettings) -> pd.DataFrame:
    """Show whether more samples would help, by scoring the 1:1 pairs on random subsets of the samples.

    Parameters
    ----------
    sp1, sp2
        Each species' expression. Both are cut to each size; one with fewer samples keeps them all.

    Returns
    -------
    DataFrame
        The median scores, with a row for each size and repeat.

    Examples
    --------
    >>> species = cx.simulate_species(300, 30)
    >>> curve = cx.saturation(*species.expression, species.orthologs, sizes=[10, 30], repeats=1)
    """
    return run(Saturation, settings).table


@takes(CompareMethodsSettings)
def compare_methods(settings: CompareMethodsSettings) -> pd.DataFrame:
    """Find the method that suits these data, by scoring the 1:1 pairs under each measure and normalisation.

    Parameters
    ----------
    sp1, sp2
        Each species' expression.

    Returns
    -------
    DataFrame
        The median scores of each method. A higher ``median_genome_logORS`` is better.

    Examples
    --------
    >>> species = cx.simulate_species(300, 30)
    >>> scores = cx.compare_methods(*species.expression, species.orthologs, measures=["pearson"])
    """
    return run(CompareMethods, settings).table


class SplitHalf(Analysis[SplitHalfSettings, Control]):
    def load(self) -> Loaded:
        settings, preparation = self.settings, Preparation.of(self.settings)
        self.method = SimilarityMethod(settings.method, settings.cor_method, settings.n_bins)
        rng = np.random.default_rng(settings.seed)
        whole = prepare(
            load(settings.expression, preparation, self.engine.local_plan, self.context.scratch), preparation
        )
        first = controls.halve(whole.sheet, settings.study or settings.center_by, rng)
        self.halves = [controls.on_samples(whole, preparation, np.flatnonzero(part)) for part in (first, ~first)]
        itself = read_orthologs(pd.DataFrame(dict.fromkeys(GENES, sorted(whole.genes))))
        matched = controls.match_references(self.halves, itself)
        drawn = np.sort(rng.permutation(len(matched.references))[: settings.max_references])
        self.matched = dataclasses.replace(
            matched,
            references=matched.references.iloc[drawn],
            skipped=skipped_table(matched.skipped, whole.skipped_samples()),
        )
        (symbols,) = gene_symbols([whole.expression], [preparation])
        return Loaded([half.identity for half in self.halves], [whole.facts], [look_at([whole])], symbols)

    def needs(self) -> Needs:
        return controls.needs(self.halves, [self.method], self.context)

    def compute(self) -> Control:
        scores = controls.score_once(self.halves, self.matched, self.method, self.context, self.context.workplace)
        table = in_reading_order(test_ors_significance(scores))
        table.attrs["halves"] = [half.samples for half in self.halves]
        return Control("split_half", table, skipped=self.matched.skipped, run=dict(table.attrs))


class _OnTwoSpecies(Analysis[S, Control]):
    methods: list[SimilarityMethod]

    def load(self) -> Loaded:
        settings, places = self.settings, (self.engine, self.context.scratch)
        self.preparations = Preparation.for_each(settings, 2)
        sources = [settings.sp1, settings.sp2]
        species, tables = load_species(sources, settings.orthologs, settings.species_names, self.preparations, *places)
        self.species = [one.data for one in species if isinstance(one.data, Prepared)]
        if len(self.species) < 2:
            raise InputError("This control builds networks of its own, so it needs expression, not similarity stores.")
        matched = controls.match_references(self.species, tables[0, 1])
        self.matched = controls.with_samples_checked(matched, {"sp1": self.species[0], "sp2": self.species[1]})
        looks = [look_at([data], [one.name]) for data, one in zip(self.species, species, strict=True)]
        identity = [one.identity for one in self.species], table_digest(tables[0, 1])
        return Loaded(identity, [one.facts for one in self.species], looks)

    def needs(self) -> Needs:
        return controls.needs(self.species, self.methods, self.context)

    def _row(
        self,
        labels: dict[str, Any],
        species: Sequence[Prepared],
        matched: Matched,
        method: SimilarityMethod,
        measured_in: Path | None = None,
    ) -> dict[str, Any]:
        score = partial(controls.median_scores, species, matched, method, self.context, measured_in)
        medians = self.context.journal().remembered(tuple(labels.values()), score)
        row = labels | {name: np.asarray(value).item() for name, value in medians.items()}
        described = ", ".join(f"{name} {value}" for name, value in labels.items())
        log.info("%s: median genome_logORS %.2f", described, row["median_genome_logORS"])
        return row


class Saturation(_OnTwoSpecies[SaturationSettings]):
    def load(self) -> Loaded:
        self.methods = [SimilarityMethod(self.settings.method, self.settings.cor_method, self.settings.n_bins)]
        loaded = super().load()
        self.most = most = max(len(one.samples) for one in self.species)
        self.sizes = sorted(set(self.settings.sizes or [most, *(most >> n for n in range(1, 6) if most >> n >= 5)]))
        if not MIN_SAMPLES <= self.sizes[0] <= self.sizes[-1] <= most:
            raise InputError(f"sizes must lie from {MIN_SAMPLES} to {most}, the most samples that a species has.")
        return loaded

    def compute(self) -> Control:
        rng, rows = np.random.default_rng(self.settings.seed), []
        for size in self.sizes:
            for repeat in range(1 if size == self.most else self.settings.repeats):
                subsets = [
                    controls.on_samples(one, preparation, np.sort(rng.permutation(len(one.samples))[:size]))
                    for one, preparation in zip(self.species, self.preparations, strict=True)
                ]
                matched = controls.match_references(subsets, self.matched.orthologs)
                rows.append(self._row({"n_samples": size, "repeat": repeat + 1}, subsets, matched, self.methods[0]))
        return Control("saturation", pd.DataFrame(rows), skipped=self.matched.skipped)


class CompareMethods(_OnTwoSpecies[CompareMethodsSettings]):
    def load(self) -> Loaded:
        self.methods = []
        for measure, normalisation in product(self.settings.measures, self.settings.normalisations):
            name = f"{'mi' if measure == 'mi' else 'pcc'}_{normalisation}".removesuffix("_none")
            self.methods.append(SimilarityMethod(name, "pearson" if measure == "mi" else measure, self.settings.n_bins))
        if not self.methods:
            raise InputError("Name at least one measure and one normalisation.")
        return super().load()

    def compute(self) -> Control:
        rows = []
        for measure, methods in groupby(self.methods, lambda one: one.measure_name):
            with Scratch(self.context.scratch) as measured_in:
                for one in methods:
                    labels = {"measure": measure, "normalisation": one.normalisation_name}
                    rows.append(self._row(labels, self.species, self.matched, one, measured_in))
        return Control("compare_methods", pd.DataFrame(rows), skipped=self.matched.skipped)
