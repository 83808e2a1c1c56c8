"""What a comparison is expected to take, from a short trial on this machine."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from coexpr_dask.blocks.graph import blas_threads
from coexpr_dask.conservation.matching import Matched
from coexpr_dask.io.orthologs import GENES
from coexpr_dask.similarity.build import Build

_TRIAL_GENES = 512
# Core-seconds for each element of a similarity matrix, beside the measure itself.
_STORE_SECONDS = {"none": 3e-9, "mr": 7e-9, "mr_rising": 9e-9, "clr": 9e-9}


def build_seconds(build: Build) -> float:
    """Return core-seconds."""
    if build.reused:
        return 0
    genes = build.prepared.genes
    vectors = build.measure.vectors(next(build.prepared.blocks(genes[:_TRIAL_GENES], _TRIAL_GENES, 0)))
    out = np.empty((len(vectors), len(vectors)), np.float32)
    each = _seconds(lambda: build.measure.tile(vectors, vectors.copy(), out)) / out.size
    normalisation = build.method.normalisation_name
    once = normalisation == "none" or build.measure.is_costly
    return len(genes) ** 2 * ((each / 2 if once else each) + _STORE_SECONDS[normalisation])


def background_seconds(matched: Matched, sizes: Sequence[int], rank: int | None) -> float:
    """Return core-seconds, for a screen of this rank or for the full product."""
    left, right = np.ones((2, 1024, 1024), np.float32)
    unscored = [size - matched.pairs[column].nunique() for size, column in zip(sizes, GENES, strict=True)]
    products = (sizes[0] * sizes[1] - unscored[0] * unscored[1]) * len(matched.references)
    if rank:  # screening, projecting and rechecking, the last as the products that take as long
        scored = sum(sizes) - sum(unscored)
        products = 1.5 * rank * scored * max(sizes) + len(matched.references) * (3 * rank * sum(sizes) + 600 * scored)
    return 1.1 * products * _seconds(lambda: left @ right) / 1024**3


def _seconds(work: Callable[[], object]) -> float:
    times = []
    with blas_threads(1):
        for _ in range(3):
            started = time.perf_counter()
            work()
            times.append(time.perf_counter() - started)
    return min(times)
