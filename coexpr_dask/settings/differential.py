"""The settings of the six ways to compare two conditions. Each method's own stand apart, since workers get those."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from coexpr_dask.errors import InputError
from coexpr_dask.measures import PRODUCT_CORRELATIONS
from coexpr_dask.settings.fields import PathLike, Settings, data, resource, setting
from coexpr_dask.settings.modules import ModuleSize
from coexpr_dask.settings.shared import Calibrated, ExpressionSettings, Output

_FISHER_CORRELATIONS = ("pearson", "spearman")  # those whose transform has a known variance


@dataclass(frozen=True)
class Groups(Settings):
    """One table with a column of groups, or a table for each of two."""

    cond1: Any = data("", flag="COND1 --input_file_1", required=True)
    cond2: Any = data("", flag="COND2 --input_file_2")
    _: KW_ONLY
    group: str | None = setting(None, "With one table: the column that gives each sample's group.", metavar="COLUMN")
    conditions: Sequence[str] | None = setting(None, "The groups to use, or names for the two tables.")

    @property
    def sources(self) -> list[Any]:
        return [self.cond1] if self.cond2 is None else [self.cond1, self.cond2]


@dataclass(frozen=True, kw_only=True)
class PairRule(Calibrated):
    """What all the methods share."""

    max_edges: int = setting(1_000_000, "Write only this many of the strongest pairs.", least=1)
    shuffles: int | None = setting(None, "For the check against chance; by default 19 to 99, by their cost.", least=19)


@dataclass(frozen=True)
class DiffSettings(ExpressionSettings, Output, Groups):
    """What all methods of ``coexpr-dask diff`` share."""

    out: PathLike | None = resource(
        None, "A new or empty folder for the results.", flag="--out --output_path", metavar="DIR", required=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.cond2 is None) != (self.group is not None) or (self.group and self.sample_sheet is None):
            raise InputError("Give two matrices, or one matrix with --sample-sheet FILE and --group COLUMN.")


@dataclass(frozen=True, kw_only=True)
class ZTestRule(PairRule):
    cor_method: str = setting("spearman", "The correlation.", choices=_FISHER_CORRELATIONS)
    alpha: float = setting(0.1, "The false discovery rate; 1 keeps every pair.", least=0, most=1)


@dataclass(frozen=True, kw_only=True)
class DGCARule(PairRule):
    cor_method: str = setting("pearson", "The correlation.", choices=_FISHER_CORRELATIONS)
    p_adjust_method: str = setting(
        "perm", "The correction for multiple testing.", choices=("perm", "BH", "bonferroni", "none"), flag="--p-adjust"
    )
    alpha: float = setting(0.05, "The limit of the adjusted p; 1 keeps every pair.", least=0, most=1)
    permutations: int | Sequence[Sequence[int]] = setting(10, "Shuffles of the samples, for DGCA's own q.", least=0)
    clamp: Sequence[float] = setting((-0.99, 0.99), "The limits of r, for z.", least=-1, most=1, metavar="LOW,HIGH")
    sign: str = setting("none", "Count only correlations of this sign.", choices=("none", "positive", "negative"))
    sig_threshold: float = setting(1.0, "The class is NonSig unless the adjusted p is lower.", least=0, most=1)
    gene_scores: bool = setting(False, "Also test each gene's median z.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.permutations and (self.p_adjust_method == "perm" or self.gene_scores):
            raise InputError("permutations must be at least 1, for a permutation test.")
        if len(self.clamp) != 2 or not self.clamp[0] < 0 < self.clamp[1]:
            raise InputError(f"clamp must be a lower and an upper limit of r, like -0.99,0.99; got {self.clamp}.")


@dataclass(frozen=True, kw_only=True)
class MAGICRule(PairRule):
    cor_method: str = setting("pearson", "The correlation.", choices=("pearson",))
    alpha: float = setting(0.05, "The level of the modulation test.", least=0, most=1)
    bonferroni: bool = setting(True, "Correct for the number of pairs.")
    min_score: float = setting(0.6, "The least difference in strength.", least=0, most=1)
    score_samples: float | None = setting(None, "That score's sample size; by default the mean of the two.", least=4)


@dataclass(frozen=True, kw_only=True)
class DiscordantRule(PairRule):
    cor_method: str = setting("spearman", "The correlation.", choices=(*PRODUCT_CORRELATIONS, "sparcc"))
    components: int = setting(3, "5 tells strong correlations from weak.", choices=(3, 5))
    em: str = setting("averaged", "averaged is the R package's, plain the paper's.", choices=("averaged", "plain"))
    min_pp: float = setting(0.95, "The least posterior probability.", least=0, most=1)
    min_difference: float = setting(0.6, "The least |r1 - r2|.", least=0, most=2)
    subsample: bool = setting(False, "Fit to 100 sets of pairs that share no gene.")
    sparcc_draws: int = setting(0, "Take SparCC's median over this many Dirichlet draws.", least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sparcc_draws and self.cor_method != "sparcc":
            raise InputError("--sparcc-draws needs --cor-method sparcc.")


@dataclass(frozen=True, kw_only=True)
class CODCRule(PairRule):
    min_distance: float = setting(0.6, "The least distance between the copulas, from 0 to 1.", least=0, most=1)


@dataclass(frozen=True, kw_only=True)
class MODARule(ModuleSize, PairRule):
    cor_method: str = setting("pearson", "The correlation.", choices=PRODUCT_CORRELATIONS)
    power: float = setting(10.0, "The soft threshold.", least=1, most=50)
    criterion: str = setting("density", "It chooses the height of the cut.", choices=("density", "modularity"))
    specific_margin: float = setting(0.1, "Above the least overlap with the other's modules.", least=0, most=1)
    conserved_margin: float = setting(0.1, "Below the greatest overlap.", least=0, most=1)
    include_unassigned: bool = setting(False, "Take unassigned genes as a module, as the original does.")


@dataclass(frozen=True, kw_only=True)
class ZTestSettings(ZTestRule, DiffSettings):
    """The settings of ``coexpr-dask diff ztest``."""


@dataclass(frozen=True, kw_only=True)
class DGCASettings(DGCARule, DiffSettings):
    """The settings of ``coexpr-dask diff dgca``."""


@dataclass(frozen=True, kw_only=True)
class MAGICSettings(MAGICRule, DiffSettings):
    """The settings of ``coexpr-dask diff magic``."""

    gene_sets: Any = data("Compare these gene sets, not genes.", flag="--gmt")


@dataclass(frozen=True, kw_only=True)
class DiscordantSettings(DiscordantRule, DiffSettings):
    """The settings of ``coexpr-dask diff discordant``."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cor_method == "sparcc" and (self.transform not in ("auto", "none") or self.center_by):
            raise InputError("SparCC takes raw counts, and makes its own logs. Drop --transform and --center-by.")


@dataclass(frozen=True, kw_only=True)
class CODCSettings(CODCRule, DiffSettings):
    """The settings of ``coexpr-dask diff codc``."""


@dataclass(frozen=True, kw_only=True)
class MODASettings(MODARule, DiffSettings):
    """The settings of ``coexpr-dask diff moda``."""
