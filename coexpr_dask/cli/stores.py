"""The quick commands, which look into results, stores and caches."""

import sys
from collections.abc import Callable

import click

from coexpr_dask.errors import DamagedStoreError
from coexpr_dask.measures import METHODS


@click.command()
@click.argument("store", metavar="SIM.zarr")
@click.argument("gene")
@click.option("--top", type=click.IntRange(1), default=20, show_default=True, help="How many.")
def neighbors(store: str, gene: str, top: int) -> None:
    """Print a gene's most similar genes, as TSV."""
    from coexpr_dask.io.tsv import write_tsv
    from coexpr_dask.similarity.network import open_similarity

    write_tsv(open_similarity(store).neighbors(gene, top), sys.stdout.buffer)


def _of_one_gene(function: Callable[..., None]) -> click.Command:
    """Make a command that looks a gene up in the folder of a comparison."""
    parameters = [
        click.Argument(["results"]),
        click.Argument(["gene"]),
        click.Option(
            ["--top"], type=click.IntRange(1), default=50, show_default=True, help="How many in each species."
        ),
        click.Option(
            ["--species"],
            metavar="A,B",
            callback=lambda _, __, text: text and [one.strip() for one in text.split(",")],
            help="The gene's own species and, optionally, the others to show.",
        ),
    ]
    about = "RESULTS is the folder of a run of compare, and GENE an id or a symbol."
    return click.command(params=parameters, epilog=about)(function)


@_of_one_gene
@click.option("--conserved-neighbors", is_flag=True, help="List those instead, after compare --neighborhoods.")
def partners(results: str, gene: str, top: int, species: list[str] | None, conserved_neighbors: bool) -> None:
    """Print a gene's top partners in each species, marked kept, lost or gained."""
    from coexpr_dask.conservation import partners as lookup
    from coexpr_dask.io.tsv import write_tsv

    if conserved_neighbors:
        write_tsv(lookup.conserved_neighbors(results, gene, species), sys.stdout.buffer)
    else:
        write_tsv(lookup.partners(results, gene, top, species), sys.stdout.buffer)


@_of_one_gene
def counterparts(results: str, gene: str, top: int, species: list[str] | None) -> None:
    """Print the genes of other species whose co-expression is most like a gene's."""
    from coexpr_dask.conservation.counterparts import counterparts
    from coexpr_dask.io.tsv import write_tsv

    write_tsv(counterparts(results, gene, top, species), sys.stdout.buffer)


@click.command()
@click.argument("store")
@click.option("--verify", is_flag=True, help="Read every chunk and check it.")
def info(store: str, verify: bool) -> None:
    """Describe an expression or similarity store."""
    from coexpr_dask.jobs.stores import describe_store, verify_store

    for name, value in describe_store(store).items():
        click.echo(f"{name:<16}{value}")
    if verify:
        if faults := verify_store(store):
            more = f"\n... and {len(faults) - 20:,} more." if len(faults) > 20 else ""
            raise DamagedStoreError("\n".join(faults[:20]) + more)
        click.echo(f"{'verified':<16}every chunk is intact")


@click.command("cache-list")
@click.argument("cache_dir")
def cache_list(cache_dir: str) -> None:
    """List the networks in a cache folder, as TSV."""
    from coexpr_dask.io.tsv import write_tsv
    from coexpr_dask.similarity.cache import cache_list

    write_tsv(cache_list(cache_dir), sys.stdout.buffer)


@click.command("cache-clear")
@click.argument("cache_dir")
@click.option("--method", type=click.Choice([*METHODS, "tom"]), help="Only networks of this method.")
def cache_clear(cache_dir: str, method: str | None) -> None:
    """Delete the networks in a cache folder, and nothing else."""
    from coexpr_dask.similarity.cache import cache_clear

    click.echo(f"Stores deleted: {cache_clear(cache_dir, method)}", err=True)


COMMANDS = [partners, counterparts, neighbors, info, cache_list, cache_clear]
