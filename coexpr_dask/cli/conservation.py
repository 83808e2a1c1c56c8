"""Commands that score conservation."""

from typing import Any

import click

from coexpr_dask import names
from coexpr_dask.cli import options
from coexpr_dask.cli.options import choice, comma_list, say


@click.command()
@click.option("--out", default="coexpr-demo", show_default=True, metavar="DIR", help="A new or empty folder.")
@click.option("--genes", "n_genes", type=click.IntRange(100), default=3000, show_default=True, help="In each species.")
@options.seed
@options.no_report
@options.computes
def demo(out: str, **settings: Any) -> None:
    """Simulate two species, compare them, and say what was recovered."""
    from coexpr_dask.jobs.demo import run_demo

    comparison, recovered = run_demo(out, **settings)
    say(f"\n{comparison.pairs[0].verdict}")
    for planted, label in ((True, "conserved"), (False, "diverged")):
        significant, total = recovered[planted]
        say(f"Planted as {label}: {significant:,} of {total:,} pairs are significant ({significant / total:.0%}).")
    say(f"Results are in {out}; the simulated files, in the layout that compare reads, are in {out}/inputs.")


@click.command()
@click.argument("species", nargs=-1, required=True, metavar="SP1 SP2 [SP3 ...]")
@options.orthologs
@options.out_folder
@options.method
@choice("--multicopy", names.STRATEGIES, "Which pairs of duplicated genes to keep.", default="all_pairs")
@choice("--collapse", names.MULTICOPY_SPECIES, "For polyploids: take this species' best copies as references too.")
@click.option("--max-copy-number", type=int, default=2, show_default=True, help="The most copies to collapse.")
@click.option("--all-references", is_flag=True, help="Take all pairs as the reference, not only the 1:1.")
@choice("--self-diagonal", names.DIAGONAL_RULES, "Where a gene meets itself.", "handle_self_diagonal", default="mean")
@click.option("--genome-background/--no-genome-background", default=True, help="Gives p-values.  [default: yes]")
@click.option("--directional", is_flag=True, help="Also rank each pair among those that share a gene.")
@click.option("--alpha", type=float, default=0.05, show_default=True, help="Significance level.")
@choice("--p-adjust", names.P_ADJUST_METHODS, "Correction for multiple testing.", "p_adjust_method", default="BH")
@click.option("--dry-run", is_flag=True, help="Check the inputs, and say what the run is expected to take.")
@options.no_report
@options.storage
@options.reads_expression
@options.computes
def compare(species: tuple[str, ...], all_references: bool, dry_run: bool, **settings: Any) -> None:
    """Score how well each ortholog's co-expression is conserved.

    Each species is an expression file, an expression store or a finished similarity store.
    """
    from coexpr_dask.jobs import compare as job

    if dry_run:
        _print_plan(job.plan_comparison(*species, use_only_1to1=not all_references, **settings))
    else:
        comparison = job.compare(*species, use_only_1to1=not all_references, **settings)
        say(f"\n{comparison}\nResults are in {settings['out']}.")


def _print_plan(plan: dict[str, Any]) -> None:
    from coexpr_dask.blocks.plan import format_bytes

    for one in plan["inputs"]:
        click.echo(
            f"{one['species']}: {one['n_genes']:,} genes ({one['n_left_out']:,} more left out), {one['n_samples']:,} "
            f"samples, transform {one['transform']}; network {'to reuse' if one['reused'] else 'to build'}"
        )
    for pair in plan["comparisons"]:
        click.echo(f"\n{' v '.join(pair['species'])}")
        for name, found, listed in zip(pair["species"], pair["ids_found"], pair["ids_listed"], strict=True):
            click.echo(f"  id overlap       {found:,} of {listed:,} ortholog ids of {name} ({found / listed:.0%})")
        by_type = pair["pairs_by_type"]
        types = ", ".join(f"{label} {count:,}" for label, count in by_type.items())
        click.echo(f"  pairs to score   {sum(by_type.values()):,} of {pair['pairs_listed']:,}: {types}")
        click.echo(f"  reference pairs  {pair['references']:,}")
    seconds = plan["seconds"]
    click.echo(
        f"\nExpected on {plan['threads']} threads: memory {format_bytes(plan['memory_bytes'])}, "
        f"disk {format_bytes(plan['disk_bytes'])}, "
        f"time {f'{seconds:.0f} s' if seconds < 120 else f'{seconds / 60:,.0f} min'}"
    )


@click.command("split-half")
@click.argument("expr")
@options.out_folder
@click.option("--study", metavar="COLUMN", help="The halves share no value of this column.  [default: study]")
@click.option("--max-references", type=click.IntRange(10), default=5000, show_default=True, help="Drawn at random.")
@options.method
@options.seed
@options.no_report
@options.reads_expression
@options.computes
def split_half(expr: str, **settings: Any) -> None:
    """Score one species against itself: the ceiling that sampling allows."""
    table = _control("split_half", [expr], settings)
    say(f"Median genome_logORS of {len(table):,} genes: {table['genome_logORS'].median():.2f}")


@click.command()
@click.argument("sp1")
@click.argument("sp2")
@options.orthologs
@options.out_folder
@click.option("--sizes", metavar="10,20,40", callback=comma_list(int), help="Numbers of samples.  [default: halving]")
@click.option("--repeats", type=click.IntRange(1), default=3, show_default=True, help="Draws at each size.")
@options.method
@options.seed
@options.no_report
@options.reads_expression
@options.computes
def saturation(sp1: str, sp2: str, orthologs: str, **settings: Any) -> None:
    """Show how the score rises with the number of samples."""
    _control("saturation", [sp1, sp2, orthologs], settings)


@click.command("compare-methods")
@click.argument("sp1")
@click.argument("sp2")
@options.orthologs
@options.out_folder
@click.option("--measures", metavar=",".join(names.MEASURES), callback=comma_list(), help="[default: all]")
@click.option("--normalisations", metavar=",".join(names.NORMALISATIONS), callback=comma_list(), help="[default: all]")
@options.n_bins
@options.no_report
@options.reads_expression
@options.computes
def compare_methods(sp1: str, sp2: str, orthologs: str, **settings: Any) -> None:
    """Score the 1:1 pairs under each measure and normalisation."""
    _control("compare_methods", [sp1, sp2, orthologs], settings)


def _control(name: str, inputs: list[str], settings: dict[str, Any]) -> Any:
    from coexpr_dask.jobs.controls import run_control

    table = run_control(name, inputs, **settings)
    say(f"Results are in {settings['out']}.")
    return table


COMMANDS = [demo, compare, split_half, saturation, compare_methods]
