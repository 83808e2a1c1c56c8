"""The main job: expression and orthologs in, conservation scores out."""

import dataclasses
import logging
from collections.abc import Sequence
from copy import copy
from functools import cache, partial
from typing import Any

import pandas as pd

from coexpr_dask.conservation.background import affordable_ranks, background_needs
from coexpr_dask.conservation.branches import changes, changes_by_branch
from coexpr_dask.conservation.ccs import method_of, require_like_values
from coexpr_dask.conservation.cliques import MOST_CLIQUES, find_cliques
from coexpr_dask.conservation.comparison import compare_pair
from coexpr_dask.conservation.controls import with_samples_checked
from coexpr_dask.conservation.estimate import background_seconds, build_seconds
from coexpr_dask.conservation.functions import enrich, read_annotations
from coexpr_dask.conservation.matching import match
from coexpr_dask.conservation.neighborhoods import require_references
from coexpr_dask.conservation.overlap import overlap_task_bytes
from coexpr_dask.conservation.reliability import reliability, reliability_table, with_equal_samples
from coexpr_dask.conservation.result import Comparison
from coexpr_dask.conservation.shared_ids import is_ortholog_table
from coexpr_dask.conservation.species import Species, load_species
from coexpr_dask.conservation.species_traits import read_species_traits
from coexpr_dask.conservation.tree import SpeciesTree, mantel_test
from coexpr_dask.conservation.unit_rows import UnitRows, reading_bytes, unit_row_bytes
from coexpr_dask.errors import InputError
from coexpr_dask.io.expression import table_digest
from coexpr_dask.io.options import Preparation
from coexpr_dask.io.orthologs import GENES
from coexpr_dask.io.prepare import Prepared
from coexpr_dask.io.sample_look import look_at
from coexpr_dask.io.skipped import left_out, skipped_table
from coexpr_dask.runs.result import Analysis, Loaded, Needs
from coexpr_dask.runs.runner import plan_analysis, run
from coexpr_dask.settings.conservation import CompareSettings, Scoring
from coexpr_dask.settings.functions import takes_species
from coexpr_dask.similarity.build import Build, build_all, similarity_key
from coexpr_dask.similarity.method import SimilarityMethod
from coexpr_dask.similarity.network import Similarity

log = logging.getLogger(__name__)

_RESULT_BYTES_A_PAIR = 600  # some 25 columns, and their copies in ranking, summing up and the report


@takes_species(CompareSettings)
def compare(settings: CompareSettings) -> Comparison:
    """Score how well each ortholog's co-expression is conserved between every two of the species.

    Parameters
    ----------
    *species
        Two or more: expression as `calculate_similarity` takes it, or finished networks, which then set the method.
        With ``species_column``, one table that holds them all.
    orthologs
        A file or DataFrame, as `read_orthologs` takes it. If it is not named, it is the last positional argument.
        Give None where the species share their gene ids.

    Returns
    -------
    Comparison
        The scores are in ``conservation``, and printing it gives the verdict.

    Examples
    --------
    >>> species = cx.simulate_species(300, 30)
    >>> result = cx.compare(*species.expression, orthologs=species.orthologs)
    >>> best = result.conservation.nlargest(5, "CCS")
    """
    return run(CompareAnalysis, settings)


@takes_species(CompareSettings)
def plan_comparison(settings: CompareSettings) -> dict[str, Any]:
    """Check the inputs as `compare` would, and say what the run is expected to take.

    Parameters
    ----------
    *species
        As for `compare`.

    Returns
    -------
    dict
        As `plan_analysis` gives it, with the numbers of ids and pairs under ``comparisons``.
    """
    return plan_analysis(settings)


