"""The command for single cells."""

from collections.abc import Sequence
from typing import Any

import click

from coexpr_dask.cli import options
from coexpr_dask.cli.options import comma_list, number, say


def _modules(context: click.Context, parameter: click.Parameter, rules: Sequence[str]) -> dict[str, int]:
    parts = [rule.rpartition("=") for rule in rules]
    if not all(group and module.strip().isdecimal() for group, _, module in parts):
        raise click.BadParameter("write it like monocyte=3")
    return {group.strip(): int(module) for group, _, module in parts}


@click.command()
@click.argument("cond1", metavar="INPUT")
@click.argument("cond2", required=False, metavar="[INPUT2]")
@options.out_folder
@click.option("--group", metavar="COLUMN", help="The column of obs, or of the sample sheet, with each cell's group.")
@click.option("--conditions", metavar="A,B", callback=comma_list(), help="The groups to use, or the two tables' names.")
@click.option("--regulators", metavar="FILE", help="A list of transcription factors.")
@click.option("--rankings", metavar="FILE", multiple=True, help="cisTarget rankings; may be repeated.")
@click.option("--annotations", metavar="FILE", help="The table of motifs and their transcription factors.")
@click.option("--drugs", metavar="FILE", help="A table with columns drug and gene.")
@number("--representatives", 75, "Clusters of cells in each group.")
@click.option("--power", type=float, help="The soft threshold.  [default: the lowest with a scale-free fit]")
@number("--min-module-size", 30, "Genes.")
@click.option(
    "--module", "modules", metavar="GROUP=N", multiple=True, callback=_modules, help="Use this module for it."
)
@number("--min-correlation", 0.8, "Of a co-expression edge.")
@number("--repeats", 1, "Infer this often, each time on 80% of the cells.")
@click.option("--fast", is_flag=True, help="Infer nothing: take the co-expression edges that touch a regulator.")
@options.seed
@options.no_report
@options.reads_matrix
@options.computes
def cells(**settings: Any) -> None:
    """Find each cell group's module, regulators and drugs.

    Give an .h5ad file with --group, or a genes x cells table for each of two conditions.
    """
    from coexpr_dask.jobs.cells import cell_networks

    say(f"\n{cell_networks(**settings)}\nResults are in {settings['out']}.")
