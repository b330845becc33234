"""What the terminal shows: results on standard output, progress and problems on standard error."""

import itertools
import json
import math
import re
import sys
import time
from collections.abc import Iterable

from tabulate import tabulate
from tqdm import tqdm

from SlicerPrepAblation.core.errors import LOG
from SlicerPrepAblation.core.events import Message
from SlicerPrepAblation.core.progress import Progress

LOG_INTERVAL_SECONDS = 10
NOTE_WIDTH = 50


class Console:
    """Progress is a bar on a terminal, and an occasional line in a log."""

    def __init__(self) -> None:
        self._bar: tqdm | None = None
        self._logged = time.monotonic()
        self._doing = ("", "")

    def progress(self, progress: Progress) -> None:
        if (doing := (progress.task, progress.stage)) != self._doing:
            self._doing = doing
            LOG.info("%s %s/%s %s", progress.task, progress.done, progress.total, progress.stage)
        self._show(progress)

    def _show(self, progress: Progress) -> None:
        if self._bar is None or progress.task != self._bar.desc:
            self.close()
            self._bar = tqdm(
                desc=progress.task,
                total=progress.total,
                initial=progress.done,
                leave=False,
                delay=0 if sys.stderr.isatty() else math.inf,
                miniters=0,
                smoothing=0,
                bar_format="{desc} {n_fmt}/{total_fmt} |{bar:20}| {remaining} left{postfix}",
            )
        self._bar.set_postfix_str(_plain(progress.doing), refresh=False)
        self._bar.update(progress.done - self._bar.n)
        if not sys.stderr.isatty() and time.monotonic() > self._logged + LOG_INTERVAL_SECONDS:
            self._logged = time.monotonic()
            self.tell(str(self._bar))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def _send(self, message: Message) -> None:
        if self._bar is not None and sys.stderr.isatty():
            self._bar.clear()
        print(_plain(str(message)), file=sys.stderr)

    def tell(self, text: str) -> None:
        self._send(Message("info", text))

    def note(self, text: str) -> None:
        self._send(Message("note", text))

    def estimate(self, text: str) -> None:
        """Say how long the work will take."""
        self._send(Message("estimate", text))

    def warn(self, text: str) -> None:
        self._send(Message("warning", text))

    def error(self, text: str) -> None:
        self._send(Message("error", text))

    def table(self, headers: list[str], rows: Iterable[Iterable[object]]) -> None:
        self.close()
        cells = [[_plain(str(cell)) for cell, _ in itertools.zip_longest(row, headers, fillvalue="")] for row in rows]
        if not cells:
            return
        print(
            tabulate(cells, headers, disable_numparse=True, maxcolwidths=[None] * (len(headers) - 1) + [NOTE_WIDTH]),
            end="\n\n",
            flush=True,
        )

    def lines(self, lines: Iterable[str]) -> None:
        self.close()
        print(*map(_plain, lines), sep="\n", flush=True)

    def json(self, rows: list[dict]) -> None:
        self.close()
        print(json.dumps(rows, indent=2, default=str, allow_nan=False))


def _plain(text: str) -> str:
    """Users' text without the control characters that would steer a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)
