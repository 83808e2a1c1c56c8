"""Choosing the power: the lowest at which connectivity looks scale-free."""

import dataclasses
import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from coexpr_dask.blocks.engine import Engine
from coexpr_dask.blocks.jit import kernel
from coexpr_dask.blocks.matrix import TileIndex, upper_tiles
from coexpr_dask.blocks.plan import spans
from coexpr_dask.blocks.scratch import Scratch
from coexpr_dask.blocks.tiles import transposed
from coexpr_dask.modules.adjacency import Adjacency, Values
from coexpr_dask.settings.modules import Network

log = logging.getLogger(__name__)

HIGHEST_POWER = 30
R2_CUT = 0.8
LEAST_HUB_CONNECTIVITY = 3  # below it, a power has dissolved the network
_BINS = 10


def fit_powers(values: Values, network: Network, engine: Engine, scratch_parent: Path, label: str = "") -> pd.DataFrame:
    """Return the fit of every power from 1 to 30, from one pass over the upper correlation tiles."""
    k = np.zeros((HIGHEST_POWER, len(values)))

    def add(sums: Sequence[tuple[slice, Values]]) -> None:
        for genes, part in sums:
            k[:, genes] += part

    with Scratch(scratch_parent) as scratch:
        adjacency = Adjacency.store(dataclasses.replace(network, tom_type="unsigned"), values, scratch, np.float64)

        def task_bytes(size: int) -> int:
            return 24 * size**2 + 2 * adjacency.measure.tile_bytes(size)

        size = engine.block_size or engine.plan.block_size(len(values), task_bytes)
        task, tiles = partial(_sum_powers, adjacency, spans(len(values), size)), upper_tiles(len(values), size)
        engine.run(f"soft threshold{label}", task, tiles, task_bytes=task_bytes(size), collect=add)
    return pd.DataFrame([{"power": power} | _fit(one) for power, one in enumerate(k, 1)])


def lowest_fitting_power(fits: pd.DataFrame) -> int:
    """Return the lowest power from 2 whose plain r² passes the cut, or 31 if there is none."""
    fitting = fits["power"][(fits["power"] >= 2) & (fits["r2"] > R2_CUT)]
    return int(fitting.min()) if len(fitting) else HIGHEST_POWER + 1


def choose_power(fits: Sequence[pd.DataFrame], n_samples: int, network: Network, original: bool) -> tuple[int, str]:
    """Take the median over data sets, or the fallback for this many samples. Return it with the reason."""
    power = int(np.median([lowest_fitting_power(one) for one in fits]))
    where = f" in most of the {len(fits)} resamples" if len(fits) > 1 else ""
    fallback = 18 if n_samples < 20 else 16 if n_samples < 30 else 14 if n_samples < 40 else 12
    fallback //= 1 if network.network_type == "signed" else 2
    fault = ""
    if power > HIGHEST_POWER:
        fault = f"No power up to {HIGHEST_POWER} reaches a scale-free fit of {R2_CUT}{where}"
    elif power > fallback and not original:
        hub = np.median([one["max_k"][power - 1] for one in fits])
        fault = f"Power {power} fits only by leaving hardly any connections" if hub < LEAST_HUB_CONNECTIVITY else ""
    if fault:
        case = f"{n_samples} samples and network type {network.network_type}"
        log.warning("%s", reason := f"{fault}, so {fallback} is used: the fallback for {case}.")
        return fallback, reason
    which = f"the median over {len(fits)} resamples of the lowest" if len(fits) > 1 else "the lowest"
    reason = f"Power {power} is {which} with a scale-free fit above {R2_CUT}."
    if np.median([one["slope"][power - 1] for one in fits]) > 0:
        reason += " The fit's slope is positive there, which is not scale-free: look for a batch effect or set --power."
        log.warning("%s", reason)
    else:
        log.info("%s", reason)
    return power, reason


def _fit(k: Values) -> dict[str, float]:
    edges = np.linspace(k.min(), k.max(), _BINS + 1)
    bins = np.searchsorted(edges[1:-1], k)
    counts = np.bincount(bins, minlength=_BINS)
    means = np.bincount(bins, k, _BINS) / np.maximum(counts, 1)
    x = np.where(means > 0, means, (edges[:-1] + edges[1:]) / 2)
    y = np.log10(counts / len(k) + 1e-9)  # empty bins stay in the fit, as in R
    fit = dict.fromkeys(("r2", "slope", "truncated_r2"), np.nan)
    if edges[-1] > edges[0] and np.ptp(y) > 0:
        fit["r2"], fit["slope"] = _regress(y, np.log10(x))
        fit["truncated_r2"] = 1 - (1 - _regress(y, np.log10(x), x / x.max())[0]) * (_BINS - 1) / (_BINS - 3)
    return fit | {"mean_k": k.mean(), "median_k": float(np.median(k)), "max_k": k.max()}


def _regress(y: Values, *predictors: Values) -> tuple[float, float]:
    """Return R² and the first predictor's slope."""
    design = np.column_stack([*predictors, np.ones(len(y))])
    slopes = np.linalg.lstsq(design, y)[0]
    return float(1 - np.var(y - design @ slopes) / np.var(y)), float(slopes[0])


def _sum_powers(adjacency: Adjacency, blocks: Sequence[slice], tile: TileIndex) -> list[tuple[slice, Values]]:
    """Return what a tile adds to the connectivity of its genes, as powers x genes."""
    rows, columns = blocks[tile[0]], blocks[tile[1]]
    base = adjacency.between(rows, columns, 1).astype(np.float64, copy=False)
    sums = [(columns, _column_sums_of_powers(base))]
    return sums if rows == columns else [*sums, (rows, _column_sums_of_powers(transposed(base)))]


@kernel
def _column_sums_of_powers(base: NDArray[np.float64]) -> NDArray[np.float64]:
    sums = np.zeros((HIGHEST_POWER, base.shape[1]))
    raised = np.empty(base.shape[1])
    for row in range(len(base)):
        line = base[row]
        raised[:] = 1
        for power in range(0, HIGHEST_POWER, 2):
            odd, even = sums[power], sums[power + 1]
            for j in range(len(line)):
                value = raised[j] * line[j]
                odd[j] += value
                raised[j] = value * line[j]
                even[j] += raised[j]
    return sums
