"""Zip and tar files. Each is unpacked into a temporary folder, which lasts as long as the process."""

import atexit
import functools
import hashlib
import lzma
import os
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

import filelock

from SlicerPrepAblation.core.errors import InputError, raise_shortage
from SlicerPrepAblation.core.limits import MAX_FILES
from SlicerPrepAblation.storage.digests import file_digest
from SlicerPrepAblation.storage.listing import files_below, is_litter

SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
MAX_NESTING = 3
_SMALLEST_SCAN_BYTES = 2000
_PREFIX = "prepablation-unpacked-"
_LOCK = "in-use"

# For each folder that holds an archive's files, the archive.
_origins: dict[Path, Path] = {}


class _Member(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[bytes] | None]


def is_archive(path: Path) -> bool:
    """Whether the path is a zip or tar file."""
    return path.name.lower().endswith(SUFFIXES) and path.is_file()


def unpacked(archive: Path) -> Path:
    """Unpack an archive, once, into a temporary folder with the archive's name."""
    status = archive.stat()
    return _unpack(archive, archive.resolve(), status.st_size, status.st_mtime_ns)


class Contents(NamedTuple):
    """Some files with their archives unpacked. `failures` has the cause for each archive that could not be."""

    files: list[Path]
    failures: dict[Path, str]


def contents(files: list[Path]) -> Contents:
    """Replace each archive among `files` by the files in it, unless it has been unpacked beside itself already."""
    found = Contents([], {})
    for file in files:
        if not is_archive(file):
            found.files.append(file)
            continue
        try:
            if not _is_unpacked_among(file, files):
                inner = contents(files_below(unpacked(file)))
                found.files.extend(inner.files)
                found.failures.update(inner.failures)
        except InputError as error:
            if file.stat().st_size >= _SMALLEST_SCAN_BYTES:
                found.failures[file] = str(error)
    return found


def place_of(path: Path, root: Path) -> tuple[str, ...]:
    """The parts of a path from `root`, in which an archive stands as a folder without its suffix."""
    return tuple(map(_stem, original_path(path).relative_to(original_path(root)).parts))


def on_disk(path: Path) -> Path:
    """Turn a path that leads through an archive, such as `export.zip/SE3`, into that of the unpacked copy."""
    for parent in path.parents:
        if is_archive(parent):
            return on_disk(unpacked(parent) / path.relative_to(parent))
    return path


def original_path(path: Path) -> Path:
    """Turn the path of an unpacked copy back into one through its archive, which other processes can use."""
    for folder in (path, *path.parents) if _origins else ():
        if folder in _origins:
            return original_path(_origins[folder]) / path.relative_to(folder)
    return path


def _stem(name: str) -> str:
    return next((name[: -len(end)].strip(". ") or "archive" for end in SUFFIXES if name.lower().endswith(end)), name)


def _is_unpacked_among(archive: Path, files: list[Path]) -> bool:
    """Whether `files` include a copy of every file in the archive, by name and checksum."""
    beside = defaultdict(list)
    for file in files:
        beside[file.name].append(file)

    def is_there(member: _Member) -> bool:
        twins = [f for f in beside[PurePosixPath(member.name).name] if f.as_posix().endswith(member.name)]
        if not twins or not (source := member.open()):
            return False
        with source:
            return hashlib.file_digest(source, "sha256").hexdigest() in map(file_digest, twins)  # type: ignore[call-overload]

    with _members(archive) as members:
        return all(is_there(member) for member in members if not any(map(is_litter, map(Path, member.name.split("/")))))


@functools.cache
def _unpack(archive: Path, _resolved: Path, _size: int, _changed: int) -> Path:
    if sum(part.lower().endswith(SUFFIXES) for part in original_path(archive).parts) > MAX_NESTING:
        raise InputError(f"An archive lies inside more than {MAX_NESTING - 1} others. Unpack it first.")
    folder = Path(tempfile.mkdtemp(dir=_workspace())) / _stem(archive.name)
    with _members(archive) as members:
        if len(members) > MAX_FILES:
            raise InputError(f"An archive holds more than the limit of {MAX_FILES:,} files. Give a part of it.")
        if (size := sum(member.size for member in members)) > shutil.disk_usage(folder.parent).free / 2:
            raise InputError(
                f"An archive holds {size / 1e9:,.1f} GB, over half of the temporary folder's free space. "
                "Unpack it somewhere else first."
            )
        folder.mkdir()
        for member in members:
            parts = [part.replace(":", "_") for part in member.name.split("/") if part.strip(". ")]
            target = folder.joinpath(*parts)
            while target.exists():  # Some exports give the slices of different series the same name.
                target = target.with_name(f"_{target.name}")
            target.parent.mkdir(parents=True, exist_ok=True)
            if source := member.open():
                with source, target.open("wb") as file:
                    shutil.copyfileobj(source, file)
    _origins[folder] = archive
    return folder


@contextmanager
def _members(archive: Path) -> Iterator[list[_Member]]:
    """Open an archive and list its plain files, without links."""
    try:
        if archive.suffix.lower() == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                yield [
                    _Member(name, one.file_size, functools.partial(zipped.open, one))
                    for one in zipped.infolist()
                    if not (name := one.filename.replace("\\", "/")).endswith("/")
                ]
        else:
            with tarfile.open(archive) as tar:
                yield [
                    _Member(one.name, one.size, functools.partial(tar.extractfile, one)) for one in tar if one.isfile()
                ]
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError) as error:
        raise_shortage(error)
        # Archives are often named after patients, so its size has to tell which it is.
        raise InputError(
            f"The archive of {archive.stat().st_size:,} bytes can't be unpacked: it is truncated, damaged, "
            "protected by a password or compressed in an unknown way. Unpack it first, or export it again."
        ) from error


@functools.cache
def _workspace() -> Path:
    """Make this process's temporary folder, and remove those of killed processes, which hold patients' data."""
    for left in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_LOCK}"):
        with suppress(OSError):  # It is in use, or another user's.
            filelock.FileLock(left, blocking=False).acquire().lock.release()
            shutil.rmtree(left.parent)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
    lock = filelock.FileLock(folder / _LOCK, thread_local=False)
    lock.acquire()
    atexit.register(_remove, folder, lock, os.getpid())
    return folder


def _remove(folder: Path, lock: filelock.BaseFileLock, owner: int) -> None:
    if os.getpid() == owner:
        lock.release()
        shutil.rmtree(folder, ignore_errors=True)
