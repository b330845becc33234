"""Importing a library without an optional package that it would load for nothing."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def hiding(package: str) -> Iterator[None]:
    """Make `package` seem not installed to this thread, unless it has been imported already."""
    thread = threading.get_ident()

    class Finder:
        def find_spec(self, name: str, *_: object) -> None:
            if name == package and threading.get_ident() == thread:
                raise ModuleNotFoundError(name)

    # The list is replaced and not changed, because another thread's import may be going through it.
    finder = Finder()
    sys.meta_path = [finder, *sys.meta_path]
    try:
        yield
    finally:
        sys.meta_path = [one for one in sys.meta_path if one is not finder]
