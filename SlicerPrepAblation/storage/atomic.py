"""Writing files and folders whole or not at all: each is drafted under a hidden name, and then renamed."""

import os
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from SlicerPrepAblation.core.errors import InputError, full_disk
from SlicerPrepAblation.storage.digests import digest

# A disk with less than this left is full to any writer.
MIN_FREE_BYTES = 2**16
# About five seconds in all.
_PAUSES_SECONDS = tuple(0.01 * 2**n for n in range(9))
_DRAFT = re.compile(r"\.[0-9a-f]{8}\.(.+)")

Done = TypeVar("Done")


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path to write to, which takes `target`'s place if the block succeeds. Missing folders are made.

    What killed runs had drafted for the same target is then removed.
    """
    with cached_file(target) as draft:
        yield draft
    clear_drafts(target.parent, target.name)


@contextmanager
def cached_file(target: Path) -> Iterator[Path]:
    """Work as `replacing` does, for a file that several runs may be writing at once. Their drafts are left alone."""
    with _drafting(target.parent, target.name) as draft:
        yield draft
        flush(draft)
        rename(draft, target)


@contextmanager
def new_folder(target: Path) -> Iterator[Path]:
    """Yield an empty folder, which becomes `target` if the block succeeds. `target` must hold nothing.

    What killed runs had drafted for the same target is then removed.
    """
    check_unused(target)
    target = target.resolve()
    with _drafting(target.parent, _draft_name(target)) as draft:
        draft.mkdir()
        yield draft
        flush_all(draft)
        check_unused(target)
        if target.exists():
            patiently(target.rmdir)
        rename(draft, target)
    clear_drafts(target.parent, _draft_name(target))


@contextmanager
def cached_folder(target: Path) -> Iterator[Path]:
    """Work as `new_folder` does, for a folder named after its content. If another run is first, its folder stays."""
    with _drafting(target.parent, _draft_name(target)) as draft:
        draft.mkdir()
        yield draft
        flush_all(draft)
        try:
            patiently(lambda: target.is_dir() or draft.rename(target))
        except OSError:
            if not target.is_dir():
                raise


def _draft_name(folder: Path) -> str:
    """Name a folder's draft briefly, as Windows limits the length of a path."""
    return f"{digest(folder.name)[:8]}.draft"


@contextmanager
def _drafting(folder: Path, name: str) -> Iterator[Path]:
    """Yield a hidden path in `folder`, and remove whatever lies there afterwards."""
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f".{uuid.uuid4().hex[:8]}.{name}"
    try:
        yield draft
    except Exception as error:
        # Some writers fail on a full disk without saying why.
        if not isinstance(error, InputError) and folder.is_dir() and shutil.disk_usage(folder).free < MIN_FREE_BYTES:
            raise full_disk() from error
        raise
    finally:
        _remove(draft)


@contextmanager
def scratch_folder(folder: Path) -> Iterator[Path]:
    """Yield `folder` empty, and remove it afterwards. The caller holds a lock, so anything in it is a killed run's."""
    shutil.rmtree(folder, ignore_errors=True)
    try:
        folder.mkdir(parents=True)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def clear_drafts(folder: Path, name: str | None = None) -> None:
    """Remove what killed runs left in a folder that no other run can be writing to; with `name`, only of that."""
    for path in folder.glob(".*"):
        if (found := _DRAFT.fullmatch(path.name)) and name in (None, found[1]):
            _remove(path)


def _remove(draft: Path) -> None:
    with suppress(OSError):
        patiently(partial(shutil.rmtree, draft) if draft.is_dir() else draft.unlink)


def rename(source: Path, target: Path) -> None:
    """Move a file or folder in one step. A file that is in the way is replaced."""
    patiently(lambda: source.replace(target))


def patiently(action: Callable[[], Done]) -> Done:
    """Retry an action for a few seconds while access is denied, as on Windows while a virus scanner has a file open."""
    for seconds in _PAUSES_SECONDS:
        with suppress(PermissionError):
            return action()
        time.sleep(seconds)
    return action()


def check_absent(path: Path) -> None:
    """Refuse an output that exists already."""
    if path.exists():
        raise InputError(f"{path} already exists, and is never overwritten. Choose another --output.")


def check_unused(folder: Path) -> None:
    """Refuse a path that is a file, or a folder with anything in it."""
    if not folder.is_dir() or any(folder.iterdir()):
        check_absent(folder)


def flush(path: Path) -> None:
    """Force a file to the disk, so that a power cut after a rename can't leave it empty."""
    with patiently(lambda: path.open("rb+")) as file:
        os.fsync(file.fileno())


def flush_all(folder: Path) -> None:
    """Force every file below a folder to the disk."""
    for path in folder.rglob("*"):
        if path.is_file():
            flush(path)
