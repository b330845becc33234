"""Where a study's tasks run: in this process, in others on this machine, or on a Dask cluster."""

import multiprocessing
import os
import queue
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from SlicerPrepAblation import __version__
from SlicerPrepAblation.core.errors import LOG, InputError
from SlicerPrepAblation.core.progress import OnProgress, Progress
from SlicerPrepAblation.research.ablation.tasks import Failed, Product, perform, perform_elsewhere

# Each needs about 2 GB for 1 mm scans, so more are for the user to ask for.
MAX_DEFAULT_WORKERS = 4
CHECK_SECONDS = 1

Key = TypeVar("Key")


@dataclass(frozen=True)
class Workers:
    """`check` is called while no task finishes, and raises if none ever will."""

    root: Path
    count: int
    executor: Executor | None
    on_progress: OnProgress
    check: Callable[[], None] = lambda: None

    def do(self, title: str, tasks: Mapping[Key, Callable[[], Product]]) -> dict[Key, Product | Failed]:
        products: dict[Key, Product | Failed] = {}
        if tasks:
            self.on_progress(Progress(title, 0, len(tasks)))
        for key, product in self._finished(tasks):
            products[key] = product
            self.on_progress(Progress(title, len(products), len(tasks)))
        return {key: products[key] for key in tasks}

    def _finished(self, tasks: Mapping[Key, Callable[[], Product]]) -> Iterator[tuple[Key, Product | Failed]]:
        if self.executor is None:
            yield from ((key, perform(self.root, __version__, task)) for key, task in tasks.items())
        else:
            keys = {self.executor.submit(perform_elsewhere, self.root, __version__, t): key for key, t in tasks.items()}
            finished: queue.SimpleQueue[Future] = queue.SimpleQueue()
            for future in keys:
                future.add_done_callback(finished.put)
            for _ in keys:
                product, records = (future := self._next(finished)).result()
                for record in records:
                    LOG.log(record.levelno, record.getMessage())
                yield keys[future], product

    def _next(self, finished: "queue.SimpleQueue[Future]") -> Future:
        while True:
            with suppress(queue.Empty):
                return finished.get(timeout=CHECK_SECONDS)
            self.check()


def default_count(device: str) -> int:
    return 1 if device == "cuda" else min(os.cpu_count() or 1, MAX_DEFAULT_WORKERS)


@contextmanager
def local_workers(root: Path, count: int, on_progress: OnProgress) -> Iterator[Workers]:
    if count == 1:
        yield Workers(root, count, None, on_progress)
        return
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _end_with_parent)
    try:
        yield Workers(root, count, pool, on_progress)
    except BrokenProcessPool as error:
        raise _worker_died("with fewer --workers") from error
    finally:
        for process in set(multiprocessing.active_children()) - others:
            process.kill()  # Waiting for a training to end could take hours, and it has a checkpoint.
        pool.shutdown(cancel_futures=True)


def _end_with_parent() -> None:
    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def cluster_workers(root: Path, address: str, wait_seconds: float, on_progress: OnProgress) -> Iterator[Workers]:
    try:
        import distributed  # noqa: PLC0415 (optional)
    except ModuleNotFoundError as error:
        raise InputError("--scheduler needs Dask. Install this package with its extra, as '.[cluster]'.") from error
    try:
        client = distributed.Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}. Start one, or check the address.") from error
    alone_since: float | None = None

    def check() -> None:
        """Not at the start, as an adaptive cluster asks for workers only once it has tasks."""
        nonlocal alone_since
        alone_since = None if client.nthreads() else alone_since or time.monotonic()
        if alone_since and time.monotonic() - alone_since >= wait_seconds:
            raise InputError(
                f"The cluster at {address} has had no workers for {wait_seconds:g} seconds. Start some, or give a "
                "longer --wait if they are in a queue. Finished work is kept."
            )

    with client:
        try:
            yield Workers(root, max(len(client.nthreads()), 1), client.get_executor(pure=False), on_progress, check)
        except distributed.KilledWorker as error:
            raise _worker_died("with more memory for each") from error


def _worker_died(remedy: str) -> InputError:
    return InputError(f"A worker died, most likely for lack of memory. Finished work is kept: run again {remedy}.")
