"""The settings of a single-cell analysis."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from coexpr_dask.errors import InputError
from coexpr_dask.settings.differential import Groups
from coexpr_dask.settings.fields import data, setting
from coexpr_dask.settings.modules import ModuleSize, Power
from coexpr_dask.settings.shared import Calibrated, MatrixSettings, Output, ResourceSettings, Seeded


@dataclass(frozen=True, kw_only=True)
class RepresentativeSettings(Seeded, MatrixSettings, ResourceSettings, Groups):
    representatives: int = setting(75, "Clusters of cells in each group. Smaller groups are left out.", least=2)


@dataclass(frozen=True, kw_only=True)
class CellSettings(Power, ModuleSize, Output, Calibrated, RepresentativeSettings):
    """The settings of ``coexpr-dask cells``.

    Give an .h5ad file with --group, or a genes x cells table for each of two conditions. A step is skipped if its
    file is not given.
    """

    donor: str | None = setting(
        None, "The column that gives each cell's donor. Groups are then compared between donors.", metavar="COLUMN"
    )
    top_genes: int | None = setting(
        None, "Use this many of the most variable genes; by default all, or 5,000 of over 20,000.", least=4
    )
    regulators: Any = data("A list of transcription factors.")
    rankings: Any = data("cisTarget rankings.", repeated=True)
    annotations: Any = data("The table of motifs and their transcription factors.")
    drugs: Any = data("A table with columns drug and gene.")
    modules: Mapping[str, int] | None = setting(
        None, "Use this module for the group, not the one that correlates best.", flag="--module", metavar="GROUP=N"
    )
    min_correlation: float = setting(0.8, "The least r of a co-expression edge.", least=0, most=1)
    repeats: int = setting(1, "Infer this often, each time on 80% of the cells.", least=1)
    fast: bool = setting(False, "Infer nothing: take the co-expression edges that touch a regulator.")

    @property
    def ranking_files(self) -> list[Any]:
        given = self.rankings
        return list(given) if isinstance(given, list | tuple) else [] if given is None else [given]

    def genes_to_use(self, n_genes: int) -> int:
        return self.top_genes or (n_genes if self.original or n_genes <= 20_000 else 5000)

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.ranking_files) != (self.annotations is not None):
            raise InputError("Motif pruning needs both --rankings and --annotations.")
        if self.original and self.donor is not None:
            raise InputError("The published method takes no account of donors. Drop --original or --donor.")
        if self.fast and (self.ranking_files or self.repeats > 1):
            raise InputError("--fast infers and prunes nothing. Drop it, or drop --rankings and --repeats.")
