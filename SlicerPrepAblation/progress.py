"""How jobs say how far they are."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """`done` of `total` units of `task` are finished, and `detail` is under way."""

    task: str
    done: int
    total: int
    detail: str = ""


OnProgress = Callable[[Progress], None]


def ignore(_: object) -> None:
    """The listener for callers that don't want progress."""
