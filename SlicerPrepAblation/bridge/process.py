"""One run of the command line in a child process."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from slicer.i18n import tr as _

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.events import Message, decode
from SlicerPrepAblation.core.progress import Progress

WORKER = Path(__file__).parent / "scripts" / "worker.py"
SOME_FAILED, REFUSED = 1, 2


class Job:
    """Call `poll` until `status` is set. The child writes to files, so no pipe can fill and no thread is needed.

    Attributes:
        status: The exit status; `None` while it runs.
        progress: The latest progress.
        messages: What the command has told its user.
        output: Its standard output, once it has ended.
    """

    def __init__(self, arguments: list[str]) -> None:
        if (python := shutil.which("PythonSlicer")) is None:
            raise InputError(_("Slicer's own Python, PythonSlicer, can't be found. Reinstall Slicer."))
        self.status: int | None = None
        self.progress: Progress | None = None
        self.messages: list[str] = []
        self._events: list[Message] = []
        self.output = ""
        self.was_cancelled = False
        self._stray_lines: list[str] = []
        self._read_bytes = 0
        self._folder = Path(tempfile.mkdtemp(prefix="prepablation-"))
        with (self._folder / "out").open("wb") as out, (self._folder / "err").open("wb") as err:
            self._process = subprocess.Popen(
                [python, str(WORKER), *arguments],
                stdin=subprocess.PIPE,  # The child ends when this closes.
                stdout=out,
                stderr=err,
                env=os.environ | {"PYTHONUTF8": "1"},
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )

    def send(self, arguments: list[str]) -> None:
        """Give a child that was started by `stand_by` its command line."""
        assert self._process.stdin
        self._process.stdin.write(f"{json.dumps(arguments)}\n".encode())
        self._process.stdin.flush()

    def poll(self) -> list[str]:
        """Take in what the child has written since the last call, and return the lines that are for people."""
        if self.status is not None:
            return []
        status = self._process.poll()
        with (self._folder / "err").open("rb") as err:
            err.seek(self._read_bytes)
            lines = [line for line in err if line.endswith(b"\n") or status is not None]
        self._read_bytes += sum(map(len, lines))
        told = [text for line in lines if (text := self._take(line.decode(errors="replace").strip()))]
        if status is not None:
            self.output = (self._folder / "out").read_text(encoding="utf-8", errors="replace")
            shutil.rmtree(self._folder, ignore_errors=True)
            assert self._process.stdin
            self._process.stdin.close()
            self.status = status
        return told

    def _take(self, line: str) -> str:
        event = decode(line)
        if isinstance(event, Progress):
            self.progress = event
            return ""
        if isinstance(event, Message):
            self._events.append(event)
            self.messages.append(str(event))
            return str(event)
        self._stray_lines += filter(None, [line])
        return line

    def cancel(self) -> None:
        """End the whole process tree: PythonSlicer is only a launcher, and the work is done by its child."""
        if self.status is not None:
            return
        self.was_cancelled = True
        if sys.platform == "win32":
            command = ["taskkill", "/T", "/F", "/PID", str(self._process.pid)]
            subprocess.run(command, capture_output=True, check=False, creationflags=subprocess.CREATE_NO_WINDOW)
        else:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self.poll()

    @property
    def notes(self) -> list[str]:
        return [message.text for message in self._events if message.level == "note"]

    def rows(self) -> list[dict]:
        """What a command printed for `--json`. Raises `InputError` with the real cause if it did nothing."""
        if self.was_cancelled:
            raise InputError(_("Cancelled."))
        errors = [message.text for message in self._events if message.level == "error"]
        if self.status == 0 or (
            self.output and (self.status == SOME_FAILED or (self.status == REFUSED and not errors))
        ):
            return json.loads(self.output or "[]")
        if errors:
            raise InputError("\n".join(errors))
        last_words = (
            self._stray_lines[-1] if self._stray_lines else _("It said nothing; it may have run out of memory.")
        )
        raise InputError(
            _("The job ended unexpectedly, with status {status}. {last_words}").format(
                status=self.status, last_words=last_words
            )
        )


_standing_by: dict[str, Job] = {}


def stand_by(command: str) -> None:
    """Start a child that imports what a command needs and then waits, so that the next run of it starts at once."""
    if command not in _standing_by:
        _standing_by[command] = Job(["--stand-by", command])


def stand_down() -> None:
    while _standing_by:
        _standing_by.popitem()[1].cancel()


def start(arguments: list[str]) -> Job:
    """Run the command line, in the child that is standing by for it if there is one."""
    if job := _standing_by.pop(arguments[0], None):
        job.poll()
        if job.status is None:
            job.send(arguments)
            return job
    return Job(arguments)
