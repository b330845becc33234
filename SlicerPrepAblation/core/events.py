"""The typed events that a command sends to the program that started it, each as one line of JSON."""

import json
from dataclasses import asdict, dataclass
from typing import Literal

from SlicerPrepAblation.core.progress import Progress

Level = Literal["info", "note", "estimate", "warning", "error"]


@dataclass(frozen=True)
class Message:
    """A sentence for the user.

    A note is a finding, an estimate says how long the work will take, and an error says why a case or the whole command
    failed.
    """

    level: Level
    text: str

    def __str__(self) -> str:
        return self.text if self.level in ("info", "estimate") else f"{self.level.capitalize()}: {self.text}"


Event = Progress | Message
_TYPES: dict[str, type[Event]] = {kind.__name__: kind for kind in (Progress, Message)}


def encode(event: Event) -> str:
    return json.dumps({"event": type(event).__name__, **asdict(event)})


def decode(line: str) -> Event | None:
    """The event on a line; `None` if it holds none, as when a library prints to the same stream."""
    try:
        fields = json.loads(line)
        return _TYPES[fields.pop("event")](**fields)
    except (ValueError, KeyError, TypeError, AttributeError):
        return None
