"""Working on a case's sequences in parallel threads. NumPy, ITK and zlib release the interpreter's lock."""

import os
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

# The cores that this process may use.
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
# A case has at most four sequences. Even on two cores, a thread for each finishes soonest.
THREADS = 4

Key = TypeVar("Key")
Done = TypeVar("Done")


def map_in_threads(work: Callable[[Key], Done], keys: Collection[Key]) -> dict[Key, Done]:
    """Call `work` on each key in a thread, and return the results by key. The first key's error is raised first."""
    with ThreadPoolExecutor(THREADS) as pool:
        return dict(zip(keys, pool.map(work, keys), strict=True))
