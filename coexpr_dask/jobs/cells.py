"""Single cells in; each group's module, regulatory network and drugs out."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from coexpr_dask.blocks.store import content_key
from coexpr_dask.cells import representatives as clustering
from coexpr_dask.cells.boosting import LIBRARY_BYTES, library
from coexpr_dask.cells.drugs import find_drugs
from coexpr_dask.cells.group_tests import group_tests, require_donors
from coexpr_dask.cells.inputs import Input, keep_groups, offering_other_ids, open_input
from coexpr_dask.cells.matrix import CellMatrix, store_cells
from coexpr_dask.cells.modules import CellModules, find_cell_modules
from coexpr_dask.cells.networks import EDGE_COLUMNS, NETWORK_COLUMNS, GroupNetworks, ReferenceFiles
from coexpr_dask.cells.regulation import inference_bytes
from coexpr_dask.cells.result import CellNetworks
from coexpr_dask.cells.variable_genes import keep_variable_genes
from coexpr_dask.errors import InputError, examples
from coexpr_dask.io.options import Preparation
from coexpr_dask.io.sample_look import look_at_representatives
from coexpr_dask.io.samples import condition_names
from coexpr_dask.io.skipped import left_out
from coexpr_dask.io.symbols import taking_symbols
from coexpr_dask.modules.search import likely_tom_bytes, search_bytes
from coexpr_dask.modules.tom import tom_tile_side
from coexpr_dask.runs.context import Context
from coexpr_dask.runs.result import Analysis, Loaded, Needs
from coexpr_dask.runs.runner import open_context, run
from coexpr_dask.settings.cells import CellSettings, RepresentativeSettings
from coexpr_dask.settings.functions import takes

log = logging.getLogger(__name__)

_MODULES = 10  # for a forecast
_BYTES_A_LINK = 120  # in its group's table, in the stacked one, and while that is saved


@takes(CellSettings)
def cell_networks(settings: CellSettings) -> CellNetworks:
    """Find each cell group's module, its regulatory network and the drugs that hit it (SCANet; Oubounyt et al. 2023).

    Parameters
    ----------
    cond1, cond2
        An AnnData or .h5ad file alone, or a genes x cells table for each of two conditions. Counts are scaled to
        10,000 a cell and logged.

    Returns
    -------
    CellNetworks
        The links are in ``network``.

    Examples
    --------
    >>> cells = cx.simulate_cells(600, 700)
    >>> result = cx.cell_networks(cells.table("resting"), cells.table("active"), regulators=cells.regulators, fast=True)
    """
    return run(CellAnalysis, settings)


@takes(RepresentativeSettings)
def representative_cells(settings: RepresentativeSettings) -> pd.DataFrame:
    """Reduce each group of cells to the means of its k-means clusters.

    Parameters
    ----------
    cond1, cond2
        As for `cell_networks`.

    Returns
    -------
    DataFrame
        Log-scale genes x representatives, with columns labelled by group and number.
    """
    with open_context(settings) as context:
        cells = store_cells(_open(settings, context), context.scratch)
        return clustering.representatives(cells, settings.representatives, settings.seed, context.engine, None)


class CellAnalysis(Analysis[CellSettings, CellNetworks]):
    def load(self) -> Loaded:
        inputs = _open(self.settings, self.context, self.settings.donor)
        genes, symbols = inputs[0].genes, inputs[-1].symbols | inputs[0].symbols
        with offering_other_ids(inputs):
            self.references = ReferenceFiles(self.settings, genes, taking_symbols(inputs[0].renaming, symbols, genes))
        for notice in self.references.notices:
            log.warning("%s", notice)
        self.infers = bool(self.references.regulators) and not self.settings.fast
        if self.infers:
            library()  # if it is missing, say so now
        whole = store_cells(inputs, self.context.scratch)
        count = self.settings.genes_to_use(len(whole.genes))
        self.cells = keep_variable_genes(whole, count, self.references.regulators)
        self.less_variable = whole.genes.difference(self.cells.genes)
        donors = [one.donors.tolist() for one in self.cells.groups if one.donors is not None]
        if donors:
            require_donors(self.cells.groups)
        self.shape = n, m = len(self.cells.genes), self.settings.representatives * len(self.cells.groups)
        room = max(
            clustering.clustering_bytes(n, self.settings.representatives), search_bytes(n, m, self.engine), 8 * n * m
        )
        held = 8 * n * m + LIBRARY_BYTES * self.infers
        self.engine.reserve(held, f"{n:,} genes x {m:,} representative cells", room=room)
        return Loaded((self.cells.digest, self.references.digests, content_key(donors)), self.cells.facts, (), symbols)

    def needs(self) -> Needs:
        n, m = self.shape
        tasks = [likely_tom_bytes(tom_tile_side(n, m, self.engine), m, has_gaps=False)]
        if self.infers:  # only the run can tell how many regulators a module holds
            n_cells = max(group.n_cells for group in self.cells.groups)
            tasks.append(inference_bytes(n_cells, n // _MODULES, 1 + len(self.references.regulators) // _MODULES))
        return Needs(tasks, 8 * n * m)

    def compute(self) -> CellNetworks:
        settings, cells, context = self.settings, self.cells, self.context
        drawn = cells.digest, settings.representatives, settings.seed
        found = find_cell_modules(  # unnamed here, so that the means are freed once their outliers are dropped
            clustering.representatives(cells, *drawn[1:], self.engine, context.journal(*drawn)),
            settings.power,
            settings.min_module_size,
            context,
        )
        published = found.of_interest
        if not settings.original and len(found.groups):
            found = dataclasses.replace(found, groups=found.groups.merge(group_tests(cells, found.genes), "left"))
        steps = GroupNetworks(cells, self.references, settings, context)
        result = _networks(cells, found, settings.modules or {}, steps)
        constant = cells.genes.difference(found.representatives.index)
        result.skipped = left_out("gene", {"constant": constant, "not among the most variable": self.less_variable})
        result.sample_table = look_at_representatives(found.representatives)
        sizes = {one.name: one.n_cells for one in cells.groups}
        result.run = {"parameters": {"power": found.power}, "groups": sizes} | self.references.digests
        result.run["genes_used"] = len(cells.genes)
        if not settings.original:
            result.run["check"] = {"modules_by_correlation": published, "counts": steps.counts}
            result.checks = _checks(found, published, steps.counts)
            for sentence in result.checks:
                log.info("%s", sentence)
        return result


def _checks(found: CellModules, published: Mapping[str, int], counts: list[dict[str, Any]]) -> list[str]:
    """Say what the checks against chance removed."""
    sentences, passed = [], found.of_interest
    if published:
        tests = found.groups["test"].unique().tolist()
        failed = [f"module {module} in {name}" for name, module in published.items() if passed.get(name) != module]
        sentences.append(
            f"The test between {' or '.join(tests)} removed {len(failed)} of the {len(published)} choices of a module "
            "that correlation alone makes" + (f": {examples(failed, 8)}." if failed else ".")
        )
        if tests == ["cells"]:
            sentences.append("Cells were taken as independent. If they come from several donors, give --donor.")
    return sentences + [
        "{condition}: {kept:,} of {found:,} {what} beat chance, and were kept.".format(**one) for one in counts
    ]


def _open(settings: RepresentativeSettings, context: Context, donor: str | None = None) -> list[Input]:
    sources, conditions = settings.sources, settings.conditions
    labels: Sequence[str | None] = [None]
    if len(sources) == 2:
        labels = conditions = conditions or condition_names(sources)
        if settings.group or len(set(labels)) != 2 or len(labels) != 2:
            raise InputError("Two tables are two groups. Drop --group, and give --conditions two names or none.")
    if settings.zero_is_missing:
        raise InputError("Single cells cannot have gaps: a 0 is a gene that was not detected. Drop --zero-is-missing.")
    inputs = [
        open_input(source, settings.group, label, donor, preparation, context.engine.local_plan, context.scratch)
        for source, label, preparation in zip(
            sources, labels, Preparation.for_each(settings, len(sources)), strict=True
        )
    ]
    return keep_groups(inputs, conditions, settings.representatives)


def _networks(cells: CellMatrix, found: CellModules, asked: Mapping[str, int], steps: GroupNetworks) -> CellNetworks:
    names = [group.name for group in cells.groups]
    for name, module in asked.items():
        if name not in names or module < 1 or not found.members(module):
            raise InputError(
                f"There is no module {module} for group {name}. The modules are 1 to {found.genes['module'].max()}; "
                f"the groups, {examples(names, 8)}."
            )
    chosen = found.of_interest | dict(asked)
    notices = _notices(found, names, chosen)
    for notice in notices:
        log.warning("%s", notice)
    edges, networks = {}, {}
    for group in (group for group in cells.groups if group.name in chosen):
        genes = found.representatives.loc[found.members(chosen[group.name])]
        edges[group.name], networks[group.name] = steps.coexpression(group, genes, []), steps.network(group, genes)
        n_links = sum(len(table) for table in (edges[group.name], networks[group.name]) if table is not None)
        steps.context.engine.reserve(_BYTES_A_LINK * n_links, f"the links of the groups up to {group.name}")
    network, drugs = _stacked(networks, NETWORK_COLUMNS), steps.references.drugs
    in_modules = {
        name: pd.DataFrame(dict.fromkeys(EDGE_COLUMNS[:2], found.members(module)))
        for name, module in chosen.items()
        if networks[name] is None
    }
    hits = None if drugs is None else find_drugs(_stacked(networks | in_modules, EDGE_COLUMNS[:3]), drugs)
    return CellNetworks(found, chosen, _stacked(edges, EDGE_COLUMNS), network, hits, notices + steps.references.notices)


def _notices(found: CellModules, groups: list[str], chosen: Mapping[str, int]) -> list[str]:
    if not found.genes["module"].any():
        return ["No modules were found, so there are no networks. Try a lower --power or --min-module-size."]
    r = found.groups.set_index(["condition", "module"])["r"]
    lacking = [f"No module goes with {name}. Choose one with --module." for name in groups if name not in chosen]
    return lacking + [
        f"Module {module} falls in {name} (r = {r[name, module]:.2f}). Its genes of negative kME are those that rise."
        for name, module in chosen.items()
        if r.get((name, module), 0) < 0
    ]


def _stacked(tables: Mapping[str, pd.DataFrame | None], columns: list[str]) -> pd.DataFrame:
    parts = [table.assign(condition=name) for name, table in tables.items() if table is not None and len(table)]
    return pd.concat(parts or [pd.DataFrame()], ignore_index=True).reindex(columns=columns)
