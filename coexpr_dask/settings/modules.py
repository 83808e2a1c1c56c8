"""The settings of a module search. The defaults are rWGCNA's."""

from dataclasses import dataclass
from typing import Any

from coexpr_dask.errors import InputError
from coexpr_dask.measures import PRODUCT_CORRELATIONS
from coexpr_dask.settings.fields import Settings, data, resource, setting
from coexpr_dask.settings.shared import (
    Caching,
    Calibrated,
    ExpressionSettings,
    NamedStore,
    OneMatrix,
    Output,
    ResourceSettings,
    Seeded,
)


@dataclass(frozen=True, kw_only=True)
class Network(Settings):
    """All that a TOM depends on, beside the data and the power."""

    network_type: str = setting(
        "signed", "How correlations become adjacency.", choices=("signed", "unsigned", "hybrid")
    )
    tom_type: str = setting("signed", "It matters only for unsigned networks.", choices=("signed", "unsigned"))
    tom_denom: str = setting("min", "Of the two genes' connectivities.", choices=("min", "mean"))
    cor_method: str = setting("pearson", "The correlation.", choices=PRODUCT_CORRELATIONS)
    max_p_outliers: float = setting(1.0, "For bicor: the share of outliers allowed on each side.", least=0, most=1)


@dataclass(frozen=True)
class Power(Settings):
    power: float | None = setting(
        None, "The soft threshold; by default the lowest with a scale-free fit.", least=1, most=50
    )


@dataclass(frozen=True, kw_only=True)
class ModuleSize(Settings):
    min_module_size: int = setting(30, "The fewest genes in a module.", least=2)


@dataclass(frozen=True, kw_only=True)
class Cut(ModuleSize):
    """How the gene tree is cut."""

    deep_split: int = setting(2, "From 0 to 4; higher gives more, smaller modules.", least=0, most=4)
    detect_cut_height: float | None = setting(0.995, "The top of the tree that is searched.", least=0, most=1)
    pam_stage: bool = setting(True, "Give leftover genes to near modules.")
    pam_respects_dendro: bool = setting(False, "Give them only to modules on their own branch.")


@dataclass(frozen=True, kw_only=True)
class Cleanup(Settings):
    """How the modules of the cut are trimmed and merged."""

    min_core_kme: float = setting(0.5, "A module needs a core of genes above this kME.", least=0, most=1)
    min_kme_to_stay: float = setting(0.2, "Weaker genes are trimmed before merging.", least=0, most=1)
    reassign_threshold: float = setting(1e-6, "The ratio of p-values at which a gene changes module.", least=0, most=1)
    merge_cut_height: float = setting(0.25, "Modules merge up to this distance between eigengenes.", least=0, most=1)
    min_kme: float | None = setting(None, "Last, leave out genes with a lower kME, such as 0.5.", least=0, most=1)


@dataclass(frozen=True, kw_only=True)
class Resampling(Settings):
    """How a consensus is taken."""

    resamples: int | Any = data("Take the consensus of this many subsets of the samples.", 0, "N", least=0)
    resample_share: float = setting(0.66, "The share of the samples in each.", least=0, most=1)
    consensus_quantile: float = setting(0.0, "The quantile over the resamples; 0 is the minimum.", least=0, most=1)
    calibrate: bool = setting(True, "Bring each resample's TOM to one scale.")
    calibration_pairs: Any = data("Its gene pairs, as places in pdist order; by default 19,999 at random.", flag=None)
    bootstrap: bool = setting(True, "Also cluster each resample, for stability.")
    keep_toms: bool = resource(True, "Keep the resamples' TOMs for another cut, in up to a quarter of the free disk.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.resamples, str):
            raise InputError(f"resamples must be a whole number, or lists of samples; got {self.resamples!r}.")


@dataclass(frozen=True, kw_only=True)
class SamplePreparation(Seeded):
    """rWGCNA's optional steps from raw counts."""

    balance: str | None = setting(None, "Draw equally many samples from each group of this column.", metavar="COLUMN")
    per_group: int | None = setting(None, "How many; by default as many as the smallest group has.", least=1)
    outlier_sd: float | None = setting(None, "Drop samples this many SD out on PC1 or PC2, such as 3.", above=0)
    batch: str | None = setting(None, "Remove this column's batch effects with ComBat.", metavar="COLUMN")
    size_factors: bool = setting(False, "Scale counts by DESeq2's size factors, not to CPM.")


@dataclass(frozen=True, kw_only=True)
class DatasetSettings(SamplePreparation, ExpressionSettings, ResourceSettings, OneMatrix):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sample_sheet is None and (self.batch or self.balance):
            raise InputError("--batch and --balance name columns of a sample sheet. Give one with --sample-sheet.")


@dataclass(frozen=True, kw_only=True)
class SoftThresholdSettings(Network, DatasetSettings):
    pass


@dataclass(frozen=True, kw_only=True)
class TomSettings(Power, Network, NamedStore, DatasetSettings):
    """Build the topological overlap matrix."""


@dataclass(frozen=True, kw_only=True)
class ModuleSettings(Power, Network, Cut, Cleanup, Resampling, Calibrated, Caching, Output, DatasetSettings):
    """The settings of ``coexpr-dask modules``."""

    traits: Any = data("A table of samples, to test the modules against.")
    gene_sets: Any = data("Gene sets to test the modules for.", (), flag="--gmt", repeated=True)
    conservation: Any = data("A conservation table from compare, to summarise by module.")
