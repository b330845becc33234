"""Writing into a folder that users and other runs write to as well.

We keep the digest of each file that we write. A file without one, or with another, is the user's, and is never
overwritten or removed. Locks are the operating system's, so they end with their process.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.storage.atomic import clear_drafts, flush_all, new_folder, rename, replacing, scratch_folder
from SlicerPrepAblation.storage.digests import digest, file_digest, has_digest
from SlicerPrepAblation.storage.file_names import LOCK, RESULTS_MARKER, WORK_MARKER
from SlicerPrepAblation.storage.listing import is_litter
from SlicerPrepAblation.storage.schema import Schema, read_stored, write_stored


class _Manifest(Schema):
    format_version: Literal[1] = 1
    files: dict[str, str]


def check_folder(folder: Path) -> None:
    """Refuse an output that is a file."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder as --output.")


def files_in(folder: Path) -> dict[str, Path]:
    """List the files and links below a folder, without litter, by their relative paths."""
    found = (path for path in sorted(folder.rglob("*")) if (path.is_symlink() or not path.is_dir()))
    return {path.relative_to(folder).as_posix(): path for path in found if not is_litter(path)}


def digests_in(folder: Path) -> dict[str, str]:
    """Return the digest of each file below a folder, by its relative path."""
    return {name: file_digest(path) for name, path in files_in(folder).items()}


def kept_path(path: Path, content: str) -> Path:
    """Return the name under which a user's file with the digest `content` is set aside when it is in our way."""
    stem, _, suffix = path.name.partition(".")
    return path.with_name(f"{stem}.kept-{content[:8]}.{suffix}")


def write_files(
    folder: Path, command: str, files: Iterable[tuple[str, bytes]], *, keep_earlier: bool = False
) -> list[Path]:
    """Replace the files that `command` last wrote to a folder, and return those of the user's that were set aside.

    With `keep_earlier`, the command's own earlier files are set aside too.
    """
    check_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    record, kept, written = folder / f".{command}-files.json", [], {}
    with FileLock(folder / LOCK):
        before = read_stored(_Manifest, record).files if record.exists() and not keep_earlier else {}
        for name, content in files:
            path, written[name] = folder / name, hashlib.sha256(content).hexdigest()
            present = file_digest(path) if path.is_file() else None
            if present and present not in (written[name], before.get(name)):
                kept.append(kept_path(path, present))
                rename(path, kept[-1])
            if present != written[name]:
                with replacing(path) as draft:
                    draft.write_bytes(content)
        for name in before.keys() - written.keys():
            path = folder / name
            if path.resolve().is_relative_to(folder.resolve()) and has_digest(path, before[name]):
                path.unlink()
        with replacing(record) as draft:
            write_stored(_Manifest(files=written), draft)
    return kept


@contextmanager
def adding_to(folder: Path, record_name: str) -> Iterator[Path]:
    """Yield an empty folder whose files join those of `folder` if the block succeeds, for one run at a time.

    The record that lists them moves first, so after a kill a file that it lists and the folder lacks is made again.
    """
    name = f".report-{digest(folder.name)[:8]}"
    # A lock file stays, so it goes among an output's other locks. Corrections share the one that numbers them.
    locks = folder.with_name(RESULTS_MARKER) / "locks"
    with (
        FileLock(locks / name if locks.is_dir() else folder.with_name(LOCK)),
        scratch_folder(folder.with_name(name)) as draft,
    ):
        yield draft
        flush_all(draft)
        for path in sorted(draft.iterdir(), key=lambda path: path.name != record_name):
            rename(path, folder / path.name)


@contextmanager
def numbered_folder(parent: Path) -> Iterator[tuple[Path, Path]]:
    """Yield the next of the folders 001, 002... in `parent`, and the draft that becomes it if the block succeeds."""
    parent.mkdir(exist_ok=True)
    with FileLock(parent / LOCK):
        last = max((int(path.name) for path in parent.iterdir() if path.name.isdecimal()), default=0)
        with new_folder(folder := parent / f"{last + 1:03}") as draft:
            yield folder, draft


@contextmanager
def workspace(folder: Path) -> Iterator[Path]:
    """Hold a folder of working files that is ours alone, for one run at a time, without what killed runs drafted."""
    is_in_use = folder.exists() and (not folder.is_dir() or not all(map(is_litter, folder.iterdir())))
    if is_in_use and not (folder / WORK_MARKER).exists():
        raise InputError(f"{folder} is needed for working files, but holds others. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / WORK_MARKER).touch()
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(folder / "lock", timeout=0))
        except Timeout as error:
            raise InputError(f"Another run is working in {folder}. Wait for it, or choose another folder.") from error
        for part, _, _ in os.walk(folder):
            clear_drafts(Path(part))
        yield folder
