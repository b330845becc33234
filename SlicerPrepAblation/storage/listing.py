"""Listing the files of an input, without system litter and without our own outputs."""

import itertools
import os
from collections.abc import Iterable
from pathlib import Path

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.limits import MAX_FILES
from SlicerPrepAblation.storage.file_names import (
    FILE_LIST_SUFFIX,
    FUSION,
    PREPROCESSING,
    RESULT,
    RESULTS_MARKER,
    STUDY,
    WORK_MARKER,
)


def is_litter(path: Path) -> bool:
    """Whether a file manager or an office program left this file."""
    return path.name.startswith(("._", "~$")) or path.name.lower() in (
        ".ds_store",
        "thumbs.db",
        "desktop.ini",
        "__macosx",
    )


def visible(paths: Iterable[Path]) -> list[Path]:
    """Sort the paths, and leave out hidden files and litter."""
    return sorted(path for path in paths if not (path.name.startswith(".") or is_litter(path)))


def printable(name: str) -> str:
    """Return a file's name as valid text, even if an old archive wrote it in another encoding."""
    return os.fsencode(name).decode(errors="backslashreplace")


def files_meant_by(path: Path) -> list[Path]:
    """List the files of a folder, of a DICOMDIR's folder or of a list of paths. Any other file stands for itself."""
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
    """List every visible file under `root`, through links too, but not those in our own result folders."""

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
