"""The jobs that make networks, and describe stores."""

import logging
from typing import Any

from coexpr_dask.blocks.engine import Engine
from coexpr_dask.blocks.files import folder_bytes
from coexpr_dask.blocks.locations import PathLike, is_location, locate
from coexpr_dask.blocks.plan import format_bytes
from coexpr_dask.blocks.store import FORMAT, Store
from coexpr_dask.io.expression import Expression
from coexpr_dask.io.gene_names import gene_symbols
from coexpr_dask.io.ingest import load
from coexpr_dask.io.options import Preparation
from coexpr_dask.io.orthologs import genes_in_table_order
from coexpr_dask.io.prepare import prepare
from coexpr_dask.runs.result import Analysis, Loaded, Needs
from coexpr_dask.runs.runner import run
from coexpr_dask.settings.functions import takes
from coexpr_dask.settings.networks import SimilaritySettings
from coexpr_dask.similarity.build import Build, build_all, similarity_key
from coexpr_dask.similarity.method import SimilarityMethod
from coexpr_dask.similarity.network import KIND, Similarity

log = logging.getLogger(__name__)


@takes(SimilaritySettings)
def calculate_similarity(settings: SimilaritySettings) -> Similarity:
    """Build one species' network now: the similarity of every two genes.

    Mutual rank is by Obayashi and Kinoshita (2009), and CLR by Faith et al. (2007). A finished store of the same
    input and settings is reused, and an unfinished one resumed.

    Parameters
    ----------
    expr_matrix
        Genes x samples: a file, an expression store, a DataFrame or a DataArray; or an AnnData.

    Returns
    -------
    Similarity
        A lazy handle on the store.

    Examples
    --------
    >>> network = cx.calculate_similarity(cx.simulate_modules(300, 30)[0], "pcc_mr", store="network.zarr")
    >>> partners = network.neighbors("G000007", top=5)
    """
    return run(BuildSimilarity, settings)


calculate_pcc_mr = calculate_similarity  # R coexpr's name, and its defaults


def calculate_mi_clr(expr_matrix: Any, n_bins: int = SimilaritySettings.n_bins, **keywords: Any) -> Similarity:
    """Build a network of mutual information with CLR, under R coexpr's name.

    Parameters
    ----------
    expr_matrix, n_bins, **keywords
        As for `calculate_similarity`.

    Returns
    -------
    Similarity
    """
    return calculate_similarity(expr_matrix, "mi_clr", n_bins=n_bins, **keywords)


class BuildSimilarity(Analysis[SimilaritySettings, Similarity]):
    def load(self) -> Loaded:
        settings, context, preparation = self.settings, self.context, Preparation.of(self.settings)
        method = SimilarityMethod(
            settings.method, settings.cor_method, settings.n_bins, settings.dtype, settings.keep_ranks
        )
        if context.store:
            Store.ours_at(context.store, KIND)
        prepared = prepare(
            load(settings.expr_matrix, preparation, self.engine.local_plan, context.scratch), preparation
        )
        if is_location(first := settings.first) or hasattr(first, "columns"):
            first = genes_in_table_order(first, prepared.genes)
        place = context.building_place("similarity.zarr", key := similarity_key(prepared, method))
        self.build = Build(prepared, method, place, self.engine, settings.overwrite)
        self.build.first = [] if first is None else list(map(str, first))
        (self.build.symbols,) = gene_symbols([prepared.expression], [preparation])
        return Loaded(key, [prepared.facts | {"reused": self.build.reused}])

    def needs(self) -> Needs:
        return Needs([self.build.task_bytes], self.build.reading_bytes, disk=[(self.build.path, self.build.disk_bytes)])

    def compute(self) -> Similarity:
        return self.context.keep(build_all([self.build])[0], self.build.symbols)


def describe_store(path: PathLike) -> dict[str, Any]:
    store = Store.open(locate(path))
    facts = (Similarity(store) if store.kind == KIND else Expression(store)).describe()
    written = f"{FORMAT}, written by coexpr_dask {store.attrs['coexpr_dask_version']}"
    return {"kind": store.kind, **facts, "size": format_bytes(folder_bytes(store.path)), "format": written}


def verify_store(path: PathLike) -> list[str]:
    """Return a message for each damaged chunk."""
    return [str(error) for error in Store.open(locate(path)).damage(Engine())]
