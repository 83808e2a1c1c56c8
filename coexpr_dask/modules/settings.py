"""The settings of a module search. The defaults are rWGCNA's."""

from dataclasses import dataclass

from coexpr_dask.errors import require_choice, require_within
from coexpr_dask.names import MODULE_COR_METHODS, NETWORK_TYPES, TOM_DENOMINATORS, TOM_TYPES


@dataclass(frozen=True)
class Network:
    """All that a TOM depends on, beside the data and the power."""

    network_type: str = "signed"
    tom_type: str = "signed"
    tom_denom: str = "min"
    cor_method: str = "pearson"
    max_p_outliers: float = 1.0  # for bicor: the largest share of samples on each side that may count as outliers

    def __post_init__(self) -> None:
        require_choice("network_type", self.network_type, NETWORK_TYPES)
        require_choice("tom_type", self.tom_type, TOM_TYPES)
        require_choice("tom_denom", self.tom_denom, TOM_DENOMINATORS)
        require_choice("cor_method", self.cor_method, MODULE_COR_METHODS)
        require_within("max_p_outliers", self.max_p_outliers, 0, 1)


@dataclass(frozen=True)
class Cut:
    min_module_size: int = 30
    deep_split: int = 2
    detect_cut_height: float | None = 0.995  # None: just under the top of the tree
    pam_stage: bool = True
    pam_respects_dendro: bool = False

    def __post_init__(self) -> None:
        require_choice("deep_split", self.deep_split, range(5))
        require_within("min_module_size", self.min_module_size, 2, 10**6)
        require_within("detect_cut_height", self.detect_cut_height, 0, 1)


@dataclass(frozen=True)
class Cleanup:
    min_core_kme: float = 0.5
    min_kme_to_stay: float = 0.2
    reassign_threshold: float = 1e-6
    merge_cut_height: float = 0.25
    min_kme: float | None = None  # the membership cut-off, applied last

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            require_within(name, value, 0, 1)


@dataclass(frozen=True)
class Resampling:
    resample_share: float = 0.66
    consensus_quantile: float = 0.0
    calibrate: bool = True
    bootstrap: bool = True  # also find modules in each resample and in all samples, for stability and precision

    def __post_init__(self) -> None:
        require_within("resample_share", self.resample_share, 0, 1)
        require_within("consensus_quantile", self.consensus_quantile, 0, 1)
