"""What the DICOM objects that we add to a study have in common: their patient, series numbers, dates and UIDs."""

import datetime
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
import pydicom
from pydicom.sr.coding import Code

from SlicerPrepAblation import __version__
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.labels import Concept
from SlicerPrepAblation.io.dicom.headers import Frame, quietly
from SlicerPrepAblation.io.dicom.series import Series
from SlicerPrepAblation.io.dicom.tidying import UTF_8, tidy_header
from SlicerPrepAblation.io.volumes import Source
from SlicerPrepAblation.storage.digests import digest

PRODUCT = "PrepAblation"
_MAKER = "SlicerPrepAblation"
_NUMBERS_FOR_EDITS = 1000


class Kind(IntEnum):
    """A kind of object. Its value is the series number of the automatic mask's, and its name is in the description."""

    MASK = 9000
    OUTLINES = 19000
    VOLUMES = 29000
    REPORT = 39000


@dataclass(frozen=True)
class Edition:
    """Which of a scan's masks an object shows, and when that mask was made.

    `correction` is 0 for the automatic mask, and `None` for an edited one that was not saved as a correction.
    """

    correction: int | None = 0
    made: datetime.datetime = field(default_factory=datetime.datetime.now)

    @property
    def is_automatic(self) -> bool:
        return self.correction == 0

    @property
    def name(self) -> str:
        return (
            "edited" if self.correction is None else f"correction {self.correction}" if self.correction else "automatic"
        )


class SourceImages:
    """The images of the series that new objects refer to.

    Attributes:
        grid: The grid of the slices, which may be sheared.
        frames: The slices, in the order of `grid`.
    """

    def __init__(self, series: Source) -> None:
        if not isinstance(series, Series):
            raise InputError(f"{series.description} is not DICOM. Give the DICOM series that the mask was drawn on.")
        self.series = series
        self.grid, self.frames = series.stacked()

    @cached_property
    def headers(self) -> dict[Path, pydicom.Dataset]:
        """The header of each file, completed with the geometry that highdicom copies. Read it inside `deriving`."""
        return {path: self._header(path) for path in dict.fromkeys(frame.path for frame in self.frames)}

    @property
    def first(self) -> pydicom.Dataset:
        return self.headers[self.frames[0].path]

    def frame_number(self, frame: Frame) -> int | None:
        """The number by which DICOM refers to a slice of a multi-frame file; `None` if it is a file of its own."""
        return frame.index + 1 if "PerFrameFunctionalGroupsSequence" in self.headers[frame.path] else None

    @contextmanager
    def deriving(self, what: str) -> Iterator[None]:
        """Silence the DICOM libraries while `what` is built, and explain what they raise for a malformed source."""
        with quietly():
            try:
                yield
            except (ValueError, TypeError, AttributeError, KeyError) as error:
                raise InputError(
                    f"{self.series.description} can't be the source of {what}: its headers break the standard. "
                    "Export the series again, with its UIDs and its geometry as the scanner wrote them."
                ) from error

    def identifiers(self, kind: Kind, edition: Edition, content: object) -> dict[str, Any]:
        """The arguments that name a new object for highdicom.

        The UIDs follow from `content`, so an archive that gets the same export twice keeps it once.
        """
        key = [kind.name, edition.correction, str(edition.made), content, __version__]
        key += [self.series.visit, self.first.StudyInstanceUID, [one.SOPInstanceUID for one in self.headers.values()]]
        made = f"{edition.made:%Y-%m-%d %H:%M}"
        edit = -1 - int(digest(key), 16) % _NUMBERS_FOR_EDITS
        return {
            "series_instance_uid": uid_from("series", key),
            "series_number": kind + (edit if edition.correction is None else edition.correction),
            "series_description": f"{PRODUCT} {edition.name} {kind.name.lower()} {made} (research)",
            "sop_instance_uid": uid_from("instance", key),
            "instance_number": 1,
            "manufacturer": _MAKER,
            "manufacturer_model_name": PRODUCT,
            "software_versions": __version__,
            "device_serial_number": "0",
        }

    def new_object(self, sop_class: str, modality: str, identifiers: dict[str, Any]) -> pydicom.Dataset:
        """Begin an object of a class that highdicom doesn't build, in the source's study."""
        made = hd.SOPClass(self.first.StudyInstanceUID, sop_class_uid=sop_class, modality=modality, **identifiers)
        made.copy_patient_and_study_information(self.first)
        return made

    def _header(self, path: Path) -> pydicom.Dataset:
        header = tidy_header(path)
        if not header.get("FrameOfReferenceUID"):
            header.FrameOfReferenceUID = pydicom.uid.generate_uid(entropy_srcs=[header.SeriesInstanceUID])
        # highdicom copies the geometry from fixed places, where a scanner may have put nothing, or a wrong step.
        step_mm = round(abs(float(np.linalg.det(self.grid.axes))) * self.grid.spacing_mm[2], 6)
        header.SliceThickness = header.SpacingBetweenSlices = step_mm
        if "PerFrameFunctionalGroupsSequence" in header:
            header.SharedFunctionalGroupsSequence = header.get("SharedFunctionalGroupsSequence") or [pydicom.Dataset()]
            shared = header.SharedFunctionalGroupsSequence[0]
            shared.PixelMeasuresSequence = hd.PixelMeasuresSequence(self.grid.spacing_mm[1::-1], step_mm, step_mm)
            if "PlaneOrientationSequence" not in shared:
                shared.PlaneOrientationSequence = header.PerFrameFunctionalGroupsSequence[0].PlaneOrientationSequence
        return header


def save(made: pydicom.Dataset, edition: Edition, path: Path) -> None:
    """Write an object in UTF-8, dated as its mask is."""
    for prefix in ("InstanceCreation", "Series", *["Content"] * ("ContentDate" in made)):
        setattr(made, f"{prefix}Date", f"{edition.made:%Y%m%d}")
        setattr(made, f"{prefix}Time", f"{edition.made:%H%M%S}")
    for library in made.get("ContributingEquipmentSequence", [])[-1:]:  # highdicom names itself last.
        library.ContributionDateTime = f"{edition.made:%Y%m%d%H%M%S}"
    made.SpecificCharacterSet = UTF_8
    made.save_as(path)


def uid_from(*parts: object) -> str:
    """Make the UID that stands for these values, which JSON must be able to hold."""
    return f"2.25.{uuid.UUID(digest(parts)[:32], version=5).int}"


def item(**attributes: object) -> pydicom.Dataset:
    """Make an item of a sequence from attributes given by their keywords."""
    made = pydicom.Dataset()
    for keyword, value in attributes.items():
        setattr(made, keyword, value)
    return made


def reference_to(instance: pydicom.Dataset) -> pydicom.Dataset:
    """Make the item of a sequence that refers to an instance."""
    return item(ReferencedSOPClassUID=instance.SOPClassUID, ReferencedSOPInstanceUID=instance.SOPInstanceUID)


def code_of(concept: Concept) -> Code:
    """Turn one of our coded terms into pydicom's."""
    return Code(concept.code, concept.scheme, concept.meaning)


def long_string(text: str) -> str:
    """Fit a user's text into a DICOM long string: one line of up to 64 bytes, without a backslash."""
    return " ".join(text.replace("\\", "/").split()).encode()[:64].decode(errors="ignore")
