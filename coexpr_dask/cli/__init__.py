"""The command line: flags in, one library call, a summary out.

The library is imported inside each command, so that help is instant.
"""

import atexit
import gc
import sys

import click

from coexpr_dask._version import __version__
from coexpr_dask.cli import cells, conservation, differential, modules, signatures, stores
from coexpr_dask.cli.options import InOrder
from coexpr_dask.errors import CoexprError


class _Commands(InOrder):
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
    commands=[
        *conservation.COMMANDS,
        modules.modules,
        differential.diff,
        signatures.signatures,
        cells.cells,
        *stores.COMMANDS,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="coexpr-dask")
def main() -> None:
    """Gene co-expression analysis at whole-genome size. Try: coexpr-dask demo"""
    gc.set_threshold(100_000)  # imports make many objects and no garbage; searching them costs a tenth of a small run
    atexit.register(gc.freeze)  # or they are all searched once more, on the way out
