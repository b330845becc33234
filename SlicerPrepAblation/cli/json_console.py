"""Progress and messages for another program to read: one JSON object a line, on standard error."""

import json
import math
import sys
import time
from dataclasses import asdict

from SlicerPrepAblation.cli.console import Console
from SlicerPrepAblation.core.progress import Progress

INTERVAL_SECONDS = 0.2


class JsonConsole(Console):
    def __init__(self) -> None:
        super().__init__()
        self._sent = -math.inf

    def _show(self, progress: Progress) -> None:
        if progress.stage or time.monotonic() > self._sent + INTERVAL_SECONDS:
            self._sent = time.monotonic()
            print(json.dumps({"progress": asdict(progress)}), file=sys.stderr, flush=True)

    def tell(self, message: str) -> None:
        print(json.dumps({"message": message}), file=sys.stderr, flush=True)
