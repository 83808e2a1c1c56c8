"""Test whether the modules of one data set hold in others."""

import logging
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coexpr_dask.blocks.matrix import TiledMatrix, write_vectors
from coexpr_dask.conservation.species import Species, load_species
from coexpr_dask.errors import InputError, examples
from coexpr_dask.io.expression import table_digest
from coexpr_dask.io.gene_sets import as_list
from coexpr_dask.io.options import Preparation
from coexpr_dask.io.orthologs import GENES
from coexpr_dask.io.prepare import Prepared
from coexpr_dask.io.replicates import require_different_samples
from coexpr_dask.io.sample_look import look_at
from coexpr_dask.io.skipped import left_out, skipped_table
from coexpr_dask.io.symbols import taking_symbols, with_symbols
from coexpr_dask.modules.labels import GREY, read_modules, samples_of_run, with_colors
from coexpr_dask.preservation.permutation import Draws, against_draws, draw_bytes, summarise
from coexpr_dask.preservation.pool import choose_pairs, overlap_table
from coexpr_dask.preservation.result import Preservation
from coexpr_dask.preservation.statistics import DENSITY, STATISTICS, Scorer, unit_vectors
from coexpr_dask.runs.result import Analysis, Loaded, Needs
from coexpr_dask.runs.runner import run
from coexpr_dask.settings.functions import takes_species
from coexpr_dask.settings.preservation import PreservationSettings

log = logging.getLogger(__name__)

_FEWEST_GENES = 10
_SWAPPED = dict(zip(GENES, GENES[::-1], strict=True))


@takes_species(PreservationSettings)
def module_preservation(settings: PreservationSettings) -> Preservation:
    """Test whether modules hold in other data sets or species, by the statistics of Langfelder et al. (2011).

    Parameters
    ----------
    *species
        The reference and then the test sets, as `calculate_similarity` takes expression. With ``species_column``,
        one table that holds them all; the reference is then the first of ``species_names``, or the species in which
        the modules were found.
    modules
        The result of `find_modules` or its folder; or each gene's module, as a Series, a DataFrame or a file.

    Returns
    -------
    Preservation
        Each module's verdict is in ``preservation``.

    Examples
    --------
    >>> expression, truth = cx.simulate_modules(300, 60, n_modules=3)
    >>> result = cx.module_preservation(expression.iloc[:, :30], expression.iloc[:, 30:], modules=truth["module"])
    """
    return run(PreservationAnalysis, settings)


@dataclass(frozen=True)
class _TestSet:
    species: Species
    data: Prepared
    pool: pd.DataFrame
    members: dict[Any, NDArray[np.intp]]  # the places in the pool that stand for each tested module, smallest first
    labels: pd.Series | None
    silent: pd.Series  # for each gene whose partners were all left out of the test set, the reason

    @property
    def sizes(self) -> list[int]:
        return [len(genes) for genes in self.members.values()]


