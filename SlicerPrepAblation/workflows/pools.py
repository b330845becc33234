"""Where tasks run: in this process, in other processes on this machine, or on a Dask cluster."""

import logging.handlers
import multiprocessing
import os
import queue
import sys
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import AbstractContextManager, chdir, contextmanager, nullcontext, suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from SlicerPrepAblation.core.choices import WAIT_FOR_WORKERS_SECONDS
from SlicerPrepAblation.core.errors import LOG, InputError, InputWarning, how_to_install
from SlicerPrepAblation.storage.versions import ALL_CODE, code_digest

CHECK_SECONDS = 1
# Commands that start local workers unasked start one for each core, up to this many. An experiment's worker
# needs about 2 GB for 1 mm scans, so more are for the user to ask for.
MAX_DEFAULT_WORKERS = 4

Key = TypeVar("Key")
Product = TypeVar("Product")
OnStage = Callable[[str, float], None]
OnTaskStage = Callable[[Key, str, float], None]
Tasks = Mapping[Key, Callable[[], Product]]
Products = Generator[tuple[Key, Product], None, None]

_on_stage: ContextVar[OnStage] = ContextVar("on_stage", default=lambda _stage, _share_done: None)
# The working folder, seeds and warning filters belong to the whole process, and a Dask worker may have many threads.
_ONE_AT_A_TIME = threading.Lock()


class _Stopped(BaseException):
    """Ends a task in a thread once nobody waits for it. No handler of a failed case catches it."""


class _Reply(NamedTuple):
    """What a task in another process returned, logged and warned of."""

    product: Any
    log: list[tuple[int, str]]
    warnings: list[str]


def report_stage(stage: str, share_done: float = 0.0) -> None:
    """Say, from inside a task, what it is doing and how much of it is done. Other processes' stages are not shown."""
    _on_stage.get()(stage, share_done)


@dataclass(frozen=True)
class Pool:
    """Runs tasks, by default one after the other in the calling thread.

    Attributes:
        count: How many tasks run at once. Without an `executor`, they run in that many threads.
        executor: Hands tasks to other processes, so they and their products must be picklable.
        check: Is called while no task finishes, and raises if none ever will.
    """

    count: int = 1
    executor: Executor | None = None
    check: Callable[[], None] = lambda: None

    def results(self, tasks: Tasks[Key, Product], on_stage: OnTaskStage[Key]) -> Products[Key, Product]:
        """Yield each task's product as it finishes. `on_stage` is always called in the caller's thread."""
        if self.executor:
            return self._in_other_processes(self.executor, tasks)
        if min(self.count, len(tasks)) > 1:
            return self._in_threads(tasks, on_stage)
        return ((key, copy_context().run(_watched, task, partial(on_stage, key))) for key, task in tasks.items())

    def _in_threads(self, tasks: Tasks[Key, Product], on_stage: OnTaskStage[Key]) -> Products[Key, Product]:
        events: queue.SimpleQueue[Future | tuple[Key, str, float]] = queue.SimpleQueue()
        stopped = threading.Event()

        def forward(key: Key, stage: str, share_done: float) -> None:
            if stopped.is_set():
                raise _Stopped
            events.put((key, stage, share_done))

        threads = ThreadPoolExecutor(self.count)
        try:
            keys = {threads.submit(_watched, task, partial(forward, key)): key for key, task in tasks.items()}
            yield from self._as_finished(keys, events, on_stage)
        finally:
            stopped.set()
            threads.shutdown(cancel_futures=True)

    def _in_other_processes(self, executor: Executor, tasks: Tasks[Key, Product]) -> Products[Key, Product]:
        keys = {executor.submit(_perform, code_digest(ALL_CODE), Path.cwd(), task): key for key, task in tasks.items()}
        for key, reply in self._as_finished(keys, queue.SimpleQueue(), lambda *_: None):
            for level, message in reply.log:
                LOG.log(level, message)
            for message in reply.warnings:
                warnings.warn(message, InputWarning, stacklevel=1)
            yield key, reply.product

    def _as_finished(
        self, keys: dict[Future[Product], Key], events: queue.SimpleQueue, on_stage: OnTaskStage[Key]
    ) -> Products[Key, Product]:
        """Yield each future's key and result as it finishes, and pass on the stages that tasks put in `events`."""
        for future in keys:
            future.add_done_callback(events.put)
        while keys:
            event = None
            with suppress(queue.Empty):
                event = events.get(timeout=CHECK_SECONDS)
            if event is None:
                self.check()
            elif isinstance(event, Future):
                yield keys.pop(event), event.result()
            else:
                on_stage(*event)


