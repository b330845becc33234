"""RT Structure Sets, which radiotherapy planning systems read."""

import hashlib
from collections.abc import Collection
from pathlib import Path

import highdicom as hd
import numpy as np
import pydicom

from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.io.dicom import derived
from SlicerPrepAblation.io.dicom.derived import Edition, Kind, SourceImages, item, reference_to
from SlicerPrepAblation.io.dicom.headers import Frame
from SlicerPrepAblation.io.mask_formats.contours import contours
from SlicerPrepAblation.io.mask_formats.structures import Structure, structures_of

# Planning systems expect this retired class in the reference to the study.
_DETACHED_STUDY = "1.2.840.10008.3.1.2.3.1"
_RESEARCH_ONLY = "Made by a research tool, not a medical device. Check every slice before use."
_MAX_TEXT_BYTES = 1024


def write_structure_set(
    mask: Mask,
    images: SourceImages,
    path: Path,
    sequences: Collection[Sequence],
    edition: Edition,
    warnings: Collection[str] = (),
) -> None:
    """Write the outlines of a mask's segments and regions on the source's slices. Empty structures are left out.

    The `warnings` go into its description, as it travels without the report.
    """
    structures, labels = structures_of(mask, sequences), mask.on(images.grid).labels
    present = set(np.unique(labels[labels > 0]).tolist())
    # DICOM asks for at least one structure.
    structures = [one for one in structures if any(part.value in present for part in one.segments)] or structures[:1]
    numbered = list(enumerate(structures, 1))
    with images.deriving("an RT Structure Set"):
        content = [structures, warnings, hashlib.sha256(labels.tobytes()).hexdigest()]
        identifiers = images.identifiers(Kind.OUTLINES, edition, repr(content))
        made = images.new_object(pydicom.uid.RTStructureSetStorage, "RTSTRUCT", identifiers)
        made.OperatorsName = ""
        made.FrameOfReferenceUID = images.first.FrameOfReferenceUID
        made.PositionReferenceIndicator = images.first.get("PositionReferenceIndicator", "")
        made.StructureSetLabel = edition.name.capitalize()
        made.StructureSetName = made.SeriesDescription
        made.StructureSetDescription = (
            " ".join([_RESEARCH_ONLY, *warnings]).encode()[:_MAX_TEXT_BYTES].decode(errors="ignore")
        )
        made.StructureSetDate, made.StructureSetTime = f"{edition.made:%Y%m%d}", f"{edition.made:%H%M%S}"
        made.ApprovalStatus = "UNAPPROVED"
        made.ReferencedFrameOfReferenceSequence = [_frame_of_reference(images)]
        made.StructureSetROISequence = [
            item(
                ROINumber=number,
                ReferencedFrameOfReferenceUID=made.FrameOfReferenceUID,
                ROIName=derived.long_string(structure.name),
                ROIGenerationAlgorithm="AUTOMATIC" if edition.is_automatic else "SEMIAUTOMATIC",
            )
            for number, structure in numbered
        ]
        made.ROIContourSequence = [_outlines(number, structure, labels, images) for number, structure in numbered]
        made.RTROIObservationsSequence = [
            item(
                ObservationNumber=number,
                ReferencedROINumber=number,
                RTROIIdentificationCodeSequence=[hd.sr.CodedConcept.from_code(derived.code_of(structure.concept))],
                RTROIInterpretedType="",  # Whether it is a target is the planner's decision.
                ROIInterpreter="",
            )
            for number, structure in numbered
        ]
        derived.save(made, edition, path)


def _frame_of_reference(images: SourceImages) -> pydicom.Dataset:
    series = item(
        SeriesInstanceUID=images.first.SeriesInstanceUID,
        ContourImageSequence=[_image(frame, images) for frame in images.frames],
    )
    study = item(
        ReferencedSOPClassUID=_DETACHED_STUDY,
        ReferencedSOPInstanceUID=images.first.StudyInstanceUID,
        RTReferencedSeriesSequence=[series],
    )
    return item(FrameOfReferenceUID=images.first.FrameOfReferenceUID, RTReferencedStudySequence=[study])


def _image(frame: Frame, images: SourceImages) -> pydicom.Dataset:
    reference = reference_to(images.headers[frame.path])
    if number := images.frame_number(frame):
        reference.ReferencedFrameNumber = number
    return reference


def _outlines(number: int, structure: Structure, labels: np.ndarray, images: SourceImages) -> pydicom.Dataset:
    found = []
    for k in np.flatnonzero(labels.any(axis=(1, 2))):
        if (inside := structure.inside(labels[k])).any():
            origin_mm, steps_mm = _plane(int(k), images)
            found += [_contour(one @ steps_mm + origin_mm, images.frames[k], images) for one in contours(inside)]
    made = item(ReferencedROINumber=number, ROIDisplayColor=list(structure.colour))
    if found:
        made.ContourSequence = found
    return made


def _plane(k: int, images: SourceImages) -> tuple[np.ndarray, np.ndarray]:
    """The position of a slice's first pixel, and the steps to the next column and row.

    Headers round positions. Readers look for a contour in the plane that its slice's header states, but within that
    plane they stack the slices in line, as the mask's grid does.
    """
    frame = images.frames[k]
    axes = np.reshape(frame.orientation, (2, 3))
    origin_mm = frame.position_mm + axes @ (images.grid.positions_mm((0, 0, k)) - frame.position_mm) @ axes
    return origin_mm, axes * np.reshape(frame.pixel_mm[::-1], (2, 1))


def _contour(polygon: np.ndarray, frame: Frame, images: SourceImages) -> pydicom.Dataset:
    text = "\\".join(f"{mm:.5f}" for mm in polygon.ravel().tolist())
    made = item(
        ContourImageSequence=[_image(frame, images)],
        ContourGeometricType="CLOSED_PLANAR",
        NumberOfContourPoints=len(polygon),
    )
    # The file names no value representations, so bytes spare pydicom an object for each of many thousand numbers.
    made.add_new("ContourData", "OB", text.encode() + b" " * (len(text) % 2))
    return made
