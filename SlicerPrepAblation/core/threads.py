"""Work on a case's sequences at once. The libraries that do it let other threads run meanwhile."""

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

# A case has at most four sequences. Even on two cores, a thread for each finishes soonest.
THREADS = 4

Key = TypeVar("Key")
Done = TypeVar("Done")


def side_by_side(work: Callable[[Key], Done], keys: Collection[Key]) -> dict[Key, Done]:
    """Results are in the order of `keys`, and so is the first error."""
    with ThreadPoolExecutor(THREADS) as pool:
        return dict(zip(keys, pool.map(work, keys), strict=True))
