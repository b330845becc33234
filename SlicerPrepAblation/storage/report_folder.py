"""An output folder that a command writes afresh each time, without ever losing a file that it didn't write."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import filelock

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.schema import Schema, read_stored, write_stored
from SlicerPrepAblation.storage.files import file_digest, rename, replacing


class _Manifest(Schema):
    format_version: Literal[1] = 1
    files: dict[str, str]


def check_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder as --output.")


def write_files(
    folder: Path, command: str, files: Iterable[tuple[str, bytes]], *, keep_earlier: bool = False
) -> list[Path]:
    """Replace what `command` last wrote, or set that aside too. Returns the files that were set aside."""
    check_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    record, kept = folder / f".{command}-files.json", []
    with filelock.FileLock(folder / ".lock"):
        before = read_stored(_Manifest, record).files if record.exists() and not keep_earlier else {}
        written = {}
        for name, content in files:
            path, written[name] = folder / name, hashlib.sha256(content).hexdigest()
            present = file_digest(path) if path.is_file() else None
            if present not in (None, written[name], before.get(name)):
                stem, _, suffix = path.name.partition(".")
                kept.append(path.with_name(f"{stem}.kept-{present[:8]}.{suffix}"))
                rename(path, kept[-1])
            if present != written[name]:
                path.parent.mkdir(parents=True, exist_ok=True)
                with replacing(path) as draft:
                    draft.write_bytes(content)
        for name in before.keys() - written.keys():
            path = folder / name
            if path.resolve().is_relative_to(folder.resolve()) and path.is_file() and file_digest(path) == before[name]:
                path.unlink()
        with replacing(record) as draft:
            write_stored(_Manifest(files=written), draft)
    return kept
