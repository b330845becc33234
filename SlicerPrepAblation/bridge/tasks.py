"""Runs long work in steps, so that Slicer's window stays live.

A task is a generator. Each time that it yields, the window can redraw; what it yields is the job that it is waiting
for, if any. A panel drives a task from a timer, and a script calls `wait_for`.
"""

import time
from collections.abc import Callable, Generator
from concurrent import futures
from typing import TypeVar

import slicer
from slicer.i18n import tr as _

from SlicerPrepAblation.bridge import controls
from SlicerPrepAblation.bridge.jobs import Job
from SlicerPrepAblation.core.errors import InputError

Value = TypeVar("Value")
Task = Generator[Job | None, None, Value]
STEP_MS = 10


class CancelledError(InputError):
    """Raised inside a task, at the point where it is waiting, when the user stops it."""


def command(arguments: list[str]) -> Task[Job]:
    """Run the command line in a worker. The job is returned however it ended; its `rows` raises if it failed."""
    job = Job(arguments)
    try:
        while job.status is None:
            yield job
    except CancelledError:
        pass
    finally:
        job.cancel()
    return job


def in_thread(work: Callable[[], Value]) -> Task[Value]:
    """Call `work`, which must not touch the scene or a widget, in another thread."""
    pool = futures.ThreadPoolExecutor(1)
    future = pool.submit(work)
    pool.shutdown(wait=False)
    # Slicer's event loop holds Python's lock, so the thread gets it only while this one waits.
    while not futures.wait([future], STEP_MS / 1000).done:
        yield None
    return future.result()


def wait_for(task: Task[Value]) -> Value:
    """Run a task to its end, for scripts and self-tests."""
    try:
        while True:
            job = next(task)
            slicer.app.processEvents()
            time.sleep(STEP_MS / 1000)
            if job:
                job.poll()
    except StopIteration as end:
        return end.value
    finally:
        task.close()


class RunningTask:
    """Drives a task from the event loop. `on_step` gets the lines that its job has written for people.

    The task has to handle its own errors.
    """

    def __init__(self, task: Task[None], on_step: Callable[[list[str]], None]) -> None:
        self.job: Job | None = None
        self.is_over = False
        self._task, self._on_step, self._is_in_step = task, on_step, False
        # The timer rests during a step, which may run the event loop itself, as a dialog does.
        self._timer = controls.timer(STEP_MS, self.step, once=True)

    def step(self) -> None:
        """Poll the task's job and run the task until it next yields. The first call starts it."""
        self._on_step(self.job.poll() if self.job else [])
        self._resume(lambda: next(self._task))

    def cancel(self) -> None:
        """Raise `CancelledError` inside the task."""
        if not (self.is_over or self._is_in_step):
            self._resume(lambda: self._task.throw(CancelledError(_("Cancelled."))))

    def _resume(self, go_on: Callable[[], Job | None]) -> None:
        self._timer.stop()
        self._is_in_step = True
        try:
            self.job = go_on()
        except BaseException as end:
            self.is_over = True
            if not isinstance(end, StopIteration):
                raise
        else:
            self._timer.start()
        finally:
            self._is_in_step = False