THIS_PROCESS = Pool()


def _watched(task: Callable[[], Product], on_stage: OnStage) -> Product:
    """Run a task, and send its start and its calls of `report_stage` to `on_stage`."""
    _on_stage.set(on_stage)
    on_stage("", 0.0)
    return task()


def _perform(code: str, working_folder: Path, task: Callable[[], object]) -> _Reply:
    """Run a task in a worker as it would run in the process that handed it out, where relative paths begin."""
    if code != code_digest(ALL_CODE):
        raise InputError("A worker has another version of PrepAblation than this one. Install the same on all.")
    log, thread = logging.handlers.BufferingHandler(sys.maxsize), threading.get_ident()
    log.addFilter(lambda record: record.thread == thread)
    with (
        _ONE_AT_A_TIME,
        chdir(working_folder) if working_folder.is_dir() else nullcontext(),
        warnings.catch_warnings(record=True, action="always", category=InputWarning) as warned,
    ):
        LOG.setLevel(logging.DEBUG)
        LOG.addHandler(log)
        try:
            product = task()
        finally:
            LOG.removeHandler(log)
    lines = [(record.levelno, record.getMessage()) for record in log.buffer]
    return _Reply(product, lines, [str(one.message) for one in warned if one.category is InputWarning])


def open_pool(
    *, workers: int = 1, cluster: str = "", wait_seconds: float = WAIT_FOR_WORKERS_SECONDS
) -> AbstractContextManager[Pool]:
    """Open the Dask cluster whose scheduler is at `cluster`, or else start `workers` processes on this machine.

    One worker is this process itself. The cluster may be without a worker for `wait_seconds`.
    """
    if cluster:
        return _cluster_pool(cluster, wait_seconds)
    return _process_pool(workers) if workers > 1 else nullcontext(THIS_PROCESS)


@contextmanager
def _process_pool(count: int) -> Iterator[Pool]:
    others = set(multiprocessing.active_children())
    executor = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _end_with_parent)
    try:
        yield Pool(count, executor)
    except BrokenProcessPool as error:
        raise _worker_died("with fewer --workers") from error
    finally:
        for process in set(multiprocessing.active_children()) - others:
            process.kill()  # Waiting for a training to end could take hours, and every task can be resumed.
        executor.shutdown(cancel_futures=True)


def _end_with_parent() -> None:
    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _cluster_pool(address: str, wait_seconds: float) -> Iterator[Pool]:
    try:
        import distributed  # noqa: PLC0415 (optional)
    except ModuleNotFoundError as error:
        raise InputError(f"A cluster needs Dask. {how_to_install('cluster')}") from error
    try:
        client = distributed.Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}. Start one, or check the address.") from error
    alone_since: float | None = None

    def check() -> None:
        """Give up on a cluster without workers. An adaptive one asks for them only once it has tasks."""
        nonlocal alone_since
        alone_since = None if client.nthreads() else alone_since or time.monotonic()
        if alone_since and time.monotonic() - alone_since >= wait_seconds:
            raise InputError(
                f"The cluster at {address} has had no workers for {wait_seconds:g} seconds. Start some, or give a "
                "longer --wait if they are in a queue. Finished work is kept."
            )

    with client:
        try:
            yield Pool(max(len(client.nthreads()), 1), client.get_executor(pure=False), check)
        except distributed.KilledWorker as error:
            raise _worker_died("with more memory for each") from error


def _worker_died(remedy: str) -> InputError:
    return InputError(f"A worker died, most likely for lack of memory. Finished work is kept: run again {remedy}.")
