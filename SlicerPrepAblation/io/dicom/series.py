"""A DICOM series as a volume."""

from __future__ import annotations

import hashlib
import itertools
import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import uid

from SlicerPrepAblation.core.errors import InputError, about, raise_shortage
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.shear import is_sheared, rectangular, unsheared
from SlicerPrepAblation.io import itk_files
from SlicerPrepAblation.io.archives import original_path
from SlicerPrepAblation.io.dicom.headers import Frame, Instance, quietly
from SlicerPrepAblation.io.dicom.protocol import Candidate, Protocol
from SlicerPrepAblation.io.dicom.stacking import ORIENTATION_TOLERANCE, stack
from SlicerPrepAblation.io.volumes import Visit

# pydicom has no decoder for these without a GPL plugin; the GDCM inside SimpleITK has.
_GDCM_SYNTAXES = (uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGExtended12Bit)
_ROUNDING = 1e-9
_MAX_PICTURES_IN_A_PLANE = 5


@dataclass(frozen=True)
class Series:
    """One volume of a series. A series with several echoes or image types has one for each, told apart by `part`.

    Attributes:
        first: The header of one of its files.
        copies: How many files were left out because they repeat another, pixel for pixel.
        started: When the acquisition of its first slice began.
        by_uid: Whether the series number would be ambiguous in its folder.
        damaged: How many unreadable files lie in its folder.
    """

    first: Instance
    frames: tuple[Frame, ...] = field(repr=False)
    part: str = ""
    copies: int = 0
    started: str = ""
    by_uid: bool = False
    damaged: int = 0

    @property
    def protocol(self) -> Protocol:
        return self.frames[0].protocol

    @property
    def visit(self) -> Visit:
        return self.first.visit

    @property
    def number(self) -> str:
        return self.first.series_number + self.part

    @property
    def uid(self) -> str:
        return self.first.series_uid + self.part

    @property
    def series_names(self) -> tuple[str, ...]:
        return self.number, self.uid

    @property
    def description(self) -> str:
        return f"series {self.number}" + (f" ({self.first.description})" if self.first.description else "")

    @property
    def warnings(self) -> tuple[str, ...]:
        """A warning if damaged files lie beside it, since a lost first or last slice leaves no gap."""
        warning = f"{self.damaged} damaged DICOM file(s) lie among the scans, so a first or last slice may be missing."
        return (warning,) if self.damaged else ()

    @cached_property
    def folder(self) -> Path:
        """The deepest folder that holds all of its files."""
        return Path(os.path.commonpath(list(map(original_path, {frame.path.parent for frame in self.frames}))))

    def candidate(self) -> Candidate:
        """Describe the volume for the recognition of its sequence."""
        planes = _planes(self.frames)
        has_few = max(planes.values(), default=0) <= _MAX_PICTURES_IN_A_PLANE
        is_picture = has_few or len(planes) >= 3 or not self.first.is_grey
        number = int(self.first.series_number) if self.first.series_number.isdecimal() else 0
        return Candidate(
            self, self.protocol, self.first.series_uid, number, self.first.acquired, self.started, is_picture
        )

    def address(self) -> tuple[Path, str]:
        return self.folder, self.uid if self.by_uid else self.number

    def grid(self) -> Grid:
        stored = self.stacked()[0]
        with about(self.description):
            return rectangular(stored) if is_sheared(stored, _ROUNDING) else stored

    def stacked(self) -> tuple[Grid, list[Frame]]:
        """Check that the slices form a volume. Returns their grid, which may be sheared, and the frames in order."""
        with about(self.description):
            if self.protocol.modality != "MR":
                raise InputError(f"its modality is {self.protocol.modality or 'not stated'}, not MR. Give an MR scan.")
            if not self.first.is_grey:
                raise InputError("it is in colour or inverted. Give the series as the scanner made it.")
            return stack(self.frames)

    def read(self) -> sitk.Image:
        grid, ordered = self.stacked()
        voxels = np.empty(grid.shape, np.float32)
        slice_of = {frame: k for k, frame in enumerate(ordered)}
        with about(self.description), quietly():
            for path, of_file in itertools.groupby(self.frames, lambda frame: frame.path):
                frames = list(of_file)
                try:
                    voxels[[slice_of[frame] for frame in frames]] = _decode(path, frames)
                except InputError:
                    raise
                except Exception as error:  # Each decoder has exceptions of its own.
                    raise InputError(
                        f"the pixels of slice {slice_of[frames[0]] + 1} can't be read: its file is truncated, "
                        "damaged or compressed in an unknown way. Export the series again, uncompressed."
                    ) from error
        if is_sheared(grid, _ROUNDING):
            return self.grid().image(unsheared(voxels, grid, nearest=False))
        return grid.image(voxels)


