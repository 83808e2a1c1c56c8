"""The settings of the commands that make and read stores."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from coexpr_dask.errors import InputError
from coexpr_dask.measures import CORRELATIONS, METHODS, PRODUCT_CORRELATIONS
from coexpr_dask.settings.fields import PathLike, Settings, data, resource, setting
from coexpr_dask.settings.shared import Aggregation, ExpressionSettings, NamedStore, Replacing, ResourceSettings


@dataclass(frozen=True, kw_only=True)
class Binning(Settings):
    n_bins: int = setting(10, "Bins for mutual information.", least=2, most=100)


@dataclass(frozen=True)
class MethodSettings(Binning):
    """How co-expression is measured."""

    method: str = setting(
        "pcc_mr", "A correlation (pcc) or mutual information (mi), alone or with mutual rank or CLR.", choices=METHODS
    )
    cor_method: str = setting("pearson", "The correlation.", choices=CORRELATIONS)


@dataclass(frozen=True)
class AggregateMethod(MethodSettings, Aggregation):
    """A method, whose defaults are the published ones where studies are aggregated."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.aggregate_by:
            for name, published in (("method", "pcc"), ("cor_method", "spearman")):
                if not self.was_stated(name) and getattr(self, name) == getattr(MethodSettings, name):
                    vars(self)[name] = published
            if self.method.startswith("mi") or self.cor_method not in PRODUCT_CORRELATIONS:
                raise InputError(f"Studies are aggregated by a correlation: {', '.join(PRODUCT_CORRELATIONS)}.")
            if getattr(self, "sample_sheet", None) is None or getattr(self, "center_by", None):
                raise InputError("--aggregate-by names a column of a --sample-sheet, and needs no --center-by.")


@dataclass(frozen=True, kw_only=True)
class Precision(Settings):
    dtype: str = setting("uint16", "How similarities are stored; CLR is always float32.", choices=("uint16", "float32"))


@dataclass(frozen=True)
class _ExpressionMatrix(Settings):
    expr_matrix: Any = data("", flag="EXPRESSION", required=True)


@dataclass(frozen=True, kw_only=True)
class SimilaritySettings(AggregateMethod, Precision, ExpressionSettings, NamedStore, _ExpressionMatrix):
    """The settings of ``coexpr-dask similarity``."""

    keep_ranks: bool = setting(False, "Also store the exact ranks behind a mutual rank.")
    first: Any = data("Lay this ortholog table's genes (or a Python list) out first, so that CCS reads less.")


@dataclass(frozen=True)
class ReadSettings(ExpressionSettings, ResourceSettings):
    data: Any


@dataclass(frozen=True)
class IngestSettings(ReadSettings, Replacing):
    """The settings of ``coexpr-dask ingest``."""

    store: PathLike | None = resource(None, "The store to write.", flag="--out", metavar="EXPR.zarr", required=True)


@dataclass(frozen=True)
class EdgeSettings(Replacing):
    """The settings of ``coexpr-dask edges``."""

    network: Any
    file: PathLike | None = resource(
        None, "Ending in .tsv, .tsv.gz, .parquet or .graphml.", flag="--out", metavar="FILE", required=True
    )
    _: KW_ONLY
    overwrite: bool = resource(False, "Replace the file.")
    top: int | None = setting(None, "Each gene's best partners; 10 unless a threshold is given.", least=1)
    threshold: float | None = setting(None, "Pairs at or above this similarity.")
    module: str | int | None = setting(
        None, "Only this module, by number or colour; by default all its pairs.", metavar="N"
    )
    genes: Any = data("Only the genes of this list; by default all their pairs.")
    modules: Any = data("A table of modules, or the folder of a modules run; by default the TOM's own.")
    nodes: PathLike | None = resource(None, "Where to write the table of nodes.", metavar="FILE")
    max_edges: int = setting(10_000_000, "Refuse a longer list.", least=1)
