"""Simulate two species, compare them, and set the result against the planted truth."""

from typing import Any

from coexpr_dask.blocks.locations import PathLike
from coexpr_dask.conservation.comparison import Comparison
from coexpr_dask.jobs.compare import compare
from coexpr_dask.simulate.species import simulate_species


def run_demo(out: PathLike, n_genes: int, seed: int, **settings: Any) -> tuple[Comparison, dict[bool, tuple[int, int]]]:
    """Return the comparison and, for conserved and for diverged pairs, how many are significant of how many."""
    simulation = simulate_species(n_genes, seed=seed)
    inputs = {f"inputs/sp{n}.tsv": table.reset_index() for n, table in enumerate(simulation.expression, 1)}
    inputs |= {"inputs/orthologs.tsv": simulation.orthologs, "inputs/truth.tsv": simulation.truth}
    comparison = compare(*simulation.expression, simulation.orthologs, out=out, extra_tables=inputs, **settings)
    table = comparison.conservation.merge(simulation.truth)
    found = {planted: table["significant"][table["conserved"] == planted] for planted in (True, False)}
    return comparison, {planted: (int(calls.sum()), len(calls)) for planted, calls in found.items()}
