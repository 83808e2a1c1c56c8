"""Run a stage, a list of independent tasks, on Dask: on threads, or on a distributed client if one is active."""

import logging
import os
import sys
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack

import dask.threaded
from dask.system import CPU_COUNT
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from coexpr_dask.blocks.files import PathLike, local_path
from coexpr_dask.blocks.journal import Journal
from coexpr_dask.blocks.plan import PROCESS_BYTES, MemoryPlan
from coexpr_dask.errors import InputError, ResourceError

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger(__name__)

Item = TypeVar("Item")
_WORKER_WAIT_SECONDS = 600
_WORKER_SHARE = 0.7  # Dask pauses a worker at 80% of its limit


class Resources(TypedDict, total=False):
    """Keywords that every computing function accepts. None of them changes a result."""

    n_cores: int | None  # threads; default: all that the job may use
    memory: int | str | None  # peak for the whole process, such as "2GB"
    scratch_dir: PathLike | None  # for working files; default: beside the output, else the working folder
    progress: bool | None  # default: in a terminal or a notebook
    block_size: int | None  # genes along a tile's side; default: from the memory plan


class Engine:
    """The resources of one job. ``plan`` sizes its tasks, ``local_plan`` the work done in this process."""

    def __init__(self, **resources: Unpack[Resources]) -> None:
        if unknown := resources.keys() - Resources.__annotations__.keys():
            raise TypeError(f"Unexpected keyword argument {min(unknown)!r}")
        for option in ("n_cores", "block_size"):
            if (value := resources.get(option)) is not None and not (isinstance(value, int) and value > 0):
                raise InputError(f"{option} must be a positive whole number; got {value!r}.")
        scratch_dir = resources.get("scratch_dir") or os.environ.get("COEXPR_DASK_SCRATCH")
        progress = resources.get("progress")
        self._scratch_dir = local_path(scratch_dir) if scratch_dir else None
        self._progress = _interactive() if progress is None else progress
        self.block_size = resources.get("block_size")
        self.client = _active_client()
        self.local_plan = MemoryPlan.for_process(resources.get("n_cores") or CPU_COUNT, resources.get("memory"))
        self.plan = _plan_workers(self.client, resources.get("memory")) if self.client else self.local_plan
        self.timings: dict[str, float] = {}

    def scratch_parent(self, beside: Path | None = None) -> Path:
        return self._scratch_dir or beside or Path.cwd()

    def run(
        self,
        stage: str,
        task: Callable[[Item], Any],
        items: Sequence[Item],
        *,
        task_bytes: int,
        collect: Callable[[Any], None] = lambda result: None,
        journal: Journal | None = None,
    ) -> None:
        """Call ``task`` on each item, and pass the results to ``collect`` one at a time, in any order.

        A task may run twice, so it must be idempotent. Items found in ``journal`` are collected from there.
        """
        concurrency = self.plan.concurrency(task_bytes, stage)
        pending = []
        for item in items:
            if journal and (saved := journal.get(item)) is not None:
                collect(saved)
            else:
                pending.append(item)
        if not pending:
            return
        started = time.perf_counter()
        lock = threading.Lock()
        with self._bar(stage, len(items), len(items) - len(pending)) as bar:

            def deliver(item: Item, result: Any) -> None:
                with lock:
                    if journal:
                        journal.put(item, result)
                    collect(result)
                    bar.update()

            if self.client:
                _run_on_cluster(self.client, stage, task, pending, deliver)
            else:
                self._run_on_threads(stage, task, pending, deliver, min(concurrency, len(pending)))
        self.timings[stage] = self.timings.get(stage, 0) + time.perf_counter() - started

    def _run_on_threads(
        self,
        stage: str,
        task: Callable[[Item], Any],
        items: list[Item],
        deliver: Callable[[Item, Any], None],
        workers: int,
    ) -> None:
        def run_one(item: Item) -> None:
            deliver(item, task(item))

        graph = {(stage, number): (partial(run_one, item),) for number, item in enumerate(items)}
        # Leaving the pool waits for running tasks, so nothing writes after an error or Ctrl-C.
        with threadpool_limits(self.plan.threads // workers, "blas"), ThreadPoolExecutor(workers) as pool:
            dask.threaded.get(graph, list(graph), pool=pool)

    def _bar(self, stage: str, total: int, done: int) -> tqdm:
        return tqdm(
            desc=stage,
            total=total,
            initial=done,
            disable=not self._progress,
            mininterval=0.1 if _interactive() else 30,  # keep batch logs short
            smoothing=0,
            bar_format="{desc:<28} {percentage:3.0f}% |{bar:24}| {elapsed}, {remaining} left",
        )


def _interactive() -> bool:
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


def _active_client() -> "Client | None":
    if "distributed" not in sys.modules:  # it is slow to import, and no client exists without it
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None


def _plan_workers(client: "Client", memory: int | str | None) -> MemoryPlan:
    if not client.nthreads():
        log.warning("Waiting for workers")
        try:
            client.submit(int, pure=False).result(_WORKER_WAIT_SECONDS)  # a task makes adaptive clusters grow
        except TimeoutError:
            raise ResourceError(f"No worker joined the scheduler in {_WORKER_WAIT_SECONDS} s.") from None
    workers = client.run(lambda dask_worker: (dask_worker.state.nthreads, dask_worker.memory_manager.memory_limit))
    shares = []
    for threads, limit in workers.values():
        pool = MemoryPlan.for_process(threads, memory).pool
        if limit:
            pool = min(pool, max(int(limit * _WORKER_SHARE) - PROCESS_BYTES, limit // 10))
        shares.append(pool // threads)
    threads = sum(threads for threads, _ in workers.values())
    return MemoryPlan(threads, min(shares) * threads, min(shares))


def _run_on_cluster(
    client: "Client", stage: str, task: Callable[[Item], Any], items: list[Item], deliver: Callable[[Item, Any], None]
) -> None:
    from distributed import KilledWorker, as_completed

    # Dask would skip a task whose key it has seen, though the task's work is to write.
    name = f"{stage.replace('-', ' ')}-{uuid.uuid4().hex}"
    keys = [(name, number) for number in range(len(items))]
    item_of = dict(zip(client.map(task, items, key=keys, pure=False), items, strict=True))
    try:
        for future in as_completed(item_of):
            deliver(item_of.pop(future), future.result())
            future.release()
    except KilledWorker as error:
        raise ResourceError(
            f"Workers kept dying during '{stage}', most likely for lack of memory. "
            "Give them more, then run the same command to resume."
        ) from error
    finally:
        client.cancel(list(item_of))
