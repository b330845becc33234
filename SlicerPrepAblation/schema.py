"""The base of every validated setting and stored record."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from SlicerPrepAblation.errors import InputError


class Schema(BaseModel):
    """Immutable, and strict about names, so that a misspelt setting can't be ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


Stored = TypeVar("Stored", bound=Schema)


def read_stored(kind: type[Stored], path: Path) -> Stored:
    """A record that we wrote as JSON."""
    with validating(path.name):
        return kind.model_validate_json(path.read_bytes())


def write_stored(record: Schema, path: Path) -> None:
    path.write_text(record.model_dump_json(indent=2) + "\n", encoding="utf-8")


@contextmanager
def validating(what: str) -> Iterator[None]:
    """Turn a validation failure into an `InputError` that names each faulty field."""
    try:
        yield
    except ValidationError as error:
        if any(fault["loc"] == ("format_version",) for fault in error.errors()):
            raise InputError(f"{what} is in a format from a later release. Upgrade PrepAblation.") from error
        faults = "; ".join(f"{'.'.join(map(str, e['loc'])) or 'content'}: {e['msg']}" for e in error.errors())
        raise InputError(f"{what} is not valid ({faults}). Correct it and run again.") from error
