"""One run of the command line in a worker, with its events and its result."""

import json
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from slicer.i18n import tr as _

from SlicerPrepAblation.bridge import workers
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.events import Level, Message, decode
from SlicerPrepAblation.core.progress import Progress

SOME_FAILED, REFUSED, INTERRUPTED = 1, 2, 130


class Job:
    """A command that starts when this is created. Call `poll` until `status` is set.

    The worker writes to files, so no pipe can fill and Slicer needs no thread to read them.

    Attributes:
        status: The exit status; `None` while it runs.
        progress: The latest progress.
        messages: What the command has told its user.
        output: Its standard output, once it has ended.
    """

    def __init__(self, arguments: list[str]) -> None:
        self.arguments = arguments
        self.status: int | None = None
        self.progress: Progress | None = None
        self.messages: list[Message] = []
        self.output = ""
        self.was_cancelled = False
        self._last_stray_line = ""
        self._read_bytes = 0
        self._worker = workers.take()
        self._folder = Path(tempfile.mkdtemp(prefix="prepablation-"))
        (self._folder / "tmp").mkdir()
        for name in ("out", "err"):
            (self._folder / name).touch()
        self._worker.send(arguments, self._folder)

    def poll(self) -> list[str]:
        """Take in what the command has written since the last call, and return the lines that are for people."""
        if self.status is not None:
            return []
        status, lines = self._worker.process.poll(), []
        if (self._folder / "status").exists():
            status = int((self._folder / "status").read_text())
        elif status is not None:
            self._worker.start_up_output.seek(0)
            lines = self._worker.start_up_output.readlines()
        told = self._take_lines(lines + self._new_lines(is_last=status is not None))
        if status is not None:
            self._finish(status)
        return told

    def cancel(self) -> None:
        """Stop the command at once, by ending its worker."""
        if self.status is None:
            self.was_cancelled = True
            self._finish(INTERRUPTED)

    def texts(self, level: Level) -> list[str]:
        """The texts of its messages of one level."""
        return [message.text for message in self.messages if message.level == level]

    def rows(self) -> list[dict]:
        """What the command printed for `--json`. Raises `InputError` with the real cause if it did nothing."""
        if self.was_cancelled:
            raise InputError(_("Cancelled."))
        errors = self.texts("error")
        if self.status == 0 or (
            self.output and (self.status == SOME_FAILED or (self.status == REFUSED and not errors))
        ):
            return json.loads(self.output or "[]")
        if errors:
            raise InputError("\n".join(errors))
        raise InputError(
            _("The job ended unexpectedly, with status {status}. {last_words}").format(
                status=self.status,
                last_words=self._last_stray_line or _("It said nothing; it may have run out of memory."),
            )
        )

    def _new_lines(self, *, is_last: bool) -> list[bytes]:
        lines = []
        with suppress(FileNotFoundError), (self._folder / "err").open("rb") as err:
            err.seek(self._read_bytes)
            lines = [line for line in err if line.endswith(b"\n") or is_last]
        self._read_bytes += sum(map(len, lines))
        return lines

    def _take_lines(self, lines: list[bytes]) -> list[str]:
        told = []
        for line in filter(None, (line.decode(errors="replace").strip() for line in lines)):
            match decode(line):
                case Progress() as progress:
                    self.progress = progress
                case Message() as message:
                    self.messages.append(message)
                    told.append(str(message))
                case _:
                    self._last_stray_line = line
                    told.append(line)
        return told

    def _finish(self, status: int) -> None:
        """Reuse the worker only after a clean end: a failure or a leftover file may mean state that would last."""
        self.status, is_clean = status, False
        with suppress(FileNotFoundError):  # A worker whose launcher has died removes the folder itself.
            self.output = (self._folder / "out").read_text(encoding="utf-8", errors="replace")
            is_clean = status == 0 and not any((self._folder / "tmp").iterdir())
        if is_clean:
            self._worker.release()
        else:
            self._worker.end()
        shutil.rmtree(self._folder, ignore_errors=True)
