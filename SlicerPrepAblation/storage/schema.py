"""The base of every validated setting and stored record."""

import json
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    PlainSerializer,
    SerializerFunctionWrapHandler,
    ValidationError,
    ValidationInfo,
    model_serializer,
)

from SlicerPrepAblation.core.errors import InputError

MAX_SETTINGS_BYTES = 4 * 2**20


class Schema(BaseModel):
    """An immutable record that refuses unknown fields, so that a misspelt setting can't be ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class ExtensibleSchema(Schema):
    """Settings that have gained fields since a release.

    Checkpoints are named by a digest of their settings. A field in `ADDED` is written only if it differs from its
    default, so that unfinished work keeps its name.
    """

    ADDED: ClassVar[tuple[str, ...]]

    @model_serializer(mode="wrap")
    def _without_unused_additions(self, write: SerializerFunctionWrapHandler) -> dict[str, object]:
        unused = [name for name in self.ADDED if getattr(self, name) == type(self).model_fields[name].default]
        return {name: value for name, value in write(self).items() if name not in unused}


# For a path that others may come to read.
WITHOUT_FOLDERS = PlainSerializer(lambda path: Path(path).name, str, when_used="json-unless-none")
Stored = TypeVar("Stored", bound=Schema)


def read_stored(kind: type[Stored], path: Path) -> Stored:
    """Read and validate a JSON record that `write_stored` wrote."""
    with validating(path.name):
        return kind.model_validate_json(path.read_bytes(), context=path.parent)


def read_settings(kind: type[Stored], path: Path) -> Stored:
    """Read and validate the settings that a user wrote in a TOML or JSON file."""
    return validated(kind, settings_in(path), path.name, path.parent)


def settings_in(path: Path) -> dict:
    """Parse a TOML or JSON file of settings, without validating them."""
    is_json = path.suffix.lower() == ".json"
    try:
        if path.stat().st_size > MAX_SETTINGS_BYTES:
            raise InputError(f"{path.name} is past the limit of {MAX_SETTINGS_BYTES >> 20} MB for settings. Check it.")
        return dict((json if is_json else tomllib).loads(path.read_text(encoding="utf-8-sig")))
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise InputError(
            f"{path.name} can't be read as UTF-8 {'JSON' if is_json else 'TOML'} ({error}). Correct it and run again."
        ) from error


def validated(kind: type[Stored], content: object, what: str, folder: Path = Path()) -> Stored:
    """Validate `content` as a `kind`, which errors call `what`. Paths in it are relative to `folder`."""
    with validating(what):
        return kind.model_validate(content, context=folder)


def folder_of(info: ValidationInfo) -> Path:
    """The folder of the file that is being validated."""
    return info.context or Path()


def write_stored(record: Schema, path: Path) -> None:
    """Write a record as JSON. The caller makes the write atomic."""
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
