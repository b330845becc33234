"""Measurement reports: DICOM Structured Reports after the template TID 1500, through highdicom.

They are Comprehensive SRs, with points in the pixels of an image. Slicer can't send the kind that has 3D points.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pydicom
from highdicom import sr

from SlicerPrepAblation import __version__
from SlicerPrepAblation.core.labels import ALTERED_STRUCTURE, BRAIN, Concept
from SlicerPrepAblation.io.dicom import derived
from SlicerPrepAblation.io.dicom.derived import Edition, Kind, SourceImages, code_of


class Quantity(NamedTuple):
    """What is measured, and in which unit."""

    concept: Concept
    unit: Concept


_MM = Concept("UCUM", "mm", "millimeter")
VOLUME = Quantity(Concept("SCT", "118565006", "Volume"), Concept("UCUM", "ml", "milliliter"))
DIAMETER_3D = Quantity(Concept("SCT", "81827009", "Diameter"), _MM)
LONG_AXIS = Quantity(Concept("SCT", "103339001", "Long axis"), _MM)
SHORT_AXIS = Quantity(Concept("SCT", "103340004", "Short axis"), _MM)

_SIDES = {
    "left": Concept("SCT", "7771000", "Left"),
    "right": Concept("SCT", "24028007", "Right"),
    "both": Concept("SCT", "51440002", "Bilateral"),
}
_MRI = Concept("LN", "25056-3", "MRI unspecified body region")
_COMMENT = Concept("DCM", "121106", "Comment")
_EVALUATIONS = Concept("UMLS", "C0034375", "Qualitative Evaluations")


@dataclass(frozen=True)
class Group:
    """The measurements of one structure or lesion.

    Attributes:
        tracking_uid: What it is known by in every report that measures it.
        segment: Its number in the SEG, if it is the whole of one segment.
        position_mm: Otherwise the LPS position at which to find it: of a lesion, its centre.
        side: `left`, `right` or `both`. Any other word is left out.
    """

    name: str
    tracking_uid: str
    concept: Concept
    values: Mapping[Quantity, float]
    segment: int | None = None
    position_mm: tuple[float, ...] = ()
    side: str = ""
    comments: Sequence[str] = ()


def write_measurement_report(
    groups: Sequence[Group],
    comments: Sequence[str],
    seg: pydicom.Dataset,
    images: SourceImages,
    path: Path,
    edition: Edition,
) -> None:
    """Write the measurements of the mask in `seg`, with `comments` on the whole of it."""
    with images.deriving("a DICOM measurement report"):
        device = sr.DeviceObserverIdentifyingAttributes(derived.uid_from(derived.PRODUCT), name=derived.PRODUCT)
        observer = sr.ObserverContext(sr.CodedConcept("121007", "DCM", "Device"), device)
        (root,) = sr.MeasurementReport(
            sr.ObservationContext(observer_device_context=observer),
            code_of(_MRI),
            [_measurement_group(group, seg, images) for group in groups],
        )
        if comments:
            evaluations = sr.ContainerContentItem(code_of(_EVALUATIONS), relationship_type="CONTAINS")
            evaluations.ContentSequence = sr.ContentSequence(list(map(_comment, comments)))
            root.ContentSequence.append(evaluations)
        report = sr.ComprehensiveSR(
            evidence=[*images.headers.values(), seg],
            content=root,
            is_complete=True,
            **images.identifiers(Kind.VOLUMES, edition, [repr(groups), comments, seg.SOPInstanceUID]),
        )
        derived.save(report, edition, path)


def _measurement_group(
    group: Group, seg: pydicom.Dataset, images: SourceImages
) -> sr.VolumetricROIMeasurementsAndQualitativeEvaluations:
    side, series = _SIDES.get(group.side), sr.SourceSeriesForSegmentation(images.first.SeriesInstanceUID)
    segment = None
    if group.segment:
        segment = sr.ReferencedSegment(seg.SOPClassUID, seg.SOPInstanceUID, group.segment, source_series=series)
    made = sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(group.tracking_uid, group.name),
        referenced_segment=segment,
        referenced_regions=None if group.segment else [_point(group.position_mm, images)],
        finding_category=code_of(ALTERED_STRUCTURE),
        finding_type=code_of(group.concept),
        finding_sites=[sr.FindingSite(code_of(BRAIN), side and code_of(side))],
        algorithm_id=sr.AlgorithmIdentification(derived.PRODUCT, __version__),
        measurements=[
            sr.Measurement(code_of(what), value, code_of(unit)) for (what, unit), value in group.values.items()
        ],
    )
    made[0].ContentSequence.extend(list(map(_comment, group.comments)))
    return made


def _point(position_mm: tuple[float, ...], images: SourceImages) -> sr.ImageRegion:
    """A position on the nearest slice, in pixels from that slice's corner."""
    ijk = images.grid.indices(position_mm).clip(0, np.subtract(images.grid.size, 1))
    frame = images.frames[round(ijk[2])]
    header, number = images.headers[frame.path], images.frame_number(frame)
    image = sr.SourceImageForRegion(header.SOPClassUID, header.SOPInstanceUID, [number] if number else None)
    return sr.ImageRegion("POINT", ijk[None, :2] + 0.5, image)


def _comment(text: str) -> sr.TextContentItem:
    return sr.TextContentItem(code_of(_COMMENT), text, relationship_type="CONTAINS")
