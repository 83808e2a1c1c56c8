"""The command of a registered analysis."""

import inspect
import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import click

from coexpr_dask.cli.options import keywords, parameters
from coexpr_dask.settings.register import Registration

log = logging.getLogger("coexpr_dask")

# In Python these are `plan_analysis`, a distributed Client, and the logger.
_SESSION_OPTIONS = [
    click.Option(["--dry-run"], is_flag=True, help="Check the inputs, and say what the run is expected to take."),
    click.Option(["--scheduler"], metavar="ADDRESS", help="Run on a Dask cluster: its address or scheduler file."),
    click.Option(["--tls-ca-file"], metavar="PEM", help="For a tls:// scheduler: the authority's certificate,"),
    click.Option(["--tls-cert"], metavar="PEM", help="... this client's certificate,"),
    click.Option(["--tls-key"], metavar="PEM", help="... and its key, if that is a file of its own."),
    click.Option(["--dashboard"], is_flag=True, help="Run on a local cluster, and print its dashboard's link."),
    click.Option(["--quiet"], is_flag=True, help="Print only warnings and errors."),
]


def analysis_command(name: str, entry: Registration) -> click.Command:
    kind = entry.settings

    def run(dry_run: bool, scheduler: str | None, dashboard: bool, quiet: bool, **flags: Any) -> None:
        settings: Any = kind(**keywords(kind, flags) | {"progress": not quiet})
        if "store" in flags and not (settings.store or flags.get("cache_dir")):
            raise click.UsageError("Missing option '--out' (or '--cache-dir').")
        from coexpr_dask.runs.runner import plan_analysis, run_analysis

        with _messages(quiet), ExitStack() as stack:
            tls = [flags[name] for name in ("tls_ca_file", "tls_cert", "tls_key")]
            if scheduler or dashboard or any(tls):
                from coexpr_dask.blocks.cluster import connect

                client = stack.enter_context(connect(scheduler, settings.n_cores, tls))
                if dashboard:
                    click.echo(f"Dashboard: {client.dashboard_link}", err=True)
            if dry_run:
                click.echo("\n".join(_plan_lines(plan_analysis(settings))))
            elif out := getattr(settings, "out", None):
                log.info("\n%s\nResults are in %s.", run_analysis(settings), out)
            else:
                log.info("%s", str(run_analysis(settings)).strip("<>"))

    text = "\n\n".join([entry.summary, *str(inspect.getdoc(kind)).split("\n\n")[1:]])
    return click.Command(name, callback=run, params=[*parameters(kind), *_SESSION_OPTIONS], help=text)


def _plan_lines(plan: dict[str, Any]) -> Iterator[str]:
    from coexpr_dask.blocks.plan import format_bytes

    for one in plan["inputs"]:
        sizes = [f"{one[f'n_{noun}']:,} {noun}" for noun in ("genes", "samples", "cells") if f"n_{noun}" in one]
        sizes += [f"{one['n_left_out']:,} genes left out"] if "n_left_out" in one else []
        sizes += [f"transform {one['transform']}"] if "transform" in one else []
        network = f"; network {'to reuse' if one['reused'] else 'to build'}" if "reused" in one else ""
        yield f"{one.get('species') or one['source']}: {', '.join(sizes)}{network}"
        if samples := one.get("samples"):
            yield f"  {', '.join(samples if len(samples) <= 60 else [*samples[:30], '...', *samples[-30:]])}"
    for pair in plan.get("comparisons", ()):
        yield f"\n{' v '.join(pair['species'])}"
        for name, found, listed in zip(pair["species"], pair["ids_found"], pair["ids_listed"], strict=True):
            yield f"  id overlap       {found:,} of {listed:,} ortholog ids of {name} ({found / listed:.0%})"
        types = ", ".join(f"{label} {count:,}" for label, count in pair["pairs_by_type"].items())
        yield f"  pairs to score   {sum(pair['pairs_by_type'].values()):,} of {pair['pairs_listed']:,}: {types}"
        yield f"  reference pairs  {pair['references']:,}"
    needs = [f"{name} {format_bytes(plan[f'{name}_bytes'])}" for name in ("memory", "disk")]
    if seconds := plan.get("seconds"):
        needs.append(f"time {seconds:.0f} s" if seconds < 120 else f"time {seconds / 60:,.0f} min")
    yield f"\nExpected on {plan['threads']} threads: {', '.join(needs)}"


@contextmanager
def _messages(quiet: bool) -> Iterator[None]:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter())
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return ("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage()
