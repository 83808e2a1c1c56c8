"""The settings of a test of module preservation."""

from dataclasses import dataclass
from typing import Any

from coexpr_dask.measures import PRODUCT_CORRELATIONS
from coexpr_dask.settings.conservation import ManySpecies
from coexpr_dask.settings.fields import data, setting
from coexpr_dask.settings.shared import ExpressionSettings, Output, Seeded


@dataclass(frozen=True, kw_only=True)
class PreservationSettings(Seeded, ManySpecies, ExpressionSettings, Output):
    """The settings of ``coexpr-dask preservation``.

    The first DATA is the reference, in which the modules were found. The others are the test sets.
    """

    species: Any = data("", (), flag="DATA", repeated=True, required=True)
    modules: Any = data("The reference's modules: a table of genes, or the folder of a modules run.", required=True)
    test_modules: Any = data("Each test set's own modules, for a table of their overlap.", (), repeated=True)
    strict: bool = setting(False, "Use only 1:1 orthologs, not one pair from every group.")
    network_type: str = setting(
        "signed", "How correlations become adjacency.", choices=("signed", "unsigned", "hybrid")
    )
    power: float | None = setting(None, "Of the adjacency; by default 12 if signed, and else 6.", least=1, most=50)
    cor_method: str = setting("pearson", "The correlation.", choices=PRODUCT_CORRELATIONS)
    permutations: int = setting(1000, "Random draws of genes.", least=2, most=1_000_000)
    max_module_size: int = setting(1000, "A larger module is represented by so many random genes.", least=10)
    quality: bool = setting(False, "Also score each module's density in the reference itself.")
    alpha: float = setting(0.05, "The significance level.", above=0, most=1)
    given_permutations: Any = data(
        "In place of random draws: a DataFrame indexed by gene, whose columns give the row, from 1, that each takes.",
        flag=None,
    )
