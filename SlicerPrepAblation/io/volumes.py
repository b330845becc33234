"""Image files: NIfTI, MGH, NRRD and MetaImage."""

import errno
import hashlib
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import SimpleITK as sitk
from isal import igzip

from SlicerPrepAblation.core.errors import InputError, about, raise_shortage
from SlicerPrepAblation.core.grid import Grid, lps_view
from SlicerPrepAblation.core.limits import NO_ORIENTATION, check_extent, check_voxel_count
from SlicerPrepAblation.core.shear import is_sheared, rectangular, squared, unsheared
from SlicerPrepAblation.io import itk_files, nifti
from SlicerPrepAblation.storage.digests import digest
from SlicerPrepAblation.storage.listing import printable

NIFTI_SUFFIXES = (".nii.gz", ".nii")
_NIBABEL_SUFFIXES = (*NIFTI_SUFFIXES, ".hdr", ".hdr.gz", ".mgz", ".mgh")
IMAGE_SUFFIXES = (*_NIBABEL_SUFFIXES, ".seg.nrrd", ".nrrd", ".nhdr", ".mha", ".mhd")
_IMAGE_SUFFIX = re.compile(rf"({'|'.join(map(re.escape, IMAGE_SUFFIXES))})\Z", re.IGNORECASE)
_READING_ERRORS: tuple[type[Exception], ...] = (
    OSError,
    EOFError,
    ValueError,
    KeyError,
    RuntimeError,
    zlib.error,
    *nifti.ERRORS,
)


class Visit(NamedTuple):
    """Whose a scan is and when it was taken. `patient` is a digest of the DICOM identity."""

    patient: str
    date: str


class Source(Protocol):
    """Where one volume comes from. Every method raises `InputError` if the volume can't be used."""

    @property
    def description(self) -> str:
        """What users know the volume by. It holds no folder name, as those are often patients' names."""

    @property
    def visit(self) -> Visit | None:
        """The patient and date, or `None` if the format doesn't hold them."""

    @property
    def series_names(self) -> tuple[str, ...]:
        """A DICOM series' number and UID. Other volumes have none."""

    @property
    def warnings(self) -> tuple[str, ...]:
        """What a reader of a result should know about this volume's files."""

    def grid(self) -> Grid:
        """Read the geometry, from headers alone."""

    def read(self) -> sitk.Image:
        """Read the voxels, on the grid that `grid` gives."""

    def address(self) -> tuple[Path, str]:
        """A path, and the part of it that is meant if it holds several volumes."""


def image_stem(path: Path) -> str | None:
    """The name of an image file without its suffix, or `None` for any other file."""
    found = _IMAGE_SUFFIX.search(path.name)
    return path.name[: found.start()] if found else None


def fingerprint(image: sitk.Image) -> str:
    """A digest that is equal for images with the same voxels in the same places, whatever their files."""
    voxels = hashlib.sha256(sitk.GetArrayViewFromImage(image).data).hexdigest()
    return digest([voxels, image.GetSize(), Grid.of(image).ijk_to_lps.round(4).tolist()])


def voxel_digest(image: sitk.Image) -> str:
    """A digest that is equal for images with the same voxels, whatever their position and axis order."""
    found = hashlib.sha256()
    for plane in lps_view(image)[0]:
        found.update(np.ascontiguousarray(plane).data)
    return found.hexdigest()[:16]


@dataclass(frozen=True)
class ImageFile:
    """A 3D image file, or the volume numbered `volume` (from 0) of a 4D one."""

    path: Path
    volume: int | None = None
    visit = None
    series_names = warnings = ()

    @property
    def description(self) -> str:
        return printable(self.path.name) + ("" if self.volume is None else f"#{self.volume}")

    def address(self) -> tuple[Path, str]:
        return self.path, "" if self.volume is None else str(self.volume)

    def grid(self) -> Grid:
        with about(self.description):
            return self._header()

    def read(self) -> sitk.Image:
        with about(self.description):
            grid = self._header()
            return grid.image(read_volumes(self.path, nearest=False)[self.volume or 0])

    def _header(self) -> Grid:
        grid, volumes = read_header(self.path)
        if self.volume is None and volumes > 1:
            raise InputError(
                f"it holds {volumes} volumes. Say which one is meant by adding #0 to #{volumes - 1} to the path."
            )
        if (self.volume or 0) >= volumes:
            raise InputError(f"it has only the volumes #0 to #{volumes - 1}. Name one of them.")
        return grid


def read_header(path: Path) -> tuple[Grid, int]:
    """Read a file's grid, at right angles, and its number of volumes, and check them against the limits."""
    grid, volumes = _stored_header(path)
    return rectangular(grid) if is_sheared(grid) else squared(grid), volumes


def read_volumes(path: Path, *, nearest: bool = True) -> np.ndarray:
    """Read every volume of a file, as [volume, k, j, i] on the grid of `read_header`.

    A sheared file has to be resampled: by the nearest voxel, as labels need, or else linearly.
    """
    grid, voxels = _stored_header(path)[0], _stored_volumes(path)
    return np.stack([unsheared(one, grid, nearest=nearest) for one in voxels]) if is_sheared(grid) else voxels


