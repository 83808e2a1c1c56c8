"""The settings of a selection by masked NMF."""

from dataclasses import dataclass
from typing import Any

from coexpr_dask.settings.fields import Settings, data, setting
from coexpr_dask.settings.shared import Calibrated, ExpressionSettings, Output


@dataclass(frozen=True)
class _GeneLists(Settings):
    targets: Any
    related: Any
    expression: Any


@dataclass(frozen=True, kw_only=True)
class SignatureSettings(Calibrated, ExpressionSettings, Output, _GeneLists):
    """The settings of ``coexpr-dask signatures``.

    TARGETS and RELATED are lists of genes. EXPRESSION is on a linear scale, and is taken as it is.
    """

    rank: int = setting(3, "The number of signatures.", least=1)
    folds: int | Any = data("A number, or a table of each sample's fold; 0 is never held out.", 10, "N|FILE", least=2)
    stop_size: int = setting(20, "Stop at this many related genes.", least=1)
    cold: bool = setting(False, "Start every fit afresh, as the original does: slower, and noisier.")
    start: Any = data("Starting values in place of random ones, as masked_nmf takes them.", flag=None)
