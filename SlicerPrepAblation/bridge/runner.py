"""What every panel has: a status line, and a progress bar with Cancel for the job that it runs."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import qt
import slicer

from SlicerPrepAblation.bridge import controls
from SlicerPrepAblation.bridge.controls import Widget
from SlicerPrepAblation.bridge.process import Job
from SlicerPrepAblation.errors import InputError

POLL_MS = 100
_BAR_STEPS = 1000


class JobRunner:
    """Runs one job at a time while the GUI stays live. `on_change` is called when a job starts or ends.

    With `logs`, what a job says goes to Slicer's log.
    """

    def __init__(self, on_change: Callable[[], None], *, logs: bool = True) -> None:
        self._on_change, self._logs = on_change, logs
        self.shows_problem = False
        self._job: Job | None = None
        self._on_end: Callable[[Job], None] | None = None
        self._timer = controls.timer(POLL_MS, self._poll)
        self._status = controls.text_label("status")
        self._bar = controls.described(qt.QProgressBar(), "progress", "How far the job is")
        self._bar.setTextVisible(False)
        self._running = controls.row(self._bar, self.button("Cancel", "cancel", "Stop the job", self.cancel))
        self.widget, layout = controls.form()
        layout.addRow(self._running)
        layout.addRow(self._status)
        self._running.setVisible(False)

    @property
    def is_busy(self) -> bool:
        return self._job is not None

    @property
    def messages(self) -> list[str]:
        """What the running job has told its user so far."""
        return self._job.messages if self._job else []

    def button(self, text: str, name: str, tool_tip: str, action: Callable[[], None]) -> Widget:
        button = controls.described(qt.QPushButton(text), name, tool_tip)
        self.on(button.clicked, action)
        return button

    def on(self, signal: Widget, action: Callable[[], None]) -> None:
        """Run `action` on a signal, with its failures shown in the status line."""

        def slot(*_: object) -> None:
            with self.reporting():
                action()

        signal.connect(slot)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.say(str(error), is_problem=True)
        except OSError as error:
            self.say(f"{error}. Check that the folder may be written to and the disk has space.", is_problem=True)
        except Exception as error:
            self.say(f"Unexpected {type(error).__name__}: {error}. Please report this.", is_problem=True)
            raise

    def say(self, text: str, *, is_problem: bool = False) -> None:
        self.shows_problem = is_problem
        self._status.setText(text)
        self._status.setStyleSheet("color: #d9480f; font-weight: bold" if is_problem else "")

    def start(self, title: str, arguments: list[str], on_end: Callable[[Job], None]) -> None:
        """Run the command line. `on_end` gets the job however it ended; its `rows` raises if it failed."""
        self.cancel()
        self._job, self._on_end = Job(arguments), on_end
        self._bar.setRange(0, 0)
        self._running.setVisible(True)
        self.say(f"{title}…")
        self._timer.start()
        self._on_change()

    def cancel(self) -> None:
        if self._job:
            self._job.cancel()
            self._poll()

    def _poll(self) -> None:
        job, on_end = self._job, self._on_end
        if not (job and on_end):
            return
        for line in job.poll():
            if self._logs:
                logging.getLogger("PrepAblation").info(line)
        if job.status is None:
            if progress := job.progress:
                self._bar.setRange(0, _BAR_STEPS)
                self._bar.setValue(int(_BAR_STEPS * (progress.done + progress.share_done) / max(progress.total, 1)))
                count = f", {progress.done} of {progress.total}" if progress.total > 1 else ""
                self.say(f"{progress.stage or progress.task}{count}…")
            return
        self._job = self._on_end = None
        self._timer.stop()
        self._running.setVisible(False)
        self.say("")
        try:
            with self.reporting():
                on_end(job)
        finally:
            self._on_change()


def ended(arguments: list[str]) -> Job:
    """Run the command line and wait for it, for scripts and self-tests."""
    job = Job(arguments)
    while job.status is None:
        slicer.app.processEvents()
        time.sleep(POLL_MS / 1000)
        job.poll()
    return job
