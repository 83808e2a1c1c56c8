"""The command that finds modules."""

from typing import Any

import click

from coexpr_dask import names
from coexpr_dask.cli import options
from coexpr_dask.cli.options import choice, number, say


@click.command()
@click.argument("expr")
@options.out_folder
@click.option("--power", type=float, help="The soft threshold.  [default: the lowest with a scale-free fit]")
@click.option("--resamples", type=click.IntRange(0), help="Take the consensus of this many subsets of the samples.")
@click.option("--min-kme", type=float, help="Leave out genes whose kME with their module is lower, such as 0.5.")
@click.option("--traits", metavar="FILE", help="A table of samples, to test the modules against.")
@click.option("--gmt", "gene_sets", metavar="FILE", multiple=True, help="Gene sets to test; may be repeated.")
@click.option("--conservation", metavar="FILE", help="A conservation.tsv, to summarise by module.")
@choice("--network-type", names.NETWORK_TYPES, "How correlations become adjacency.  [default: signed]")
@choice("--tom-type", names.TOM_TYPES, "It matters only for unsigned networks.  [default: signed]")
@choice("--tom-denom", names.TOM_DENOMINATORS, "Of the two genes' connectivities.  [default: min]")
@choice("--cor-method", names.MODULE_COR_METHODS, "The correlation.  [default: pearson]")
@number("--max-p-outliers", 1.0, "For bicor: the share of samples on each side that may be outliers.")
@number("--min-module-size", 30, "Genes.")
@number("--deep-split", 2, "From 0 to 4; higher gives more, smaller modules.")
@number("--detect-cut-height", 0.995, "The top of the tree that is searched.")
@click.option("--pam-stage/--no-pam-stage", default=True, help="Give leftover genes to near modules.  [default: yes]")
@click.option("--pam-respects-dendro", is_flag=True, help="... but only to modules on their own branch.")
@number("--min-core-kme", 0.5, "A module needs a core of genes above this.")
@number("--min-kme-to-stay", 0.2, "Weaker genes are trimmed before merging.")
@number("--reassign-threshold", 1e-6, "The ratio of p-values at which a gene changes module.")
@number("--merge-cut-height", 0.25, "Modules merge up to this distance between eigengenes.")
@number("--resample-share", 0.66, "Of the samples, in each resample.")
@number("--consensus-quantile", 0.0, "Over the resamples; 0 is the minimum.")
@click.option(
    "--calibrate/--no-calibrate", default=True, help="Bring each resample's TOM to one scale.  [default: yes]"
)
@click.option(
    "--bootstrap/--no-bootstrap", default=True, help="Also cluster each resample, for stability.  [default: yes]"
)
@click.option("--balance", metavar="COLUMN", help="Draw equally many samples from each group of this column.")
@click.option("--per-group", type=int, help="How many.  [default: as many as the smallest group has]")
@click.option("--outlier-sd", type=float, help="Drop samples this far out on PC1 or PC2, such as 3.")
@click.option("--batch", metavar="COLUMN", help="Remove this column's batch effects with ComBat.")
@click.option("--size-factors", is_flag=True, help="Scale counts by DESeq2's size factors, not to CPM.")
@options.cache_dir
@options.seed
@options.no_report
@options.reads_expression
@options.computes
def modules(expr: str, out: str, **settings: Any) -> None:
    """Find co-expression modules (WGCNA), on all genes in one block."""
    from coexpr_dask.jobs.modules import find_modules

    say(f"\n{find_modules(expr, out, **settings)}\nResults are in {out}.")
