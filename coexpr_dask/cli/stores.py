"""Commands that make, read and manage stores."""

import sys
from typing import Any

import click

from coexpr_dask import names
from coexpr_dask.cli import options
from coexpr_dask.cli.options import say
from coexpr_dask.errors import DamagedStoreError


@click.command()
@click.argument("file")
@click.option("--out", required=True, metavar="EXPR.zarr", help="The store to write.")
@options.reads_expression
@options.computes
def ingest(file: str, out: str, **settings: Any) -> None:
    """Read an expression table into a store."""
    from coexpr_dask.io.ingest import ingest

    say(repr(ingest(file, out, **settings)).strip("<>"))


@click.command()
@click.argument("expr")
@click.option("--out", "store", metavar="SIM.zarr", help="The store to write, unless --cache-dir is given.")
@options.method
@click.option("--first", metavar="ORTHOLOGS", help="Lay this table's genes out first, so that CCS reads less.")
@click.option("--keep-ranks", is_flag=True, help="Also store the exact ranks behind a mutual rank.")
@options.storage
@options.reads_expression
@options.computes
def similarity(expr: str, **settings: Any) -> None:
    """Build one species' genes x genes similarity store."""
    if "store" not in settings and "cache_dir" not in settings:
        raise click.UsageError("Missing option '--out' (or '--cache-dir').")
    from coexpr_dask.similarity.api import calculate_similarity

    say(repr(calculate_similarity(expr, **settings)).strip("<>"))


@click.command()
@click.argument("store", metavar="SIM.zarr")
@click.argument("gene")
@click.option("--top", type=click.IntRange(1), default=20, show_default=True, help="How many.")
def neighbors(store: str, gene: str, top: int) -> None:
    """Print a gene's most similar genes, as TSV."""
    from coexpr_dask.io.tsv import write_tsv
    from coexpr_dask.similarity.api import open_similarity

    write_tsv(open_similarity(store).neighbors(gene, top), sys.stdout.buffer)


@click.command()
@click.argument("store", metavar="SIM.zarr")
@click.option("--out", required=True, metavar="FILE", help="Ending in .tsv, .tsv.gz, .parquet or .graphml.")
@click.option("--top", type=click.IntRange(1), help="Each gene's best partners.  [default: 10 without --threshold]")
@click.option("--threshold", type=float, help="Pairs at or above this similarity.")
@click.option("--max-edges", type=click.IntRange(1), help="Refuse a longer list.  [default: 10 million]")
@options.computes
def edges(store: str, out: str, overwrite: bool, **settings: Any) -> None:
    """Write a network's strongest edges to a file."""
    from coexpr_dask.io.network_files import check_edge_file, write_edges
    from coexpr_dask.similarity.api import open_similarity

    check_edge_file(out)
    if "threshold" not in settings:
        settings.setdefault("top", 10)
    table = open_similarity(store).edges(**settings)
    write_edges(table, out, overwrite=overwrite)
    say(f"{len(table):,} edges are in {out}.")


@click.command()
@click.argument("store")
@click.option("--verify", is_flag=True, help="Read every chunk and check it.")
def info(store: str, verify: bool) -> None:
    """Describe an expression or similarity store."""
    from coexpr_dask.jobs.inspect import describe_store, verify_store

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
@options.choice("--method", (*names.METHODS, "tom"), "Only networks of this method.")
def cache_clear(cache_dir: str, method: str | None) -> None:
    """Delete the networks in a cache folder, and nothing else."""
    from coexpr_dask.similarity.cache import cache_clear

    click.echo(f"Stores deleted: {cache_clear(cache_dir, method)}", err=True)


COMMANDS = [ingest, similarity, neighbors, edges, info, cache_list, cache_clear]
