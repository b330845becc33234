"""Listing files, writing them whole or not at all, and fingerprinting them."""

import hashlib
import itertools
import json
import os
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from SlicerPrepAblation.core.errors import InputError, full_disk
from SlicerPrepAblation.core.limits import MAX_FILES
from SlicerPrepAblation.storage.file_names import FILE_LIST_SUFFIX, FUSION, PREPROCESSING, RESULT, STUDY, WORK_MARKER

RESULTS_MARKER = ".prepablation"
# A disk with less than this left is full to any writer.
MIN_FREE_BYTES = 2**16
# About five seconds in all.
_PAUSES_SECONDS = tuple(0.01 * 2**n for n in range(9))
_DRAFT = re.compile(r"\.[0-9a-f]{8}\.(.+)")

Done = TypeVar("Done")


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path to write to, which takes `target`'s place if the block succeeds.

    What killed runs had drafted for the same target is then removed.
    """
    with cached_file(target) as draft:
        yield draft
    clear_drafts(target.parent, target.name)


@contextmanager
def cached_file(target: Path) -> Iterator[Path]:
    """As `replacing`, for a file that several runs may be writing at once. Their drafts are left alone."""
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
    with _folder_draft(target := target.resolve()) as draft:
        yield draft
        flush_all(draft)
        check_unused(target)
        if target.exists():
            patiently(target.rmdir)
        rename(draft, target)
    clear_drafts(target.parent, _draft_name(target))


@contextmanager
def cached_folder(target: Path) -> Iterator[Path]:
    """As `new_folder`, for a folder that is named after its content. If another run makes it first, that one stays."""
    with _folder_draft(target) as draft:
        yield draft
        flush_all(draft)
        try:
            patiently(lambda: target.is_dir() or draft.rename(target))
        except OSError:
            if not target.is_dir():
                raise


@contextmanager
def _folder_draft(target: Path) -> Iterator[Path]:
    with _drafting(target.parent, _draft_name(target)) as draft:
        draft.mkdir(parents=True)
        yield draft


def _draft_name(folder: Path) -> str:
    """Short, as Windows limits the length of a path."""
    return f"{digest(folder.name)[:8]}.draft"


@contextmanager
def _drafting(folder: Path, name: str) -> Iterator[Path]:
    """A hidden path, of which nothing is left afterwards. Some writers fail on a full disk without saying why."""
    draft = folder / f".{uuid.uuid4().hex[:8]}.{name}"
    try:
        yield draft
    except Exception as error:
        if not isinstance(error, InputError) and folder.is_dir() and shutil.disk_usage(folder).free < MIN_FREE_BYTES:
            raise full_disk() from error
        raise
    finally:
        _remove(draft)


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
    """Windows denies access to a new file, and to its folder, while a virus scanner or an indexer has it open."""
    for seconds in _PAUSES_SECONDS:
        with suppress(PermissionError):
            return action()
        time.sleep(seconds)
    return action()


def check_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists, and is never overwritten. Choose another --output.")


def flush(path: Path) -> None:
    """Force a file to the disk, so that a power cut after a rename can't leave it empty."""
    with patiently(lambda: path.open("rb+")) as file:
        os.fsync(file.fileno())


def flush_all(folder: Path) -> None:
    for path in folder.rglob("*"):
        if path.is_file():
            flush(path)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(value: object) -> str:
    """The SHA-256 of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def is_litter(path: Path) -> bool:
    """Whether a file manager or an office program left this file."""
    return path.name.startswith(("._", "~$")) or path.name.lower() in (
        ".ds_store",
        "thumbs.db",
        "desktop.ini",
        "__macosx",
    )


def visible(paths: Iterable[Path]) -> list[Path]:
    return sorted(path for path in paths if not (path.name.startswith(".") or is_litter(path)))


def printable(name: str) -> str:
    """A file's name as valid text, even if an old archive wrote it in another encoding."""
    return os.fsencode(name).decode(errors="backslashreplace")


def files_meant_by(path: Path) -> list[Path]:
    """The files of a folder, of a DICOMDIR's folder or of a list with a path on each line; else the file itself."""
    if path.is_dir():
        return files_below(path)
    if path.name.upper() == "DICOMDIR":
        return files_below(path.parent)
    if path.suffix != FILE_LIST_SUFFIX:
        return [path]
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as lines:
        listed = [path.parent / line.strip() for line in itertools.islice(lines, MAX_FILES + 1) if line.strip()]
    _check_count(len(listed))
    return listed


def _check_count(files: int) -> None:
    if files > MAX_FILES:
        raise InputError(f"The input holds more than the limit of {MAX_FILES:,} files. Give a part of it.")


def files_below(root: Path) -> list[Path]:
    """Every visible file under `root`, through links too, but not those in our own result folders."""

    def refuse(error: OSError) -> None:
        raise InputError(f"A folder in the input can't be listed ({error.strerror}). Ask for access to it.") from error

    files: list[Path] = []
    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        here = Path(folder)
        if RESULTS_MARKER in subfolders:
            subfolders[:] = [name for name in subfolders if not (here / name / RESULT).exists()]
        # The cases that `preprocess` and `fuse` wrote are an input only if their folder is named as one.
        ours = (WORK_MARKER, STUDY, *((PREPROCESSING, FUSION) if here != root else ()))
        subfolders[:] = [name for name in subfolders if not any((here / name / file).exists() for file in ours)]
        trail = [path.resolve() for path in (here, *here.parents)[: len(here.relative_to(root).parts) + 1]]
        subfolders[:] = [
            path.name for path in visible(here / name for name in subfolders) if path.resolve() not in trail
        ]
        _check_count(len(files) + len(names))
        files += [path for path in visible(here / name for name in names) if path.is_file() or path.is_symlink()]
    return files
