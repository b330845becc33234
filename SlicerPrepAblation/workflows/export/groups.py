"""A result's measurements as the groups of a DICOM measurement report."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from SlicerPrepAblation.core.label_schemes import ENHANCING, LESION
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.shapes import deepest_voxel
from SlicerPrepAblation.evaluation.calipers import Calipers, lps_of
from SlicerPrepAblation.evaluation.measurements import EnhancingPart, Lesion
from SlicerPrepAblation.io.dicom.derived import uid_from
from SlicerPrepAblation.io.mask_formats import measurement_report as report
from SlicerPrepAblation.io.mask_formats.measurement_report import Group, Quantity
from SlicerPrepAblation.io.mask_formats.structures import structures_of
from SlicerPrepAblation.reports.findings import enhancing_names
from SlicerPrepAblation.results.record import Result
from SlicerPrepAblation.results.warnings import LOWER_BOUNDS

_ONLY_CORE = "This is the tumour core only: the scans can't show the whole tumour."


class Track(NamedTuple):
    """A lesion's number and tracking UID."""

    number: int
    uid: str


def own_tracks(result: Result) -> list[Track]:
    """Number the lesions of a mask that was not followed. No other mask shares their UIDs."""
    return [Track(n, uid_from("lesion", _mask_key(result), n)) for n, _ in enumerate(result.lesions or (), 1)]


def groups_of(result: Result, mask: Mask, tracks: Sequence[Track], patient: str) -> list[Group]:
    """List a group for each structure, and then for each lesion. A structure has one UID in all visits of `patient`."""
    lesions = zip(result.lesions or (), tracks, strict=True)
    return [
        *_structures(result, mask.cropped(), patient),
        *(group for lesion, track in lesions for group in _lesion(result, lesion, track)),
    ]


def _mask_key(result: Result) -> list[object]:
    return [result.key, result.created, result.correction and result.correction.number]


def _structures(result: Result, mask: Mask, patient: str) -> Iterator[Group]:
    for number, structure in enumerate(structures_of(mask, result.inputs), 1):
        keys, inside = [segment.key for segment in structure.segments], structure.inside(mask.labels)
        is_segment = len(keys) == 1
        if not (is_segment or inside.any()):
            continue
        # Without a T1CE, a glioma's core is one segment, whose volume is known only as the region's.
        volume_ml = result.volumes_ml[structure.region] if structure.region else result.segment_volumes_ml[keys[0]]
        values = {} if volume_ml is None else {report.VOLUME: volume_ml}
        position = () if is_segment else mask.grid.positions_mm(deepest_voxel(inside, mask.grid.spacing_mm)[::-1])
        yield Group(
            "All lesions" if structure.segments == (LESION,) else structure.name,
            uid_from("structure", patient, structure.name, keys),
            structure.concept,
            values,
            segment=number if is_segment else None,
            position_mm=tuple(map(float, position)),
            comments=[LOWER_BOUNDS] * bool(result.lower_bounds),
        )


def _lesion(result: Result, lesion: Lesion, track: Track) -> Iterator[Group]:
    values = {report.DIAMETER_3D: lesion.largest_mm, **_axes(lesion.calipers)}
    comments = [LOWER_BOUNDS] * lesion.is_lower_bound
    yield _located(f"Lesion {track.number}", track.uid, lesion, values, comments + [_ONLY_CORE] * result.is_only_core)
    for name, part in zip(enhancing_names(track.number, lesion), lesion.enhancing, strict=False):
        # Of several enhancing parts, nothing tells which was which at another visit.
        uid = uid_from("enhancing", track.uid, [_mask_key(result), name] if len(lesion.enhancing) > 1 else None)
        yield _located(f"Enhancing part {name}", uid, part, _axes(part.calipers), comments)


def _located(
    name: str, uid: str, found: Lesion | EnhancingPart, values: dict[Quantity, float], comments: list[str]
) -> Group:
    place = found.place
    return Group(
        name,
        uid,
        (LESION if isinstance(found, Lesion) else ENHANCING).concept,
        {report.VOLUME: found.volume_ml, **values},
        position_mm=tuple(lps_of(found.centre_ras_mm).tolist()),
        side=place.side if place else "",
        comments=[", ".join(filter(None, [str(place), place.zone])), *comments] if place else comments,
    )


def _axes(calipers: Calipers | None) -> dict[Quantity, float]:
    return {report.LONG_AXIS: calipers.long_mm, report.SHORT_AXIS: calipers.short_mm} if calipers else {}
