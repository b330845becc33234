"""Work on a case's sequences at once. The libraries that do it let other threads run meanwhile."""

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

# Each thread holds copies of a scan, so more would cost memory and save little.
THREADS = 2

Key = TypeVar("Key")
Done = TypeVar("Done")


def side_by_side(work: Callable[[Key], Done], keys: Collection[Key]) -> dict[Key, Done]:
    """Results are in the order of `keys`, and so is the first error."""
    with ThreadPoolExecutor(THREADS) as pool:
        return dict(zip(keys, pool.map(work, keys), strict=True))
