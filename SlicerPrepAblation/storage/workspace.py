"""A folder of working files that is ours, for one run at a time."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.storage.file_names import WORK_MARKER
from SlicerPrepAblation.storage.files import clear_drafts, is_litter


@contextmanager
def workspace(folder: Path) -> Iterator[Path]:
    is_in_use = folder.exists() and (not folder.is_dir() or not all(map(is_litter, folder.iterdir())))
    if is_in_use and not (folder / WORK_MARKER).exists():
        raise InputError(f"{folder} is needed for working files, but holds others. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / WORK_MARKER).touch()
    lock = filelock.FileLock(folder / "lock")
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout as error:
        raise InputError(f"Another run is working in {folder}. Wait for it, or choose another folder.") from error
    try:
        for part, _, _ in os.walk(folder):
            clear_drafts(Path(part))
        yield folder
    finally:
        lock.release()
