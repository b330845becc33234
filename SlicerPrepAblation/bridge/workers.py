"""Starting, reusing and ending the worker processes that run the command line for Slicer.

One worker is kept between jobs, so that the next skips start-up. A job that finds it busy gets a new one.
"""

import functools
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

from SlicerPrepAblation.bridge import controls
from SlicerPrepAblation.core.errors import InputError

SCRIPT = Path(__file__).parent / "scripts" / "worker.py"
MAX_IDLE_MS = 15 * 60 * 1000


class Worker:
    """A running `scripts/worker.py`. It is a process tree, since PythonSlicer is only a launcher of the real Python."""

    def __init__(self) -> None:
        if (python := shutil.which("PythonSlicer")) is None:
            raise InputError(_("Slicer's own Python, PythonSlicer, can't be found. Reinstall Slicer."))
        self.is_busy = False
        self.start_up_output = tempfile.TemporaryFile()  # noqa: SIM115 (it is closed in `end`)
        self.process = subprocess.Popen(
            [python, str(SCRIPT)],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=self.start_up_output,
            stderr=self.start_up_output,
            env=os.environ | {"PYTHONUTF8": "1"},
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        running.append(self)

    def send(self, arguments: list[str], folder: Path) -> None:
        """Have it run a command line in Slicer's working directory, with its output in `folder`."""
        assert self.process.stdin
        request = {"arguments": arguments, "cwd": str(Path.cwd()), "folder": str(folder)}
        self.is_busy = True
        with suppress(OSError):  # It has died, which the job finds out when it polls.
            self.process.stdin.write(f"{json.dumps(request)}\n".encode())

    def release(self) -> None:
        """Keep it for the next job. Of several idle workers only the oldest stays, as it has loaded the most."""
        self.is_busy = False
        for extra in _idle()[1:]:
            extra.end()
        _idle_timer().start()

    def end(self) -> None:
        """Kill the whole process tree, whatever it is doing."""
        if sys.platform == "win32":
            command = ["taskkill", "/T", "/F", "/PID", str(self.process.pid)]
            subprocess.run(command, capture_output=True, check=False, creationflags=subprocess.CREATE_NO_WINDOW)
        elif self.process.returncode is None:  # Otherwise its ID may be another's by now; closing its input suffices.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()
        self.start_up_output.close()
        running.remove(self)


running: list[Worker] = []


def take() -> Worker:
    """The idle worker, or else a new one."""
    for worker in _idle():
        if worker.process.poll() is None:
            return worker
        worker.end()
    return Worker()


def start_ahead() -> None:
    """Start an idle worker, so that it has done its imports by the time that the user starts a job."""
    Worker().release()


def end_idle() -> None:
    """End every worker that has no job."""
    for worker in _idle():
        worker.end()


def _idle() -> list[Worker]:
    return [worker for worker in running if not worker.is_busy]


@functools.cache
def _idle_timer() -> controls.Widget:
    return controls.timer(MAX_IDLE_MS, end_idle, once=True)
