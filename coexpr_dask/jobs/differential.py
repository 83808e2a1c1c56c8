"""Compare co-expression between two conditions."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

import pandas as pd

from coexpr_dask.blocks.locations import PathLike
from coexpr_dask.blocks.pairs import AllPairs
from coexpr_dask.blocks.selection import BYTES_A_CANDIDATE, selection_bytes
from coexpr_dask.differential.codc import CODC
from coexpr_dask.differential.conditions import Conditions, load_two, split_one
from coexpr_dask.differential.dgca import DGCA
from coexpr_dask.differential.discordant import Discordant
from coexpr_dask.differential.magic import MAGIC
from coexpr_dask.differential.method import DifferentialMethod
from coexpr_dask.differential.moda import MODA
from coexpr_dask.differential.result import Differences, assemble
from coexpr_dask.differential.shuffle_test import ShuffleTest
from coexpr_dask.differential.ztest import ZTest
from coexpr_dask.errors import ResourceError, require_choice
from coexpr_dask.io.expression import table_digest
from coexpr_dask.io.gene_names import gene_symbols
from coexpr_dask.io.gene_sets import read_gene_sets
from coexpr_dask.io.options import Preparation
from coexpr_dask.io.replicates import require_different_samples, require_independent
from coexpr_dask.io.sample_look import look_at
from coexpr_dask.io.skipped import skipped_table
from coexpr_dask.io.symbols import taking_symbols
from coexpr_dask.runs.result import Analysis, Loaded, Needs
from coexpr_dask.runs.runner import run
from coexpr_dask.settings import differential as declared
from coexpr_dask.settings.differential import DiffSettings
from coexpr_dask.settings.functions import takes

log = logging.getLogger(__name__)

_METHODS: dict[str, tuple[type[DiffSettings], type[DifferentialMethod]]] = {
    "ztest": (declared.ZTestSettings, ZTest),
    "dgca": (declared.DGCASettings, DGCA),
    "magic": (declared.MAGICSettings, MAGIC),
    "discordant": (declared.DiscordantSettings, Discordant),
    "codc": (declared.CODCSettings, CODC),
    "moda": (declared.MODASettings, MODA),
}


def compare_conditions(
    method: str, cond1: Any, cond2: Any = None, out: PathLike | None = None, **keywords: Any
) -> Differences:
    """Find the gene pairs whose co-expression differs between two conditions, and return all the tables.

    Parameters
    ----------
    method
        ``ztest``, ``dgca``, ``magic``, ``discordant``, ``codc`` or ``moda``.
    cond1, cond2
        Genes x samples, as `calculate_similarity` takes them. Genes are matched by name. With ``sample_sheet`` and
        ``group``, one table holds both conditions.
    out, **keywords
        As for that method's function, such as `diff_ztest`.

    Returns
    -------
    Differences
        The strongest pairs are in ``pairs``.

    Examples
    --------
    >>> normal, tumour, truth = cx.simulate_conditions()
    >>> strongest = cx.compare_conditions("ztest", normal, tumour).pairs.head()
    """
    require_choice("method", method, _METHODS)
    return run(DiffAnalysis, _METHODS[method][0](cond1, cond2, out, **keywords))


@takes(declared.ZTestSettings)
def diff_ztest(settings: DiffSettings) -> pd.DataFrame:
    """Find the pairs whose correlation differs, by Fisher's z-test.

    Returns
    -------
    DataFrame
        The ``network`` of `compare_conditions`, which describes ``cond1`` and ``cond2``.
    """
    return run(DiffAnalysis, settings).network


@takes(declared.DGCASettings)
def diff_dgca(settings: DiffSettings) -> pd.DataFrame:
    """Find the pairs whose correlation differs, and class each change, by DGCA (McKenzie et al. 2016).

    Returns
    -------
    DataFrame
        The ``network`` of `compare_conditions`, which describes ``cond1`` and ``cond2``.
    """
    return run(DiffAnalysis, settings).network


@takes(declared.MAGICSettings)
def diff_magic(settings: DiffSettings) -> pd.DataFrame:
    """Find the pairs that are strongly correlated in just one condition, by MAGIC (Hsiao et al. 2016).

    Returns
    -------
    DataFrame
        The ``network`` of `compare_conditions`, which describes ``cond1`` and ``cond2``.
    """
    return run(DiffAnalysis, settings).network


@takes(declared.DiscordantSettings)
def diff_discordant(settings: DiffSettings) -> pd.DataFrame:
    """Find the pairs that move between null, negative and positive, by Discordant (Siska et al. 2016).

    Returns
    -------
    DataFrame
        The ``network`` of `compare_conditions`, which describes ``cond1`` and ``cond2``.
    """
    return run(DiffAnalysis, settings).network


@takes(declared.CODCSettings)
def diff_codc(settings: DiffSettings) -> pd.DataFrame:
    """Find the pairs whose dependence changes in any way, by CODC (Ray et al. 2020).

    Returns
    -------
    DataFrame
        The ``network`` of `compare_conditions`, which describes ``cond1`` and ``cond2``.
    """
    return run(DiffAnalysis, settings).network


@takes(declared.MODASettings)
def diff_moda(settings: DiffSettings) -> pd.DataFrame:
    """Find the modules that are specific to a condition or conserved, by MODA (Li et al. 2016).

    Returns
    -------
    DataFrame
        The ``network`` of `compare_conditions`, which describes ``cond1`` and ``cond2``.
    """
    return run(DiffAnalysis, settings).network


class DiffAnalysis(Analysis[DiffSettings, Differences]):
    def load(self) -> Loaded:
        settings, places = self.settings, (self.engine.local_plan, self.context.scratch)
        self.name = next(name for name, (kind, _) in _METHODS.items() if isinstance(settings, kind))
        self.method = method = settings.part(_METHODS[self.name][1])
        if self._takes_counts:
            settings = dataclasses.replace(settings, transform="none")
        preparations = Preparation.for_each(settings, len(settings.sources))
        if settings.group is None:
            data = load_two(settings.sources, settings.conditions, preparations, *places)
        else:
            data = split_one(settings.cond1, settings.group, settings.conditions, preparations[0], *places)
        if not method.takes_gaps:
            data.refuse_gaps(method.title)
        require_different_samples(data.sides, [data.genes] * 2)
        if not settings.independent_samples:
            for side in data.sides:
                require_independent(side)
        looked = look_at(data.sides, data.names)
        facts = [{"condition": name} | side.facts for name, side in zip(data.names, data.sides, strict=True)]
        first, second = gene_symbols([side.expression for side in data.sides], (preparations * 2)[:2])
        symbols = second | first
        self.gene_sets = getattr(settings, "gene_sets", None)
        if self.gene_sets is not None:
            from coexpr_dask.differential.set_scores import score_sets

            listed = read_gene_sets(
                self.gene_sets, data.genes, taking_symbols(preparations[0].renaming, symbols, data.genes)
            )
            scoring = 24 * len(listed.names) * sum(data.sizes)
            try:
                self.engine.reserve(0, "the scores of the gene sets", room=scoring)
            except ResourceError:  # give the figure for the whole run
                self._reserve(dataclasses.replace(data, genes=listed.names.tolist()), scoring)
            scores, skipped = score_sets(data, listed)
            as_they_are = Preparation(transform="none", samples=["*"])  # these samples have been checked already
            sets = load_two(scores, data.names, [as_they_are] * 2, *places)
            data = dataclasses.replace(sets, skipped=skipped_table(data.skipped, skipped, sets.skipped))
        self._reserve(data)
        return Loaded(
            (data.names, data.genes, [side.identity for side in data.sides], table_digest(data.skipped)),
            facts,
            [looked],
            symbols if self.gene_sets is None else {},
        )

    def needs(self) -> Needs:
        data, pairs = self.data, self._pairs()
        most = self.method.task_bytes(data, pairs)
        task = max(pairs.task_bytes, int(most - (1 - self._likely) * selection_bytes(pairs, self.method.max_edges)))
        task -= 4 * pairs.side * pairs.gene_bytes  # blocks that are allowed for, and seldom held
        # The most that a task may take decides how many run at once; the others' threads hold nothing.
        task = task * self.engine.plan.concurrency(most, "the run") // self.engine.plan.threads
        reading = self.method.reading_bytes(data, pairs) + min(data.memory, 8 * pairs.n_genes * max(data.sizes))
        result = int(self._likely * self.method.pair_bytes * min(self.method.max_edges, pairs.count))
        return Needs([task], max(result, min(reading, self.engine.local_plan.pool)))

    def compute(self) -> Differences:
        checkpoints = self.context.journal().folder if self.context.folder else None
        method, pairs, check = self.method, self._pairs(checkpoints), None
        if method.is_checked:
            check = ShuffleTest.run(self.data, method.shuffles, method.seed, pairs, self._takes_counts)
        outcome = method.run(self.data, pairs, check)
        result = assemble(method, self.data, outcome)
        log.info("%s", " ".join([result.check, *result.advice]))
        for caveat in result.caveats:
            log.warning("%s", caveat)
        parameters = {"method": self.name, "nodes": "genes" if self.gene_sets is None else "gene sets"}
        result.run = {"parameters": parameters} | result.counts | outcome.facts
        if check:
            result.run["shuffle_test"] = check.facts | {"n_removed": result.n_original - result.n_passed}
        return result

    @property
    def _takes_counts(self) -> bool:
        return getattr(self.method, "cor_method", None) == "sparcc"

    def _reserve(self, data: Conditions, room: int = 0) -> None:
        """Only the run can tell how many pairs pass, so there must be room for as many as may be written."""
        self.data, method = data, self.method
        pairs = self._pairs()
        kept, self._likely = min(method.max_edges, pairs.count), method.likely_share
        task = method.task_bytes(data, pairs) if self.engine.plan is self.engine.local_plan else 0
        room = max(room, task, method.reading_bytes(data, pairs), method.pair_bytes * kept)
        what = f"up to {kept:,} pairs to write (--max-edges)"
        self.engine.reserve(BYTES_A_CANDIDATE * kept, what, room=room, likely=self._likely)
        self.data = dataclasses.replace(data, memory=self.engine.local_plan.pool // 4)

    def _pairs(self, checkpoints: Path | None = None) -> AllPairs:
        gene_bytes = self.method.gene_bytes(self.data) + self.method.check_bytes(self.data)
        return AllPairs(len(self.data.genes), gene_bytes, self.engine, self.context.scratch, checkpoints)
