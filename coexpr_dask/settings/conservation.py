"""The settings of a comparison between species, and of its controls."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from coexpr_dask.errors import InputError
from coexpr_dask.measures import CORRELATIONS
from coexpr_dask.settings.fields import PathLike, Settings, data, resource, setting
from coexpr_dask.settings.networks import AggregateMethod, Binning, MethodSettings, Precision
from coexpr_dask.settings.shared import Caching, ExpressionSettings, OneMatrix, Output, Seeded

P_ADJUST_METHODS = ("BH", "BY", "holm", "bonferroni", "none")
MEASURES = (*dict.fromkeys(["pearson", "spearman", "kendall", *CORRELATIONS]), "mi")
NORMALISATIONS = ("none", "mr", "clr")
_ORTHOLOGS = "Pairs of genes, or the output of OrthoFinder, Ensembl or PLAZA."


@dataclass(frozen=True, kw_only=True)
class Scoring(Settings):
    """How ortholog pairs are scored, once the networks are there."""

    multicopy: str = setting(
        "all_pairs",
        "Which pairs of duplicated genes to keep.",
        choices=("all_pairs", "strict", "best_hit", "max", "mean"),
    )
    collapse: str | None = setting(
        None, "For polyploids: take this species' best copies as references too.", choices=("sp2", "sp1", "both")
    )
    max_copy_number: int | None = setting(2, "The most copies to collapse.", least=2)
    use_only_1to1: bool = setting(
        True, "Whether the reference is the 1:1 pairs, as by default, or all pairs.", flag="--all-references"
    )
    handle_self_diagonal: str = setting(
        "mean", "What goes where a gene meets itself.", choices=("mean", "na", "none"), flag="--self-diagonal"
    )
    genome_background: bool = setting(True, "Rank each pair among all genes, which gives the p-values.")
    exact_background: bool = setting(False, "Compute that in full: slower, and large p-values move a little.")
    neighborhoods: bool = setting(False, "Also score the overlap of neighbourhoods, and the top-neighbour AUROC.")
    density: float = setting(0.03, "For that: the share of all gene pairs that are neighbours.", above=0, most=0.5)
    top_neighbors: int = setting(10, "For that: the size of a gene's top set.", least=1)
    directional: bool = setting(False, "Also rank each pair among those that share a gene.")
    alpha: float = setting(0.05, "The significance level.", above=0, most=1)
    p_adjust_method: str = setting(
        "BH", "The correction for multiple testing.", choices=P_ADJUST_METHODS, flag="--p-adjust"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.collapse and self.multicopy != "all_pairs":
            raise InputError("collapse leaves one pair a group, so a multicopy strategy has nothing to choose.")


@dataclass(frozen=True, kw_only=True)
class CliqueSettings(Settings):
    """How cliques are found, from the neighbourhoods of three or more species."""

    min_species: int = setting(3, "The fewest species in a clique.", least=2)
    clique_p: str = setting(
        "padj_hyper", "The column that joins two genes of a clique.", choices=("padj_hyper", "padj")
    )
    species_traits: Any = data("To class the cliques: a table of species and traits, or a column of the sample sheet.")


@dataclass(frozen=True, kw_only=True)
class _SpeciesNames(Settings):
    species_names: Sequence[str] | None = setting(
        None, "The inputs' species in the ortholog table; by default found by gene ids.", flag="--species"
    )


@dataclass(frozen=True, kw_only=True)
class ManySpecies(_SpeciesNames):
    """Species that come as a table each, or all in one."""

    orthologs: Any = data(f"{_ORTHOLOGS} Not needed where the species share their gene ids.")
    species_column: str | None = setting(
        None, "One table holds all species, and this column of the sample sheet names them.", metavar="COLUMN"
    )


@dataclass(frozen=True, kw_only=True)
class CompareSettings(
    Scoring, CliqueSettings, Seeded, Precision, AggregateMethod, ManySpecies, ExpressionSettings, Caching, Output
):
    """The settings of ``coexpr-dask compare``.

    Each of the two or more species is an expression file, an expression store or a finished network.
    """

    species: Any = data("", (), flag="SPECIES", repeated=True, required=True)
    tree: Any = data("The species' tree in Newick format, to find the branch on which each gene changed.")
    gene_sets: Any = data("Gene sets, to find those that are more or less conserved.", (), flag="--gmt", repeated=True)
    equal_samples: bool = setting(False, "Draw as many samples from each species as the smallest has.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.species_traits is not None and not self.neighborhoods:
            raise InputError("--species-traits classes the cliques, which need --neighborhoods.")


@dataclass(frozen=True)
class DemoSettings(Seeded, Output):
    """The settings of ``coexpr-dask demo``."""

    out: PathLike | None = resource("coexpr-demo", "A new or empty folder for the results.", metavar="DIR")
    n_genes: int = setting(3000, "Genes in each species.", least=100, flag="--genes")


@dataclass(frozen=True, kw_only=True)
class SplitHalfSettings(Seeded, ExpressionSettings, Output, MethodSettings, OneMatrix):
    """The settings of ``coexpr-dask split-half``."""

    study: str | None = setting(None, "The halves share no value of this column; by default study.", metavar="COLUMN")
    max_references: int = setting(5000, "References, drawn at random.", least=10)


@dataclass(frozen=True)
class TwoSpecies(_SpeciesNames):
    sp1: Any
    sp2: Any
    orthologs: Any = data(_ORTHOLOGS, required=True)


@dataclass(frozen=True, kw_only=True)
class SaturationSettings(Seeded, ExpressionSettings, Output, MethodSettings, TwoSpecies):
    """The settings of ``coexpr-dask saturation``."""

    sizes: Sequence[int] | None = setting(None, "Numbers of samples; by default halving down to 5.", metavar="10,20")
    repeats: int = setting(3, "Draws at each size.", least=1)


@dataclass(frozen=True, kw_only=True)
class CompareMethodsSettings(Binning, ExpressionSettings, Output, TwoSpecies):
    """The settings of ``coexpr-dask compare-methods``."""

    measures: Sequence[str] = setting(MEASURES, "The measures to try.", choices=MEASURES)
    normalisations: Sequence[str] = setting(NORMALISATIONS, "The normalisations to try.", choices=NORMALISATIONS)
