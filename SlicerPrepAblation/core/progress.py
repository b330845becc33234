"""How jobs say how far they are."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """`done` of `total` units of `task` are finished. The next, `detail`, is `share_done` through, at `stage`."""

    task: str
    done: int
    total: int
    detail: str = ""
    stage: str = ""
    share_done: float = 0.0

    @property
    def doing(self) -> str:
        return ": ".join(filter(None, (self.detail, self.stage)))


OnProgress = Callable[[Progress], None]


def ignore(_: object) -> None:
    """The listener for callers that don't want progress."""
