"""How long a search will take, from the speed of a small product on this machine."""

import timeit

import numpy as np

from coexpr_dask.blocks.graph import blas_threads
from coexpr_dask.settings.modules import ModuleSettings

_TRIAL_SIDE = 1024
_START_SECONDS, _REPORT_SECONDS = 1.5, 1.5
# For each cell of a genes x genes matrix, beside its products.
_FIT_SECONDS, _TOM_SECONDS, _TREE_SECONDS = 8e-9, 12e-9, 8e-9
_GAP_COST = 6  # a correlation with gaps takes so many products


def search_seconds(
    settings: ModuleSettings, shape: tuple[int, int], has_gaps: bool, resamples: int, threads: int
) -> float:
    """Return the time of a run that reuses nothing."""
    left, right = np.ones((2, _TRIAL_SIDE, _TRIAL_SIDE), np.float32)
    with blas_threads(1):
        step = min(timeit.repeat(lambda: left @ right, number=1, repeat=3)) / _TRIAL_SIDE**3
    n_genes, n_samples = shape
    correlation = n_samples * step * (_GAP_COST if has_gaps else 1)
    fit = 0 if settings.power else correlation + _FIT_SECONDS
    tom = 0.53 * n_genes * step + max(2, n_genes / 3000) * correlation + _TOM_SECONDS
    networks = resamples + (settings.bootstrap or not resamples)
    again = resamples if settings.consensus_quantile else 0
    trees = 1 + (networks if resamples and settings.bootstrap else 0)
    cell = (networks * (fit + tom) + again * tom) / threads + trees * _TREE_SECONDS
    return _START_SECONDS + _REPORT_SECONDS * settings.report + n_genes**2 * cell
