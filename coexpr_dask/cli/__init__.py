"""The command line: flags in, one library call, a summary out.

The library is imported inside each command, so that help is instant.
"""

import atexit
import gc
import os
import sys

import click

from coexpr_dask._version import __version__
from coexpr_dask.blocks.allotment import allotted_cores
from coexpr_dask.cli import stores
from coexpr_dask.errors import CoexprError
from coexpr_dask.settings.register import ANALYSES


class _Registered(click.Group):
    """A command for each registered analysis whose name begins with ``prefix``, made when it is asked for."""

    prefix = ""

    def list_commands(self, ctx: click.Context) -> list[str]:
        names = (name.removeprefix(self.prefix).split()[0] for name in ANALYSES if name.startswith(self.prefix))
        return list(dict.fromkeys([*names, *self.commands]))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if (entry := ANALYSES.get(self.prefix + cmd_name)) is None:
            return self.commands.get(cmd_name)
        from coexpr_dask.cli.analyses import analysis_command

        return analysis_command(cmd_name, entry)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List each summary whole. Click would cut it to one line."""
        with formatter.section("Commands"):
            formatter.write_dl([(name, self._summary(name)) for name in self.list_commands(ctx)])

    def _summary(self, name: str) -> str:
        entry = ANALYSES.get(self.prefix + name)
        return entry.summary if entry else str(self.commands[name].help).partition("\n")[0]


class _DiffCommands(_Registered):
    """Find gene pairs whose co-expression differs between two conditions.

    Each method takes two genes x samples tables, or one with --sample-sheet and --group.
    """

    prefix = "diff "


class _Commands(_Registered):
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except Exception as error:
            # The S3 client's errors (no credentials, no connection) have no base in common with OSError.
            if not isinstance(error, CoexprError | OSError) and not type(error).__module__.startswith("botocore"):
                raise
            advice = "" if isinstance(error, CoexprError) else "\nMend that, then run the same command to resume."
            click.echo(f"Error: {error}{advice}", err=True)
            sys.exit(2)
        except KeyboardInterrupt:
            click.echo("\nInterrupted. Run the same command again to resume.", err=True)
            sys.exit(130)


@click.group(
    cls=_Commands,
    commands=[_DiffCommands("diff", help=_DiffCommands.__doc__), *stores.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="coexpr-dask")
def main() -> None:
    """Gene co-expression analysis at whole-genome size. Try: coexpr-dask demo"""
    if cores := allotted_cores():  # BLAS and Arrow read this as they load, and would take the whole node
        os.environ.setdefault("OMP_NUM_THREADS", str(cores))
    gc.set_threshold(100_000)  # imports make many objects and no garbage; searching them costs a tenth of a small run
    atexit.register(gc.freeze)  # or they are all searched once more, on the way out
