"""Listing files, writing them whole or not at all, and fingerprinting them."""

import hashlib
import itertools
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from SlicerPrepAblation.data.file_names import FILE_LIST_SUFFIX, FUSION, PREPROCESSING, RESULT, STUDY, WORK_MARKER
from SlicerPrepAblation.data.limits import MAX_FILES
from SlicerPrepAblation.errors import InputError

RESULTS_MARKER = ".prepablation"


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path to write to, which takes `target`'s place if the block succeeds."""
    draft = target.with_name(f".{uuid.uuid4().hex[:8]}.{target.name}")
    try:
        yield draft
        flush(draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def new_folder(target: Path) -> Iterator[Path]:
    """Yield an empty folder, which becomes `target` if the block succeeds. `target` must hold nothing."""
    check_unused(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    target = target.resolve()
    draft = target.with_name(f".{uuid.uuid4().hex[:8]}.draft")
    draft.mkdir()
    try:
        yield draft
        flush_all(draft)
        if target.exists():
            target.rmdir()
        draft.rename(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def check_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists, and is never overwritten. Choose another --output.")


def flush(path: Path) -> None:
    """Force a file to the disk, so that a power cut after a rename can't leave it empty."""
    with path.open("rb+") as file:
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
