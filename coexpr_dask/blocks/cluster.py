"""Connect to a Dask cluster, or start one on this machine."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from dask.system import CPU_COUNT
from distributed import Client, LocalCluster

from coexpr_dask.errors import ResourceError


@contextmanager
def connect(scheduler: str | None, threads: int | None) -> Iterator[Client]:
    """Make a client the active one. With no scheduler, start one that listens on loopback alone."""
    with ExitStack() as stack:
        if scheduler is None:
            cluster = LocalCluster(
                n_workers=1,
                threads_per_worker=threads or CPU_COUNT,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                worker_dashboard_address="127.0.0.1:0",
                silence_logs=logging.ERROR,
            )
            client = Client(stack.enter_context(cluster))
        else:
            try:
                client = Client(scheduler_file=scheduler) if Path(scheduler).is_file() else Client(scheduler)
            except (OSError, ValueError) as error:
                raise ResourceError(f"Cannot reach the scheduler {scheduler}: {error}") from None
        yield stack.enter_context(client)
