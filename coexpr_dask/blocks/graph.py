"""Stages of tasks, the Dask graph that they make together, and running it without a cluster."""

import sys
import uuid
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import dask.multiprocessing
import dask.threaded
from dask.callbacks import Callback
from threadpoolctl import ThreadpoolController

from coexpr_dask.blocks.journal import Journal

Key = tuple[str, int]
Deliver = Callable[[Key, Any], None]


@dataclass(eq=False)
class Stage:
    """One task, to be called on each of some items. It may run twice on an item, and must do no harm then."""

    name: str
    task: Callable[..., Any]
    items: Sequence[Any]
    task_bytes: int
    collect: Callable[[Any], object] = lambda result: None  # takes the results one at a time, in any order
    journal: Journal | None = None  # keeps them for a resume
    # The tasks of earlier stages that an item waits for. The results of those that run follow it as arguments.
    after: Callable[[Any], Iterable[tuple["Stage", Any]]] | None = None
    n_done: int = 0  # items that an earlier run finished, and that are not listed
    in_bar: bool = True


class Graph:
    """The unfinished tasks of some stages, as Dask takes them. Results found in a journal are collected at once."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self.tasks: dict[Key, tuple[Any, ...]] = {}
        self.work: dict[Key, tuple[Stage, Any]] = {}
        self.awaited: set[Key] = set()
        keys: dict[tuple[Stage, Any], Key] = {}
        linked = any(stage.after for stage in stages)
        for stage in stages:
            # The dashboard shows the name. The suffix is new each time, or Dask would skip a task that it knows.
            name = f"{stage.name.replace(' ', '_')}-{uuid.uuid4().hex}"
            saved = stage.journal.saved(stage.items) if stage.journal else [None] * len(stage.items)
            for number, (item, result) in enumerate(zip(stage.items, saved, strict=True)):
                if result is not None:
                    stage.collect(result)
                    continue
                needs = [keys[need] for need in stage.after(item) if need in keys] if stage.after else []
                self.tasks[name, number] = partial(stage.task, item), *needs
                self.work[name, number] = stage, item
                self.awaited.update(needs)
                if linked:
                    keys[stage, item] = name, number

    def run_on_threads(self, deliver: Deliver, workers: int, cores: int) -> None:
        def run_one(key: Key, task: Callable[..., Any], *needs: Any) -> Any:
            deliver(key, result := task(*needs))
            return result if key in self.awaited else None

        tasks = {key: (partial(run_one, key, task), *needs) for key, (task, *needs) in self.tasks.items()}
        # Leaving the pool waits for running tasks, so nothing writes after an error or Ctrl-C.
        with blas_threads(cores // workers), ThreadPoolExecutor(workers) as pool:
            dask.threaded.get(tasks, list(tasks), pool=pool)

    def run_by(self, scheduler: Callable[..., Any], deliver: Deliver, workers: int, cores: int) -> None:
        """Run on any other scheduler that Dask's configuration names."""
        waiting = set(self.tasks)

        def finished(key: Key, result: Any, _: Any, state: dict[str, Any], __: Any) -> None:
            if key in waiting:
                waiting.remove(key)
                deliver(key, result)
                if key not in self.awaited:
                    state["cache"][key] = None  # or every result would be held until the last

        if scheduler is dask.multiprocessing.get:
            share_cores = partial(blas_threads, cores // workers)
            scheduler = partial(
                scheduler, num_workers=workers, initializer=share_cores, optimize_graph=False, chunksize=1
            )
        with blas_threads(cores // workers), Callback(posttask=finished):
            results = scheduler(self.tasks, list(self.tasks))
        for key, result in zip(self.tasks, results, strict=True):
            if key in waiting:  # this scheduler takes no callbacks
                deliver(key, result)


def blas_threads(count: int) -> AbstractContextManager[Any]:
    """Limit the threads of matrix products, at once and until the context is left."""
    return _thread_pools(len(sys.modules)).limit(limits=count, user_api="blas")


@lru_cache(1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    """Finding them takes longer than a small stage, and only an import can add one."""
    return ThreadpoolController()
