"""The command that selects genes by masked NMF."""

from typing import Any

import click

from coexpr_dask.cli import options
from coexpr_dask.cli.options import number, say


@click.command()
@click.argument("targets")
@click.argument("related")
@click.argument("expr")
@options.out_folder
@number("--rank", 3, "The number of signatures.")
@click.option("--folds", default="10", show_default=True, metavar="N|FILE", help="A number, or each sample's fold.")
@number("--stop-size", 20, "Stop at this many related genes.")
@click.option("--cold", is_flag=True, help="Start every fit afresh, as the original does: slower, and noisier.")
@options.seed
@options.no_report
@options.reads_expression
@options.computes
def signatures(targets: str, related: str, expr: str, out: str, folds: str, **settings: Any) -> None:
    """Choose the related genes from which NMF best predicts the targets.

    TARGETS and RELATED are lists of genes. EXPR is on a linear scale, and is taken as it is.
    """
    if folds.replace(".", "").lstrip("-").isdecimal() and not folds.isdecimal():
        raise click.BadParameter("it must be a whole number, or a file", param_hint="--folds")
    from coexpr_dask.jobs.signatures import find_signatures

    result = find_signatures(targets, related, expr, out, folds=int(folds) if folds.isdecimal() else folds, **settings)
    say(f"\n{result}\nResults are in {out}.")
