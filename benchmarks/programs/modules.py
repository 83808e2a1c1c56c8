"""Programs for the module benchmarks."""

import time

import numpy as np


def simulate_modules(path: str, genes: str) -> None:
    import coexpr_dask as cx

    cx.simulate_modules(int(genes), 99, n_modules=25)[0].to_csv(path, sep="\t")


def bare_symmetric_product(genes: str) -> None:
    """Print the time of n³ float32 operations, at the rate of a large general product."""
    left, right = np.random.default_rng(0).random((2, 6000, 6000), np.float32)
    out = left @ right
    started = time.perf_counter()
    for _ in range(3):
        np.matmul(left, right.T, out=out)
    print((time.perf_counter() - started) / (3 * 2 * 6000**3) * int(genes) ** 3)