def _stored_header(path: Path) -> tuple[Grid, int]:
    if not path.is_file():
        raise InputError("there is no such file. Check the path; in a table, paths are relative to the table.")
    if image_stem(path) is None:
        raise InputError(f"it is not a NIfTI, MGH, NRRD or MetaImage file. Give one of {', '.join(IMAGE_SUFFIXES)}.")
    with _decoding():
        if _is_for_nibabel(path):
            grid, volumes = nifti.read_header(path)
        else:
            reader = itk_header(path)
            if reader.GetDimension() < 3:
                raise InputError("it is a single slice. Give the whole 3D volume.")
            if path.suffix.lower() in (".nrrd", ".nhdr") and not reader.HasMetaDataKey("NRRD_space"):
                raise InputError(NO_ORIENTATION)
            grid, volumes = Grid.of(reader), reader.GetNumberOfComponents() * int(np.prod(reader.GetSize()[3:]))
    check_voxel_count(grid.size if volumes == 1 else (*grid.size, volumes))
    check_extent(grid)
    return grid, volumes


def _stored_volumes(path: Path) -> np.ndarray:
    with _decoding():
        if _is_for_nibabel(path):
            voxels = nifti.read_voxels(path)
        else:
            with itk_files.reading(path) as name:
                image = sitk.ReadImage(name)
            voxels = sitk.GetArrayFromImage(image)
            if image.GetNumberOfComponentsPerPixel() > 1:
                voxels = np.moveaxis(voxels, -1, 0)
    if voxels.dtype.kind not in "uif":
        raise InputError("its voxels are colours or complex numbers. Export the magnitude image in grey values.")
    return voxels.reshape(-1, *voxels.shape[-3:]).astype(voxels.dtype.newbyteorder("="), copy=False)


def itk_header(path: Path) -> sitk.ImageFileReader:
    """Read a file's header with ITK, which gives access to all of its fields."""
    reader = sitk.ImageFileReader()
    with _decoding(), itk_files.reading(path) as name:
        reader.SetFileName(name)
        reader.ReadImageInformation()
    return reader


def write_image(image: sitk.Image, path: Path, *, compress: bool = True, like: Source | None = None) -> None:
    """Write an image, and read it back: ITK's writers don't always notice a full disk.

    `like` is the scan on whose grid a mask lies. If both files are NIfTI, the mask is stored just as that scan is:
    with its qform and sform, and on its own voxels even if those are sheared.
    """
    voxels = sitk.GetArrayViewFromImage(image)
    try:
        with itk_files.writing(path) as name:
            sitk.WriteImage(image, name, useCompression=compress, compressionLevel=1)
        intact = _ends_with(path, voxels)
    except (RuntimeError, InputError) as error:
        raise_shortage(error)
        intact = False
    if not intact:
        raise OSError(errno.EIO, f"{path.name} could not be written whole")
    is_nifti = path.name.lower().endswith(NIFTI_SUFFIXES)
    if is_nifti and isinstance(like, ImageFile) and _is_for_nibabel(like.path) and like.grid().matches(Grid.of(image)):
        stored = _stored_header(like.path)[0]
        nifti.rewrite_like(path, stored.sample(image, nearest=True) if is_sheared(stored) else voxels, like.path)


def _ends_with(path: Path, voxels: np.ndarray) -> bool:
    """Whether a file that was just written holds all of the voxels."""
    content, name = path.read_bytes(), path.name.lower()
    with _decoding():
        if not name.endswith((*NIFTI_SUFFIXES, ".nrrd")):
            return np.array_equal(_stored_volumes(path)[0], voxels)
        header, _, data = content.partition(b"\n\n") if name.endswith(".nrrd") else (b"", b"", content)
        if name.endswith(".gz") or b"\nencoding: gzip" in header:
            data = igzip.decompress(data)
    return data.endswith(voxels.data)


def read_transform(path: Path) -> sitk.Transform:
    """Read an ITK transform file."""
    with itk_files.reading(path) as name:
        return sitk.ReadTransform(name)


def write_transform(transform: sitk.Transform, path: Path) -> None:
    """Write an ITK transform file."""
    try:
        with itk_files.writing(path) as name:
            sitk.WriteTransform(transform, name)
    except RuntimeError as error:
        raise OSError(errno.EIO, f"{path.name} could not be written") from error


def _is_for_nibabel(path: Path) -> bool:
    return path.name.lower().endswith(_NIBABEL_SUFFIXES)


@contextmanager
def _decoding() -> Iterator[None]:
    """Turn the readers' errors about a file into an `InputError`."""
    try:
        yield
    except PermissionError as error:
        raise InputError("you may not read this file. Ask for access to it.") from error
    except _READING_ERRORS as error:
        raise InputError(
            "it can't be read: it is truncated, damaged or not what its name says. Copy or export it again."
        ) from error
