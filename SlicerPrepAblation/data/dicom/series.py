"""A DICOM series as a volume."""

from __future__ import annotations

import itertools
import os
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import uid

from SlicerPrepAblation.data import itk_files
from SlicerPrepAblation.data.dicom.headers import Frame, Instance, Protocol, quietly
from SlicerPrepAblation.data.dicom.stacking import stack
from SlicerPrepAblation.data.files import file_digest
from SlicerPrepAblation.data.grid import Grid
from SlicerPrepAblation.data.shear import is_sheared, rectangular, unsheared
from SlicerPrepAblation.data.volumes import Visit
from SlicerPrepAblation.errors import InputError, about

# pydicom has no decoder for these without a GPL plugin; the GDCM inside SimpleITK has.
_GDCM_SYNTAXES = (uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGExtended12Bit)
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Series:
    """One volume of a series. A series with several echoes or image types has one for each, told apart by `part`.

    Attributes:
        first: The header of one of its files.
        copies: How many files were left out because they repeat another byte for byte.
        by_uid: Whether the series number would be ambiguous in its folder.
        damaged: How many unreadable files lie in its folder.
    """

    first: Instance
    frames: tuple[Frame, ...] = field(repr=False)
    part: str = ""
    copies: int = 0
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
        """A damaged file inside a stack leaves a gap, but one at its end leaves no trace."""
        warning = f"{self.damaged} damaged DICOM file(s) lie among the scans, so a first or last slice may be missing."
        return (warning,) if self.damaged else ()

    @cached_property
    def folder(self) -> Path:
        return Path(os.path.commonpath(list({frame.path.parent for frame in self.frames})))

    def address(self) -> tuple[Path, str]:
        return self.folder, self.uid if self.by_uid else self.number

    def grid(self) -> Grid:
        stored = self.stacked()[0]
        with about(self.description):
            return rectangular(stored) if is_sheared(stored, _ROUNDING) else stored

    def stacked(self) -> tuple[Grid, list[Frame]]:
        """The slices' own grid, which may be sheared, and the frames in its order."""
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
        return (
            self.grid().image(unsheared(voxels, grid, nearest=False))
            if is_sheared(grid, _ROUNDING)
            else grid.image(voxels)
        )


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
    slopes, intercepts = np.transpose([frame.rescale for frame in frames])[..., None, None]
    return dataset.pixel_array.reshape(-1, *frames[0].shape)[indices] * slopes + intercepts


def assemble(instances: list[Instance]) -> list[Series]:
    """The volumes of one series."""
    distinct = _without_copies(instances)
    frames = [frame for instance in distinct for frame in instance.frames]
    parts: dict[tuple[float, tuple[str, ...]], list[Frame]] = defaultdict(list)
    for frame in frames:
        parts[round(frame.protocol.echo_ms, 1), tuple(sorted(frame.protocol.image_type))].append(frame)
    copies = len(instances) - len(distinct)
    # Echoes and image types are separate volumes only if each repeats the same stack of slices.
    places = {frozenset((frame.position_mm, frame.orientation) for frame in part) for part in parts.values()}
    if len(parts) == 1 or len(places) > 1:
        return [Series(distinct[0], tuple(frames), copies=copies)]
    return [Series(distinct[0], tuple(parts[key]), f"-{n}", copies) for n, key in enumerate(sorted(parts), 1)]


def _without_copies(instances: list[Instance]) -> list[Instance]:
    by_uid: dict[str, list[Instance]] = defaultdict(list)
    for instance in instances:
        by_uid[instance.frames[0].instance_uid].append(instance)
    return [
        instance
        for same in by_uid.values()
        for instance in (same if len(same) == 1 else {file_digest(one.frames[0].path): one for one in same}.values())
    ]
