"""File names that SimpleITK can open. On Windows it fails on any path that is not ASCII, so those get a copy."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from SlicerPrepAblation.core.errors import InputError

_DETACHED_HEADERS = (".nhdr", ".mhd")
_DATA_FILE = re.compile(rb"^((?:data ?file:|ElementDataFile *=) *)(.+?)\s*$", re.MULTILINE)


@contextmanager
def reading(path: Path) -> Iterator[str]:
    """Yield the name by which to read `path`."""
    if str(path.absolute()).isascii():
        yield str(path)
        return
    with _ascii_path(path) as copy:
        shutil.copyfile(path, copy)
        if path.suffix.lower() in _DETACHED_HEADERS and (named := _DATA_FILE.search(header := copy.read_bytes())):
            voxels = Path(shutil.copyfile(path.parent / os.fsdecode(named[2]), copy.with_name("voxels.raw")))
            copy.write_bytes(header.replace(named[0], named[1] + voxels.name.encode() + b"\n"))
        yield str(copy)


@contextmanager
def writing(path: Path) -> Iterator[str]:
    """Yield the name by which to write the single file `path`."""
    if str(path.absolute()).isascii():
        yield str(path)
        return
    with _ascii_path(path) as copy:
        yield str(copy)
        shutil.copyfile(copy, path)


@contextmanager
def _ascii_path(path: Path) -> Iterator[Path]:
    """Yield a temporary ASCII path with the same suffix as `path`."""
    # On Windows the usual temporary folder lies in the user's own, whose name is the commonest cause.
    places = (tempfile.gettempdir(), os.environ.get("PUBLIC"), os.environ.get("PROGRAMDATA"), "/tmp")
    place = next((one for one in places if one and one.isascii() and os.access(one, os.W_OK)), None)
    if place is None:
        raise InputError("its path has letters outside A to Z. Set TEMP to a folder whose path has none.")
    ending = re.search(r"(\.nii)?\.[a-z0-9]+$|$", path.name.lower())
    with tempfile.TemporaryDirectory(prefix="prepablation-", dir=place) as folder:
        yield Path(folder, f"file{ending[0] if ending else ''}")
