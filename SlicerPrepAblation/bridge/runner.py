"""Runs a panel's tasks, with a status line, a progress bar and a Cancel button."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import qt
from slicer.i18n import tr as _

from SlicerPrepAblation.bridge import controls, installation, tasks
from SlicerPrepAblation.bridge.controls import Widget
from SlicerPrepAblation.bridge.jobs import Job
from SlicerPrepAblation.bridge.tasks import Task
from SlicerPrepAblation.core.errors import InputError

_BAR_STEPS = 1000
_BAR_HEIGHT = 6
_STATUS_HEIGHT = 48


class JobRunner:
    """Runs one task at a time while the GUI stays live. `on_change` is called when a task starts or ends.

    With `logs`, what a child process says goes to Slicer's log. The widget's height never changes, so nothing near it
    moves.
    """

    def __init__(self, on_change: Callable[[], None], *, logs: bool = True) -> None:
        self._on_change, self._logs = on_change, logs
        self.shows_problem, self.is_open = False, True
        self.after_each_task: list[Callable[[], None]] = []
        self._running: tasks.RunningTask | None = None
        self._status = controls.text_label("status")
        self._bar = controls.described(qt.QProgressBar(), "progress", _("How far the job is"))
        self._bar.setTextVisible(False)
        self._bar.setFixedHeight(_BAR_HEIGHT)
        self._cancel = self.button(_("Cancel"), "cancel", _("Stop the job"), self.cancel)
        status = controls.row(controls.scrolling(self._status, _STATUS_HEIGHT), self._cancel, stretch_first=True)
        track = controls.column(self._bar)
        track.setFixedHeight(_BAR_HEIGHT)
        self.widget = controls.column(track, status)
        self.widget.layout().setSpacing(0)
        self._show_progress(False)

    @property
    def is_busy(self) -> bool:
        return self._running is not None

    @property
    def job(self) -> Job | None:
        """The job that the task is waiting for, if any."""
        return self._running.job if self._running else None

    def button(self, text: str, name: str, tool_tip: str, action: Callable[[], None]) -> Widget:
        """Make a button that runs `action`, with its failures shown in the status line."""
        button = controls.described(qt.QPushButton(text), name, tool_tip)
        self.on(button.clicked, action)
        return button

    def on(self, signal: Widget, action: Callable[[], None]) -> None:
        """Run `action` on a signal, with its failures shown in the status line."""

        def slot(*_arguments: object) -> None:
            with self.reporting():
                action()

        signal.connect(slot)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Show an error from the block in the status line. Only an unexpected one is raised again."""
        try:
            yield
        except InputError as error:
            self.show_status(str(error), is_problem=True)
        except OSError as error:
            advice = _("Check that the folder may be written to and the disk has space.")
            self.show_status(f"{error}. {advice}", is_problem=True)
        except Exception as error:
            advice = _("This was unexpected. Please report it.")
            self.show_status(f"{type(error).__name__}: {error}. {advice}", is_problem=True)
            raise

    def show_status(self, text: str, *, is_problem: bool = False) -> None:
        """Put a text in the status line, in red if it is a problem."""
        self.shows_problem = is_problem
        self._status.setText(text)
        self._status.setStyleSheet("color: #d9480f; font-weight: bold" if is_problem else "")

    def run(self, title: str, task: Task[str | None]) -> None:
        """Start a task, in place of any other. The status line then shows its progress, and what it returns."""
        self.cancel()
        self._running = running = tasks.RunningTask(self._reported(task), self._on_step)
        self._bar.setRange(0, 0)
        self._show_progress(True)
        self.show_status(f"{title}…")
        self._on_change()
        running.step()

    def start(self, arguments: list[str], on_end: Callable[[Job], None], title: str = "") -> None:
        """Run a command with `--json`, after offering to install what it needs.

        `on_end` gets the job however it ended; its `rows` raises if it failed.
        """
        installation.install_for(*arguments)

        def task() -> Task[None]:
            job = yield from tasks.command([*arguments, "--json"])
            if not job.was_cancelled:
                yield from self.until_open()
            self.show_status("")
            on_end(job)

        self.run(title or _("Starting"), task())

    def until_open(self) -> Task[None]:
        """Wait for the panel to be open, so that a job's end never takes the views from work in another module."""
        while not self.is_open:
            yield None

    def cancel(self) -> None:
        """Stop the running task, if there is one."""
        if self._running:
            self._running.cancel()

    def _reported(self, task: Task[str | None]) -> Task[None]:
        try:
            with self.reporting():
                if (outcome := (yield from task)) is not None:
                    self.show_status(outcome)
        finally:
            self._running = None
            self._show_progress(False)
            for call in (*self.after_each_task, self._on_change):
                call()

    def _show_progress(self, is_shown: bool) -> None:
        for widget in (self._bar, self._cancel):
            widget.setVisible(is_shown)

    def _on_step(self, lines: list[str]) -> None:
        for line in lines if self._logs else ():
            logging.getLogger("PrepAblation").info(line)
        if self.job and (progress := self.job.progress):
            self._bar.setRange(0, _BAR_STEPS)
            self._bar.setValue(int(_BAR_STEPS * (progress.done + progress.share_done) / max(progress.total, 1)))
            count = f", {progress.done}/{progress.total}" if progress.total > 1 else ""
            self.show_status(f"{progress.stage or progress.task}{count}…")