def _decode(path: Path, frames: list[Frame]) -> np.ndarray:
    """The rescaled pixels of some of a file's frames."""
    dataset = pydicom.dcmread(path, force=True)
    indices = [frame.index for frame in frames]
    if int(dataset.get("NumberOfFrames") or 1) != len(dataset.get("PerFrameFunctionalGroupsSequence") or [None]):
        raise InputError("a file's number of frames differs from its number of positions. Export the series again.")
    syntax = dataset.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian).value
    if syntax in _GDCM_SYNTAXES:
        if len({frame.rescale for frame in frames}) > 1:
            raise InputError("its JPEG frames each have their own rescale slope. Export the series uncompressed.")
        with itk_files.reading(path) as name:
            return sitk.GetArrayFromImage(sitk.ReadImage(name, imageIO="GDCMImageIO"))[indices]
    pixels = dataset.pixel_array.reshape(-1, *frames[0].shape)[indices]
    if all(frame.rescale == (1, 0) for frame in frames):
        return pixels
    slopes, intercepts = np.transpose([frame.rescale for frame in frames])[..., None, None]
    return pixels * slopes + intercepts


def assemble(instances: list[Instance]) -> list[Series]:
    """Sort the files of one series into its volumes, without duplicated files."""
    distinct = _without_copies(instances)
    of_file = {instance.frames[0].path: instance for instance in distinct}
    frames = [frame for instance in distinct for frame in instance.frames]
    volumes = _volumes(frames)
    started = min(instance.started for instance in distinct)
    copies = len(instances) - len(distinct)
    return [
        Series(of_file[own[0].path], tuple(own), f"-{n}" if len(volumes) > 1 else "", copies, started)
        for n, own in enumerate(volumes, 1)
    ]


def _volumes(frames: list[Frame]) -> list[list[Frame]]:
    """Split frames into a volume for each echo and image type, unless its slices continue the stack of another."""
    parts: dict[tuple, list[Frame]] = defaultdict(list)
    for frame in frames:
        parts[_part_key(frame)].append(frame)
    volumes: list[list[Frame]] = []
    for _, part in sorted(parts.items()):
        if (continued := next((volume for volume in volumes if _continues(volume, part)), None)) is None:
            volumes.append(part)
        else:
            continued += part
    if len(volumes) == 1:
        return volumes
    is_repeated = len({frozenset(map(_place, volume)) for volume in volumes}) == 1
    has_stack = any(len(own) > _MAX_PICTURES_IN_A_PLANE and len(_planes(own)) == 1 for own in volumes)
    return volumes if is_repeated or has_stack else [frames]


def _planes(frames: Iterable[Frame]) -> Counter[tuple[float, ...]]:
    """How many of the frames that have a position lie in each orientation."""
    return Counter(_rounded(frame.orientation, 1) for frame in frames if frame.position_mm)


def _part_key(frame: Frame) -> tuple:
    protocol = frame.protocol
    return round(protocol.echo_ms, 1), tuple(sorted(protocol.image_type)), round(protocol.inversion_ms), protocol.words


def _continues(volume: list[Frame], part: list[Frame]) -> bool:
    one, other = volume[0], part[0]
    return (
        (one.shape, len(one.orientation)) == (other.shape, len(other.orientation))
        and one.protocol.other_kind == other.protocol.other_kind
        and np.allclose(one.orientation, other.orientation, atol=ORIENTATION_TOLERANCE)
        and set(map(_place, volume)).isdisjoint(map(_place, part))
    )


def _place(frame: Frame) -> tuple[float, ...]:
    return _rounded(frame.position_mm, 2) + _rounded(frame.orientation, 2)


@lru_cache(maxsize=64)
def _rounded(values: tuple[float, ...], decimals: int) -> tuple[float, ...]:
    return tuple(round(value, decimals) for value in values)


def _without_copies(instances: list[Instance]) -> list[Instance]:
    """Keep one of each set of files that have the same pixels in the same places, whatever their UIDs."""
    alike: dict[tuple, list[Instance]] = defaultdict(list)
    for instance in instances:
        alike[tuple((_place(frame), _part_key(frame)) for frame in instance.frames)].append(instance)
    distinct = []
    for same in alike.values():
        if len(same) > 1:
            readable = ((one, pixels) for one in same if (pixels := _pixel_digest(one)))
            first, its_pixels = next(readable, (same[0], ""))
            if any(pixels != its_pixels for _, pixels in readable):
                return instances  # A series in time, whose thousands of files need not all be decoded.
            distinct.append(first)
        else:
            distinct += same
    return distinct


def _pixel_digest(instance: Instance) -> str:
    """A digest of a file's rescaled pixels. It is empty if they can't be read."""
    try:
        with quietly():
            pixels = _decode(instance.frames[0].path, list(instance.frames))
    except Exception as error:  # Each decoder has exceptions of its own.
        raise_shortage(error)
        return ""
    return hashlib.sha256(pixels.astype(np.float32).tobytes()).hexdigest()
