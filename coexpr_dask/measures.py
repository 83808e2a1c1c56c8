"""The register of correlations. It imports none of them, so that the command line's help is instant."""

import dataclasses
import pkgutil
from typing import Any

from coexpr_dask.errors import require_choice

# Name -> class. Those that are matrix products also serve modules and conditions.
PRODUCT_CORRELATIONS = {
    "pearson": "coexpr_dask.similarity.correlation:Pearson",
    "spearman": "coexpr_dask.similarity.correlation:Spearman",
    "bicor": "coexpr_dask.similarity.correlation:Bicor",
}
CORRELATIONS = PRODUCT_CORRELATIONS | {"kendall": "coexpr_dask.similarity.counting:Kendall"}


def make_correlation(name: str, n_samples: int, has_gaps: bool, *, product: bool = False, **options: Any) -> Any:
    """Return the `Measure` of that name, with those of ``options`` that it has a field for.

    With ``product``, only a `Product` will do.
    """
    register = PRODUCT_CORRELATIONS if product else CORRELATIONS
    require_choice("cor_method", name, register)
    measure = pkgutil.resolve_name(register[name])
    own = {field.name: options[field.name] for field in dataclasses.fields(measure) if field.name in options}
    return measure(n_samples, has_gaps, **own)


# A measure, which is a correlation (pcc) or mutual information (mi), and its normalisation.
METHODS = ("pcc_mr", "pcc", "pcc_clr", "pcc_mr_rising", "mi_clr", "mi_mr", "mi")
