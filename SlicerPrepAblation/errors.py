"""The error that users are meant to read."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """The request or its data can't be used. The message gives the cause and the next step."""


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Put `subject` (a case, a sequence, a file) in front of any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from error