class PreservationAnalysis(Analysis[PreservationSettings, Preservation]):
    def load(self) -> Loaded:
        settings = self.settings
        if settings.modules is None:
            raise InputError("Say which modules to test, with modules=.")
        names = settings.species_names
        only_reference = settings.species_column and names and len(names) == 1
        preparations = Preparation.for_each(settings, len(settings.species))
        places = self.engine, self.context.scratch, 0, settings.species_column
        species, tables = load_species(
            settings.species, settings.orthologs, None if only_reference else names, preparations, *places
        )
        data = [one.data for one in species if isinstance(one.data, Prepared)]
        if len(data) < len(species):
            raise InputError("Preservation is tested on expression, not on finished networks.")
        first = self._reference(species, data)
        self.reference, self.data = species[first], data[first]
        self.labels = self._labels(settings.modules, self.reference)
        others = [place for place in range(len(species)) if place != first]
        own = settings.test_modules
        own = [own] if isinstance(own, pd.Series) or hasattr(own, "genes") else as_list(own)
        if own and len(own) != len(others):
            listed = examples((species[place].name for place in others), 12)
            raise InputError(f"Give --test-modules once for each test set, in this order: {listed}.")
        self.tests = []
        for place, labels in zip(others, own or [None] * len(others), strict=True):
            table = tables[first, place] if first < place else tables[place, first].rename(columns=_SWAPPED)
            self.tests.append(self._test_set(species[place], data[place], table, labels))
        enough = math.ceil(max(len(test.members) for test in self.tests) / settings.alpha)  # for one module to pass
        if settings.permutations < enough and not settings.was_stated("permutations"):
            self.settings = replace(settings, permutations=min(enough, 100_000))
        self.engine.reserve(0, "the modules", room=max(self.needs().result_bytes, *self.needs().task_bytes))
        given = settings.given_permutations
        identity = [
            [(one.name, one.symbols, prepared.identity) for one, prepared in zip(species, data, strict=True)],
            table_digest(self.labels.sort_index().to_frame(), *(test.pool for test in self.tests)),
            [
                None if one is None else table_digest(pd.DataFrame(one))
                for one in (given, *(t.labels for t in self.tests))
            ],
            first,
        ]
        order = [first, *others]
        inputs = [{"species": species[place].name} | data[place].facts for place in order]
        return Loaded(identity, inputs, [look_at([data[place]], [species[place].name]) for place in order])

    def _reference(self, species: list[Species], data: list[Prepared]) -> int:
        names, chosen = [one.name for one in species], self.settings.species_names
        samples = set(samples_of_run(self.settings.modules))
        fitting = [name for name, one in zip(names, data, strict=True) if samples.intersection(one.samples)]
        named = (chosen or fitting) if self.settings.species_column else names
        if not named or named[0] not in names or (named is fitting and len(fitting) > 1):
            listed = examples(names, 12)
            raise InputError(f"Name the species whose modules these are, with --species. There are: {listed}")
        if fitting and named[0] not in fitting:
            raise InputError(
                f"These modules were found in the samples of {fitting[0]}, so they would seem preserved there. "
                f"Give {fitting[0]} first, as the reference."
            )
        first = names.index(named[0])
        for name, one in zip(names, data, strict=True):
            if used := sorted(samples.intersection(one.samples).difference(data[first].samples)):
                raise InputError(
                    f"These modules were found partly in samples of {name} ({examples(used)}), so they would seem "
                    "preserved there. Find them in the reference alone. If these are other samples of the same names, "
                    "give the run's modules.tsv as --modules."
                )
        return first

    def _labels(self, source: Any, species: Species) -> pd.Series:
        ids = species.genes.all_ids()
        return read_modules(source, ids, taking_symbols(species.preparation.renaming, species.symbols, ids))["module"]

    def _test_set(self, species: Species, data: Prepared, orthologs: pd.DataFrame, labels: Any) -> _TestSet:
        settings = self.settings
        pool = choose_pairs(orthologs, self.labels, (self.data.levels["mean"], data.levels["mean"]), settings.strict)
        groups = {name: own for name, own in pool.groupby("module").indices.items() if name not in GREY}
        if not (tested := {name: own for name, own in groups.items() if len(own) >= _FEWEST_GENES}):
            raise InputError(
                f"No module has {_FEWEST_GENES} genes among the {len(pool):,} that {self.data.name} and {data.name} "
                "share. Check the modules, the gene ids and the ortholog table."
            )
        if pool["module"].nunique() < 2:
            raise InputError(
                "All the shared genes are in one module, so there are no others to compare it with. List the other "
                "genes too, with module 0."
            )
        require_different_samples([self.data, data], [pool[column].tolist() for column in GENES])
        rng, most = np.random.default_rng(settings.seed), settings.max_module_size
        members = {name: np.sort(rng.permutation(own)[:most]) for name, own in tested.items()}
        members = dict(sorted(members.items(), key=lambda item: len(item[1])))
        reasons = orthologs["gene_sp2"].map(species.genes.reasons()).set_axis(orthologs["gene_sp1"])
        silent = reasons.drop(reasons.index[orthologs["gene_sp2"].isin(data.genes)]).dropna().groupby(level=0).first()
        return _TestSet(species, data, pool, members, None if labels is None else self._labels(labels, species), silent)

    def needs(self) -> Needs:
        width = len(self.data.samples)
        tasks = [
            draw_bytes(test.sizes, len(test.pool), max(len(test.data.samples), width * self.settings.quality))
            for test in self.tests
        ]
        held = [draw_bytes(test.sizes, 4 * sum(test.sizes), width) for test in self.tests]
        draws = 32 * len(STATISTICS) * self.settings.permutations * max(len(test.sizes) for test in self.tests)
        return Needs([max(tasks)], max(held) + draws)

    def compute(self) -> Preservation:
        summaries, statistics, pairs, overlaps = {}, {}, {}, {}
        skipped = [self.data.skipped_samples(self.reference.name)]
        for number, test in enumerate(self.tests):
            name = test.species.name
            statistics[name] = self._statistics(test, number)
            summaries[name] = self._summary(test, statistics[name])
            pairs[name] = with_symbols(test.pool, [self.reference.symbols, test.species.symbols])
            if test.labels is not None:
                overlaps[name] = overlap_table(test.pool, test.labels)
            skipped += [test.data.skipped_samples(name), self._unused(test)]
        tables = [_stacked(one) for one in (summaries, statistics, pairs)]
        skipped_genes = with_symbols(skipped_table(*skipped), self.reference.symbols)
        facts = {"parameters": {"power": self._power}}
        return Preservation(
            self.reference.name,
            tables[0],
            tables[1],
            tables[2],
            _stacked(overlaps) if overlaps else None,
            skipped=skipped_genes,
            run=facts,
        )

    @property
    def _power(self) -> float:
        return self.settings.power or (12 if self.settings.network_type == "signed" else 6)

    def _statistics(self, test: _TestSet, number: int) -> pd.DataFrame:
        settings, scratch, members = self.settings, self.context.scratch, list(test.members.values())
        network, given = (settings.network_type, self._power), self._given(test)
        scorer = Scorer(*network, test.sizes[-1], len(self.data.samples))
        values = self.data.values(test.pool["gene_sp1"].iloc[np.concatenate(members)])
        parts = np.split(values, np.cumsum(test.sizes)[:-1])
        modules = [scorer.module(unit_vectors(part, settings.cor_method)) for part in parts]
        del scorer, values, parts
        kinds = {f"draws in {test.species.name}": (test.data, "gene_sp2", STATISTICS)}
        kinds |= (
            {"draws for quality": (self.data, "gene_sp1", [f"{one}.qual" for one in DENSITY])}
            if settings.quality
            else {}
        )
        tables = []
        for kind, (stage, (data, column, names)) in enumerate(kinds.items()):
            vectors = self._write(data, test.pool[column], f"vectors{number}-{kind}")
            draws = Draws(vectors, scratch / "modules.npz", *network, settings.seed, of_quality=bool(kind))
            if not kind:
                draws.save(modules, members, given)
                modules.clear()
            count = settings.permutations if given is None else len(given)
            journal = self.context.journal().within(f"{number}-{kind}") if self.context.folder else None
            found = draws.run(stage, count, test.sizes, self.engine, journal)
            tables.append(against_draws(found, list(test.members), names))
        return pd.concat(tables).sort_values("module", kind="stable")

    def _write(self, data: Prepared, genes: pd.Series, name: str) -> TiledMatrix:
        height = max(1, min(4096, (1 << 19) // len(data.samples)))
        blocks = data.blocks(genes.tolist(), height, self.engine.local_plan.pool // 4)
        vectors = (unit_vectors(block, self.settings.cor_method).astype(np.float32) for block in blocks)
        return write_vectors(self.context.scratch / name, len(genes), vectors)

    def _given(self, test: _TestSet) -> NDArray[np.intp] | None:
        if (table := self.settings.given_permutations) is None:
            return None
        places = pd.Index(test.pool["gene_sp1"]).get_indexer(table.index)
        whole = (np.sort(table.to_numpy(), axis=0) == np.arange(1, len(table) + 1)[:, None]).all()
        if not whole or sorted(places) != list(range(len(test.pool))):
            raise InputError(f"given_permutations must permute the {len(test.pool):,} genes that are in both sets.")
        return places[table.to_numpy() - 1][np.argsort(places)].T

    def _summary(self, test: _TestSet, statistics: pd.DataFrame) -> pd.DataFrame:
        table = self.labels[~self.labels.isin(GREY)].value_counts().sort_index().rename_axis("module").to_frame("size")
        table["n_shared"] = test.pool["module"].value_counts().reindex(table.index, fill_value=0)
        table["n_used"] = pd.Series(test.sizes, list(test.members)).reindex(table.index, fill_value=0)
        table = table.join(summarise(statistics, self.settings.alpha)).fillna({"verdict": "not tested"})
        if self.settings.quality:
            table["Zsummary.qual"] = (
                statistics[~statistics["statistic"].isin(STATISTICS)].groupby("module")["Z"].median()
            )
        table["reason"] = [None if used else f"under {_FEWEST_GENES} shared genes" for used in table["n_used"]]
        for module, reasons in test.silent.groupby(self.labels):
            if module in table.index and not table.at[module, "n_used"]:
                why = f"; {len(reasons)} were left out of the test set, mostly as: {reasons.mode()[0]}"
                table.at[module, "reason"] += why
        held_back = (table["pvalue"] < 1.5 / (1 + self.settings.permutations)) & (table["verdict"] != "preserved")
        if held_back.any():
            table.loc[held_back, "reason"] = "it beat every draw, but there were too few to pass the correction"
            log.warning(
                "%d modules beat every draw in %s, yet do not pass. Raise --permutations",
                held_back.sum(),
                test.species.name,
            )
        return table.reset_index()

    def _unused(self, test: _TestSet) -> pd.DataFrame:
        """List the modules' genes that are not in the pool."""
        genes = self.labels.index[~self.labels.isin(GREY)].difference(test.pool["gene_sp1"])
        reasons, known = self.reference.genes.reasons(), set(self.data.genes)
        silent = {gene: f"in the test set: {reason}" for gene, reason in test.silent.items()}
        why = [
            silent.get(gene, "no partner in the test set, or another copy was chosen")
            if gene in known
            else f"in the reference: {reasons.get(gene, 'not in the expression matrix')}"
            for gene in genes
        ]
        return left_out("gene", genes.groupby(np.array(why, object)), test.species.name)


def _stacked(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    if len({one["test_module"].dtype for one in tables.values() if "test_module" in one}) > 1:  # names and numbers
        tables = {name: one.astype({"test_module": str}) for name, one in tables.items()}
    table = with_colors(pd.concat(tables, names=["test"]).reset_index(0).reset_index(drop=True))
    table.insert(min(2, table.shape[1] - 1) if "color" in table.columns[:3] else 1, "test", table.pop("test"))
    return table
