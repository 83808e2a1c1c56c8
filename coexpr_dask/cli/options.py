"""Options that commands share. Each group turns its flags into the library's keywords."""

import functools
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import click

from coexpr_dask import names

Command = Callable[..., Any]


class InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


def together(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: functools.reduce(lambda inner, decorate: decorate(inner), reversed(decorators), command)


def choice(
    flag: str, values: Sequence[str], help_text: str, *name: str, **keywords: Any
) -> Callable[[Command], Command]:
    return click.option(flag, *name, type=click.Choice(values), show_default=True, help=help_text, **keywords)


def number(flag: str, default: float, help_text: str) -> Callable[[Command], Command]:
    """The default is only shown: the library's own applies."""
    return click.option(flag, type=type(default), help=f"{help_text}  [default: {default}]")


def comma_list(convert: Callable[[str], Any] = str) -> Callable[..., list[Any] | None]:
    def parse(context: click.Context, parameter: click.Parameter, text: str | None) -> list[Any] | None:
        try:
            return [convert(part.strip()) for part in text.split(",")] if text else None
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return parse


out_folder = click.option("--out", required=True, metavar="DIR", help="A new or empty folder for the results.")
no_report = click.option("--report/--no-report", default=True, help="Write report.html.  [default: yes]")
seed = click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="For random draws.")
n_bins = click.option("--n-bins", type=int, help="Bins for mutual information.  [default: 10]")
method = together(
    choice("--method", names.METHODS, "A correlation or mutual information, alone or normalised.  [default: pcc_mr]"),
    choice("--cor-method", names.COR_METHODS, "The correlation.  [default: pearson]"),
    n_bins,
)
cache_dir = click.option(
    "--cache-dir", metavar="DIR", help="Keep networks here, named by content, to share between runs."
)
storage = together(choice("--dtype", names.DTYPES, "How similarities are stored.  [default: uint16]"), cache_dir)
orthologs = together(
    click.option("--orthologs", required=True, metavar="FILE", help="Pairs, or OrthoFinder, Ensembl or PLAZA output."),
    click.option(
        "--species",
        "species_names",
        metavar="A,B",
        callback=comma_list(),
        help="The inputs' species in the ortholog table.  [default: found by their gene ids]",
    ),
)


def reads_expression(command: Command) -> Command:
    filters = together(
        click.option("--select", metavar="COLUMN=A,B", multiple=True, callback=_selection, help="Keep these samples."),
        click.option("--center-by", metavar="COLUMN", help="Centre each gene within each study of this column."),
        click.option("--min-expression", type=float, help="Leave out genes that stay below this (CPM for counts)."),
        click.option("--min-share", type=float, help="Share of samples that must reach it.  [default: 0.5]"),
    )
    return reads_matrix(filters(command))


def _selection(context: click.Context, parameter: click.Parameter, rules: Sequence[str]) -> dict[str, Any] | None:
    wanted: dict[str, list[str]] = {}
    for rule in rules:
        column, equals, values = rule.partition("=")
        if not equals:
            raise click.BadParameter(f"write {rule!r} like tissue=leaf,root")
        wanted.setdefault(column.strip(), []).extend(value.strip() for value in values.split(","))
    return wanted or None


def reads_matrix(command: Command) -> Command:
    @together(
        choice("--transform", names.TRANSFORMS, "How to scale the values.  [default: auto]", multiple=True),
        click.option("--transpose", is_flag=True, help="The table has samples in rows."),
        choice("--decimal", list(names.DECIMAL_MARKS), "The decimal mark, where the numbers leave it open."),
        click.option("--sheet", metavar="NAME", help="The sheet of a workbook that has several."),
        click.option("--layer", metavar="NAME", help="The layer of an .h5ad file.  [default: X]"),
        click.option("--strip-suffix", is_flag=True, help="Remove version and isoform suffixes from gene ids."),
        click.option("--id-map", metavar="FILE", multiple=True, help="Two columns: old gene id, new gene id."),
        click.option("--merge-duplicates", is_flag=True, help="Combine rows that repeat a gene id."),
        click.option(
            "--sample-sheet",
            metavar="FILE",
            multiple=True,
            help="Use only its samples. Like --id-map and --transform, give it once or once for each input.",
        ),
    )
    @functools.wraps(command)
    def convert(**flags: Any) -> Any:
        several = "orthologs" in flags or "cond2" in flags
        for name in names.PER_INPUT_OPTIONS:
            if len(flags[name]) > 1 and not several:
                raise click.UsageError(f"Give --{name.replace('_', '-')} once.")
            flags[name] = list(flags[name]) if len(flags[name]) > 1 else next(iter(flags[name]), None)
        return command(**flags)

    return convert


def computes(command: Command) -> Command:
    """Add the resource flags, set up messages and any cluster, and drop flags that were not given."""

    @together(
        click.option("--threads", type=click.IntRange(1), metavar="N", help="[default: all cores]"),
        click.option("--memory", metavar="2GB", help="Peak memory.  [default: 1GB and 250MB a thread]"),
        click.option("--scratch-dir", metavar="DIR", help="For working files.  [default: beside the output]"),
        click.option("--block-size", type=click.IntRange(1), metavar="N", help="Genes a tile.  [default: by memory]"),
        click.option("--scheduler", metavar="ADDRESS", help="Run on a Dask cluster: its address or scheduler file."),
        click.option("--tls-ca-file", metavar="PEM", help="For a tls:// scheduler: the authority's certificate,"),
        click.option("--tls-cert", metavar="PEM", help="... this client's certificate,"),
        click.option("--tls-key", metavar="PEM", help="... and its key, if that is a file of its own."),
        click.option("--worker-timeout", type=float, metavar="S", help="Seconds to wait for workers.  [default: 600]"),
        click.option("--dashboard", is_flag=True, help="Run on a local cluster, and print its dashboard's link."),
        click.option("--overwrite", is_flag=True, help="Replace our own results from other inputs or settings."),
        click.option("--quiet", is_flag=True, help="Print only warnings and errors."),
    )
    @functools.wraps(command)
    def convert(threads: int | None, scheduler: str | None, dashboard: bool, quiet: bool, **flags: Any) -> Any:
        with ExitStack() as stack:
            stack.enter_context(_messages(quiet))
            tls = [flags.pop(name) for name in ("tls_ca_file", "tls_cert", "tls_key")]
            if scheduler or dashboard or any(tls):
                from coexpr_dask.blocks.cluster import connect

                client = stack.enter_context(connect(scheduler, threads, tls))
                if dashboard:
                    click.echo(f"Dashboard: {client.dashboard_link}", err=True)
            flags |= {"n_cores": threads, "progress": not quiet}
            return command(**{name: value for name, value in flags.items() if value is not None})

    return convert


def say(text: str) -> None:
    """Print a summary, unless the user asked for quiet."""
    logging.getLogger("coexpr_dask").info("%s", text)


@contextmanager
def _messages(quiet: bool) -> Iterator[None]:
    logger = logging.getLogger("coexpr_dask")
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter())
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return ("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage()
