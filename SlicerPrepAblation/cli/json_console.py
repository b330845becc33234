"""The console of a command that another program runs: typed events on standard error."""

import math
import sys
import time

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.core.events import Message, encode
from SlicerPrepAblation.core.progress import Progress

INTERVAL_SECONDS = 0.2


class JsonConsole(Console):
    """Sends progress and messages as lines of JSON, for Slicer to read."""

    def __init__(self) -> None:
        super().__init__()
        self._sent = -math.inf

    def _show(self, progress: Progress) -> None:
        if progress.stage or time.monotonic() > self._sent + INTERVAL_SECONDS:
            self._sent = time.monotonic()
            print(encode(progress), file=sys.stderr, flush=True)

    def _send(self, message: Message) -> None:
        print(encode(message), file=sys.stderr, flush=True)
