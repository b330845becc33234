"""The error that users are meant to read."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

_DISK_FAILURES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)


class InputError(Exception):
    """The request or its data can't be used. The message gives the cause and the next step."""


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Put `subject` (a case, a sequence, a file) in front of any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from error


def cause_of(error: Exception) -> str:
    """Why one case failed, so that the others can go on. What would fail them all is raised."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, MemoryError):
        return "there is not enough memory for it. Close other programs, or crop the scans to the head."
    if isinstance(error, ModuleNotFoundError) or (isinstance(error, OSError) and error.errno in _DISK_FAILURES):
        raise error
    return f"it met an unexpected {type(error).__name__} ({error}). Please report this."