class CompareAnalysis(Analysis[CompareSettings, Comparison]):
    def load(self) -> Loaded:
        self.species, tables = self._load_species()
        self.settings = settings = _with_method_of_networks(self.settings, self.species)
        self.method = SimilarityMethod(settings.method, settings.cor_method, settings.n_bins, settings.dtype)
        self.matched = {
            pair: match(table, [self.species[place].genes for place in pair], settings.use_only_1to1)
            for pair, table in tables.items()
        }
        prepared = {place: one.data for place, one in enumerate(self.species) if isinstance(one.data, Prepared)}
        for pair, matched in self.matched.items():
            sides = {f"sp{number}": prepared[place] for number, place in enumerate(pair, 1) if place in prepared}
            self.matched[pair] = with_samples_checked(matched, sides)
            if settings.neighborhoods:
                require_references(matched, settings)
        if settings.neighborhoods and settings.min_species > len(self.species) > 2:
            raise InputError(f"--min-species is {settings.min_species}, but there are {len(self.species)} species.")
        self.traits = None
        if settings.species_traits is not None:
            self.traits = read_species_traits(settings.species_traits, self.species)
        self.builds: dict[int, Build] = {}
        organisms = {one.name: one.organism for one in self.species}
        self.tree = None if settings.tree is None else SpeciesTree.read(settings.tree, organisms)
        self.annotations = read_annotations(settings.gene_sets, self.species)
        self.engine.reserve(
            sum(6 * one.sets.members.nnz + 1000 * len(one.sets.names) for one in self.annotations), "the gene sets"
        )
        if len(self.species) > 2:  # all their pairs use them
            self.engine.reserve(sum(map(unit_row_bytes, prepared.values())), "the species' expression")
        self._units = cache(lambda place: UnitRows.of(prepared[place]))
        inputs: list[dict[str, Any]] = []
        for place, one in enumerate(self.species):
            if isinstance(data := one.data, Similarity):
                key, path, reused = data.attrs["key"], data.path, True
                facts = {name: data.attrs[name] for name in ("n_samples", "transform", "preparation", "input_digest")}
            else:
                name, key = f"sp{place + 1}.zarr", similarity_key(data, self.method)
                path, building = self.context.network_place(name, key), self.context.building_place(name, key)
                self.builds[place] = Build(data, self.method, building, self.engine, settings.overwrite)
                facts, reused = data.facts, self.builds[place].reused
            sizes = {"n_genes": len(one.genes.genes), "n_left_out": len(one.genes.reasons())}
            stored = {"store": str(path), "key": key, "dtype": self._dtype(place), "reused": reused}
            inputs.append({"species": one.name, "source": one.genes.name} | sizes | facts | stored)
        require_like_values(settings.method, [one["preparation"] for one in inputs])
        looks = [look_at([data], [self.species[place].name]) for place, data in prepared.items()]
        self.ortholog_digest = table_digest(*tables.values())
        identity = [
            [(one.name, one.symbols) for one in self.species],
            [one["key"] for one in inputs],
            sorted(prepared),  # some results need the expression, which a finished network does not bring
            self.ortholog_digest,
            self.traits,
            self.tree and dataclasses.asdict(self.tree),
            [(one.source, one.sets.digest) for one in self.annotations],
        ]
        return Loaded(identity, inputs, looks)

    def _load_species(self) -> tuple[list[Species], dict[tuple[int, int], pd.DataFrame]]:
        settings, places = self.settings, (self.engine, self.context.scratch)
        sources, orthologs = settings.species, settings.orthologs
        if not settings.was_stated("orthologs") and len(sources) > 2 and is_ortholog_table(sources[-1], sources[0]):
            *sources, orthologs = sources
        preparations, names = Preparation.for_each(settings, len(sources)), settings.species_names
        species, tables = load_species(
            sources, orthologs, names, preparations, *places, self._pair_bytes, settings.species_column
        )
        return with_equal_samples(species, settings.seed) if settings.equal_samples else species, tables

    @property
    def _pair_bytes(self) -> int:
        return _RESULT_BYTES_A_PAIR * (1 + self.settings.neighborhoods)

    def needs(self) -> Needs:
        tasks = [build.task_bytes for build in self.builds.values()]
        # A store that is new, and in one comparison, begins with its references; any other is copied from.
        direct = len(self.matched) == 1 and self.settings.use_only_1to1 and not self.settings.collapse
        panels, roles = [0], [0]
        for pair, matched in self.matched.items():
            gathered = [p for p in pair if not (direct and p in self.builds and not self.builds[p].existed)]
            widths = (len(self.species[p].genes.genes) * (2 if self._dtype(p) == "uint16" else 4) for p in gathered)
            screen = 4 * sum(self._ranks(pair)) * (sum(self._sizes(pair)) + 5 * len(matched.references))
            panels.append(len(matched.references) * sum(widths) + self.settings.genome_background * screen)
            if self.settings.neighborhoods:
                tasks.append(overlap_task_bytes(max(self._sizes(pair)), 3 * len(matched.pairs)))
                panels.append(sum(size**2 for size in self._sizes(pair)) // 8)
            if self.settings.genome_background:
                tasks.append(background_needs(max(self._sizes(pair)), self.engine))
                roles.append(sum(unit_row_bytes(one) + reading_bytes(one) for one in self._expression(*pair)))
        if self.annotations:
            roles.append(4 * sum(map(unit_row_bytes, self._expression(*range(len(self.species))))))
        stores = {build.path: build.disk_bytes for build in self.builds.values()}
        reading = max((build.reading_bytes for build in self.builds.values()), default=0)
        result = self._pair_bytes * sum(len(matched.orthologs) for matched in self.matched.values()) + max(roles)
        return Needs(tasks or [0], max(reading, result), disk=[*stores.items(), (self.context.scratch, max(panels))])

    def forecast(self) -> dict[str, Any]:
        seconds = sum(map(build_seconds, self.builds.values()))
        comparisons = []
        for pair, matched in self.matched.items():
            if self.settings.genome_background:
                seconds += background_seconds(matched, self._sizes(pair), min(self._ranks(pair), default=None))
            listed = [matched.orthologs[column].drop_duplicates() for column in GENES]
            found = [int(ids.isin(self.species[p].genes.genes).sum()) for ids, p in zip(listed, pair, strict=True)]
            comparisons.append(
                {
                    "species": [self.species[place].name for place in pair],
                    "ids_listed": [len(ids) for ids in listed],
                    "ids_found": found,
                    "pairs_listed": len(matched.orthologs),
                    "pairs_by_type": matched.pairs["type"].value_counts().sort_index().to_dict(),
                    "references": len(matched.references),
                }
            )
        return {"comparisons": comparisons, "seconds": 2 + seconds / self.engine.plan.threads}

    def compute(self) -> Comparison:
        names, scoring = [one.name for one in self.species], self.settings.part(Scoring)
        networks = self._networks()
        pairs = []
        for (a, b), matched in self.matched.items():
            units = (
                partial(lambda *two: list(map(self._units, two)), a, b) if len(self._expression(a, b)) == 2 else None
            )
            pairs.append(
                compare_pair((names[a], names[b]), (networks[a], networks[b]), matched, scoring, self.context, units)
            )
        dtypes = " and ".join(sorted(set(map(self._dtype, range(len(names))))))
        facts = {
            "parameters": scoring.values() | self.method.attributes() | {"dtype": dtypes},
            "orthologs_digest": self.ortholog_digest,
            "verdicts": [pair.verdict for pair in pairs],
            "background": [pair.conservation.attrs.get("background") for pair in pairs],
            "evidence": [dataclasses.asdict(pair.evidence) for pair in pairs],
        }
        result = Comparison(pairs, dict(zip(names, networks, strict=True)), self._reliability(networks), run=facts)
        listed = [(name, *row) for name, one in result.similarities.items() for row in one.symbols.items()]
        result.gene_names = pd.DataFrame(listed, columns=["species", "gene", "symbol"]) if listed else None
        self._explain(result)
        if self.settings.neighborhoods:
            self._add_cliques(result)
        self._units.cache_clear()
        if self._reports:
            result.find_top_partners(self.engine)
        return result

    def _reliability(self, networks: Sequence[Similarity]) -> pd.DataFrame:
        sizes = {one.name: network.attrs["n_samples"] for one, network in zip(self.species, networks, strict=True)}
        measured = {one.name: reliability(one.data) for one in self.species if isinstance(one.data, Prepared)}
        return reliability_table(sizes, measured)

    def _explain(self, result: Comparison) -> None:
        """Add what the tree and the gene sets say of the scores."""
        result.tree, branch_z = self.tree, None
        if self.tree and len(self.species) > 2:
            found = changes(result.conservation, self.tree)
            result.branches, branch_z = result.with_group_symbols(found.table), found.z if len(found.z) else None
            if len(found.table):
                result.branch_changes = changes_by_branch(found.table, self.tree, self.settings.alpha)
            result.untested = left_out("orthogroup", found.untested)
            result.run["mantel"] = mantel_test(self.tree.distances, result.medians("CCS"))
        elif self.tree:
            log.warning("With two species, the tree cannot tell on which branch a gene changed")
        if self.annotations:
            units = {one.name: self._units(place) for place, one in enumerate(self.species)}
            sets = enrich(self.annotations, {pair.species: pair.conservation for pair in result.pairs}, units, branch_z)
            result.enrichment, result.branch_enrichment = sets.conserved, sets.by_branch
            result.untested = skipped_table(result.untested, sets.skipped)
        if len(self.species) == 2:
            result.skipped = skipped_table(result.skipped, result.untested)

    def _add_cliques(self, result: Comparison) -> None:
        settings = self.settings
        result.run["neighborhoods"] = [
            {"species": pair.species} | getattr(pair.neighborhoods, "attrs", {}) for pair in result.pairs
        ]
        if len(self.species) > 2:
            found = find_cliques(
                result,
                settings.min_species,
                alpha=settings.alpha,
                clique_p=settings.clique_p,
                species_traits=self.traits,
            )
            result.cliques, result.clique_classes = map(result.with_group_symbols, found[:2])
            result.untested = skipped_table(
                result.untested, left_out("orthogroup", {f"over {MOST_CLIQUES:,} cliques": found.too_many})
            )

    @property
    def _reports(self) -> bool:
        return bool(self.settings.report and self.context.folder)

    def _networks(self) -> list[Similarity]:
        for place, build in self.builds.items():
            # References first, so that CCS reads few blocks; then scored genes, so that the background skips tiles.
            own = [(matched, GENES[pair.index(place)]) for pair, matched in self.matched.items() if place in pair]
            references = [gene for matched, column in own for gene in matched.references[column].tolist()]
            build.first = references + [gene for matched, column in own for gene in matched.pairs[column].tolist()]
            build.label = f"sp{place + 1}"
            build.rows_wanted = None if build.existed else len(set(build.first if self._reports else references))
        built = dict(zip(self.builds, build_all(list(self.builds.values())), strict=True))
        networks = []
        for place, one in enumerate(self.species):
            if isinstance(one.data, Similarity):
                networks.append(network := copy(one.data))  # the caller's handle keeps its own symbols
                network.symbols = one.symbols
            else:
                networks.append(self.context.keep(built[place], one.symbols))
        return networks

    def _expression(self, *places: int) -> list[Prepared]:
        return [data for place in places if isinstance(data := self.species[place].data, Prepared)]

    def _ranks(self, pair: tuple[int, int]) -> list[int]:
        ranks = affordable_ranks(len(self.matched[pair].references), self._sizes(pair), self.engine)
        return [] if self.settings.exact_background else ranks

    def _sizes(self, pair: tuple[int, int]) -> list[int]:
        return [len(self.species[place].genes.genes) for place in pair]

    def _dtype(self, place: int) -> str:
        data = self.species[place].data
        return (data.attrs if isinstance(data, Similarity) else self.method.attributes())["dtype"]


def _with_method_of_networks(settings: CompareSettings, species: Sequence[Species]) -> CompareSettings:
    """Networks are compared like with like, so a finished one sets the method for the rest."""
    networks = [one.data for one in species if isinstance(one.data, Similarity)]
    if not networks:
        return settings
    made = method_of(networks)
    for name, value in made.items():
        if settings.was_stated(name) and getattr(settings, name) != value:
            raise InputError(
                f"{networks[0].path} was built with {name} {value}, but this comparison uses "
                f"{getattr(settings, name)}. Build all networks with one method."
            )
    dtype = settings.dtype if settings.was_stated("dtype") else networks[0].attrs["dtype"]
    return dataclasses.replace(settings, **made, dtype=dtype)
