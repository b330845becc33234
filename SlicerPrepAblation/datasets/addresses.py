"""How a table cell or an option names a volume: `FILE`, `FILE#VOLUME`, `DICOM_FOLDER` or `DICOM_FOLDER#SERIES`."""

import functools
import os
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.io import archives
from SlicerPrepAblation.io.volumes import ImageFile, Source, image_stem
from SlicerPrepAblation.storage.listing import files_meant_by

if TYPE_CHECKING:
    from SlicerPrepAblation.datasets.dicom.folders import SeriesIndex


@dataclass(frozen=True)
class UnusableSource:
    """A `Source` whose address is wrong. Reading it raises `cause`, so that only its own case fails."""

    path: Path
    part: str
    cause: str
    visit = None
    series_names = warnings = ()

    @property
    def description(self) -> str:
        return f"series {self.part}" if self.part else "the DICOM folder"

    def address(self) -> tuple[Path, str]:
        return self.path, self.part

    def grid(self) -> NoReturn:
        raise InputError(self.cause)

    read = grid


class AddressResolver:
    """Resolves addresses that are relative to one folder, reading each DICOM folder once."""

    def __init__(self, base: Path) -> None:
        self.base = base
        self._index = functools.cache(_index_series)

    def path(self, text: str) -> Path:
        """Resolve a path as typed on any system: with either slash, in quotes, or with accents composed either way."""
        spellings = [text, text.strip('"').replace("\\", "/")]
        spellings += [unicodedata.normalize(form, spellings[1]) for form in ("NFC", "NFD")]
        paths = [self.base / os.path.expanduser(spelling) for spelling in spellings]  # noqa: PTH111 (never raises)
        path = next(filter(os.path.exists, paths), paths[1])
        if not os.path.exists(path):  # noqa: PTH110 (never raises)
            with suppress(InputError, OSError):  # The path then names no file, which fails only its own case.
                path = archives.on_disk(path)
        # Either file of a NIfTI pair stands for it. Some scanners give DICOM files the same ending.
        header = path.parent / re.sub(r"\.img(?=(\.gz)?$)", ".hdr", path.name)
        return header if os.path.exists(header) else path  # noqa: PTH110 (never raises)

    def exists(self, text: str) -> bool:
        """Whether the text names a file or folder."""
        return os.path.exists(self.path(text))  # noqa: PTH110 (never raises)

    def source(self, text: str) -> Source:
        """Resolve an address to its volume, or to an `UnusableSource` that says why there is none."""
        path, part = self.path(text), ""
        if "#" in path.name and not path.exists():
            text, _, part = text.rpartition("#")
            path = self.path(text)
        if image_stem(path) is not None and not path.is_dir():
            if part and not part.isdecimal():
                return UnusableSource(
                    path, part, f"'#{part}' after {path.name} is not a volume's number. Count from #0."
                )
            return ImageFile(path, int(part) if part else None)
        if not path.exists():
            return UnusableSource(path, part, "there is no such file or folder. Check the path.")
        try:
            return self._index(path).find(part)
        except InputError as error:
            return UnusableSource(path, part, f"it is not a NIfTI, MGH, NRRD or MetaImage file, and {error}")

    def text(self, source: Source) -> str:
        """Write the address that resolves to a volume."""
        path, part = source.address()
        return self.path_text(path) + (f"#{part}" if part else "")

    def path_text(self, path: Path) -> str:
        """Write a path relative to the base folder, or in full if it is on another drive."""
        path, base = archives.original_path(path).resolve(), self.base.resolve()
        return Path(os.path.relpath(path, base) if path.anchor == base.anchor else path).as_posix()


def _index_series(path: Path) -> "SeriesIndex":
    from SlicerPrepAblation.datasets.dicom.folders import index_series  # noqa: PLC0415 (pydicom is slow to import)

    return index_series(
        archives.contents(files_meant_by(archives.unpacked(path) if archives.is_archive(path) else path)).files
    )
