"""The log of a run: what ran, how far it came, and every traceback. It names no patient, case, file or folder."""

import faulthandler
import logging
import os
import platform
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from SlicerPrepAblation import __version__
from SlicerPrepAblation.core.errors import LOG
from SlicerPrepAblation.storage.versions import LIBRARIES

KEPT_LOGS = 100
_LIBRARIES = (*LIBRARIES, "monai", "pydantic")


class RunLog(logging.Handler):
    """Writes the log to `path` for as long as it can. A log that can't be kept must not stop the work."""

    def __init__(self, show: Callable[[str], None] | None) -> None:
        super().__init__()
        self.path = log_folder() / f"prepablation-{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}.log"
        self.has_a_bug = False
        self._show = show

    def emit(self, record: logging.LogRecord) -> None:
        self.has_a_bug |= record.levelno >= logging.ERROR
        if record.levelno > logging.DEBUG:
            with suppress(OSError), self.path.open("a", encoding="utf-8") as file:
                file.write(f"{time.strftime('%H:%M:%S')} {record.getMessage()}\n")
        if self._show:
            for line in record.getMessage().splitlines():
                self._show(line)


def log_folder() -> Path:
    """Return the folder for logs: the one in PREPABLATION_LOGS, or else the system's usual place."""
    if chosen := os.environ.get("PREPABLATION_LOGS"):
        return Path(chosen)
    usual = {"win32": "~/AppData/Local", "darwin": "~/Library/Logs"}.get(sys.platform, "~/.cache")
    base = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME") or usual
    return Path(os.path.expanduser(base), "PrepAblation", "logs")  # noqa: PTH111 (Path's raises if there is no home)


@contextmanager
def logged(command: str, show: Callable[[str], None] | None) -> Iterator[RunLog]:
    """Keep a log while the block runs, and give each of its lines to `show` as well."""
    log = RunLog(show)
    with ExitStack() as stack:
        with suppress(OSError):
            log.path.parent.mkdir(parents=True, exist_ok=True)
            if not faulthandler.is_enabled():  # A crash inside a library raises nothing.
                faulthandler.enable(stack.enter_context(log.path.open("ab")))
                stack.callback(faulthandler.disable)
            for old in sorted(log.path.parent.glob("prepablation-*-*-????.log"))[:-KEPT_LOGS]:
                old.unlink(missing_ok=True)
        LOG.setLevel(logging.DEBUG)
        LOG.addHandler(log)
        stack.callback(LOG.removeHandler, log)
        system = f"{sys.platform} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
        LOG.info("PrepAblation %s on %s: %s", __version__, system, command)
        yield log
        loaded = {name: getattr(sys.modules.get(name), "__version__", None) for name in _LIBRARIES}
        LOG.info("Libraries: %s", ", ".join(f"{name} {version}" for name, version in loaded.items() if version))
