"""DICOM Segmentation objects, through highdicom."""

import hashlib
from collections.abc import Collection
from pathlib import Path

import highdicom as hd
import numpy as np
import pydicom

from SlicerPrepAblation import __version__
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.labels import ALTERED_STRUCTURE, BRAIN, Concept, Segment
from SlicerPrepAblation.core.limits import check_extent, check_voxel_count
from SlicerPrepAblation.core.masks import Mask, StoredSegment
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.core.shear import rectangular, unsheared
from SlicerPrepAblation.io.dicom import derived
from SlicerPrepAblation.io.dicom.derived import Edition, Kind, SourceImages, code_of
from SlicerPrepAblation.io.dicom.headers import Frame, quietly, visit_of
from SlicerPrepAblation.io.dicom.series import Series
from SlicerPrepAblation.io.dicom.stacking import POSITION_TOLERANCE_MM, SAME_SLICE_MM
from SlicerPrepAblation.io.dicom.tidying import tidy_header
from SlicerPrepAblation.io.mask_formats.structures import assessable_segments
from SlicerPrepAblation.io.volumes import Source

# How far a frame may lie from its place in a regular stack, in slices.
_SLICE_TOLERANCE = 0.2
_ARTIFICIAL_INTELLIGENCE = Concept("DCM", "123110", "Artificial Intelligence")


def write_seg(
    mask: Mask,
    series: Source,
    path: Path,
    sequences: Collection[Sequence] = tuple(Sequence),
    *,
    correction: int | None = 0,
    stamp: str = "",
) -> None:
    """Write a mask that was made just now as a SEG of `series`. `correction` is as in `Edition`."""
    write_segmentation(mask, SourceImages(series), path, sequences, Edition(correction), stamp)


def write_segmentation(
    mask: Mask, images: SourceImages, path: Path, sequences: Collection[Sequence], edition: Edition, stamp: str
) -> pydicom.Dataset:
    """Write the segments that `sequences` can show as a SEG that refers to the source's images, and return it."""
    segments = assessable_segments(mask, sequences)
    numbers = np.zeros(256, np.uint8)  # DICOM numbers segments from 1, without gaps.
    numbers[[segment.value for segment in segments]] = range(1, len(segments) + 1)
    slice_of = {frame: k for k, frame in enumerate(images.frames)}
    frames = sorted(images.frames, key=lambda frame: frame.index)
    pixels = numbers[mask.on(images.grid).labels[[slice_of[frame] for frame in frames]]]
    with images.deriving("a DICOM SEG"):
        sources = [images.headers[file] for file in dict.fromkeys(frame.path for frame in frames)]
        is_whole_files = all(int(s.get("NumberOfFrames") or 1) * len(sources) == len(frames) for s in sources)
        is_enhanced = "PerFrameFunctionalGroupsSequence" in sources[0]
        frame_for_frame = is_whole_files and not (is_enhanced and len(sources) > 1)
        content = [repr(segments), stamp, hashlib.sha256(pixels.data).hexdigest()]
        seg = hd.seg.Segmentation(
            source_images=sources if frame_for_frame else sources[:1],
            pixel_array=pixels,
            segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
            segment_descriptions=[_description(segment, n, edition) for n, segment in enumerate(segments, 1)],
            content_label="AUTOMATIC" if edition.is_automatic else "CORRECTED",
            omit_empty_frames=False,
            plane_positions=None if frame_for_frame else [_position(frame) for frame in frames],
            **images.identifiers(Kind.MASK, edition, content),
        )
        for one in (*seg.DimensionOrganizationSequence, *seg.DimensionIndexSequence):
            one.DimensionOrganizationUID = derived.uid_from("dimensions", seg.SOPInstanceUID)
        if stamp:
            seg.SegmentSequence[0].SegmentDescription = stamp
        derived.save(seg, edition, path)
    return seg


def _position(frame: Frame) -> hd.PlanePositionSequence:
    return hd.PlanePositionSequence("PATIENT", frame.position_mm)


def _description(segment: Segment, number: int, edition: Edition) -> hd.seg.SegmentDescription:
    return hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=segment.name,
        segmented_property_category=code_of(ALTERED_STRUCTURE),
        segmented_property_type=code_of(segment.concept),
        algorithm_type="AUTOMATIC" if edition.is_automatic else "SEMIAUTOMATIC",
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            derived.PRODUCT, code_of(_ARTIFICIAL_INTELLIGENCE), __version__
        ),
        anatomic_regions=[code_of(BRAIN)],
        display_color=hd.color.CIELabColor.from_rgb(*segment.colour),
    )


def _is_of(seg: pydicom.Dataset, series: Series) -> bool:
    """Whether a SEG is of the series' visit. Ours lack their source's malformed values, so those may differ."""
    return visit_of(seg) == series.visit or visit_of(seg) == visit_of(tidy_header(series.frames[0].path))


def _straighten(seg: pydicom.Dataset) -> np.ndarray:
    """Move the frames of a sheared stack into line for highdicom. Returns the affine that moves them back."""
    frames = seg.PerFrameFunctionalGroupsSequence
    groups = (*seg.SharedFunctionalGroupsSequence, *frames)
    plane = next(one.PlaneOrientationSequence[0] for one in groups if "PlaneOrientationSequence" in one)
    normal = np.cross(*np.reshape(plane.ImageOrientationPatient, (2, 3)))
    places = [frame.PlanePositionSequence[0] for frame in frames]
    positions = np.array([place.ImagePositionPatient for place in places], float)
    depths = positions @ normal
    span, depth = positions[depths.argmax()] - positions[depths.argmin()], np.ptp(depths)
    shear = np.eye(4)
    if depth > SAME_SLICE_MM and np.linalg.norm(span - depth * normal) > 2 * POSITION_TOLERANCE_MM:
        slip = span / depth - normal
        shear[:3, :3] += np.outer(slip, normal)
        for place, position in zip(places, positions - np.outer(depths, slip), strict=True):
            place.ImagePositionPatient = position.round(6).tolist()
    return shear


def _upright(grid: Grid, segments: np.ndarray) -> tuple[Grid, np.ndarray]:
    """Resample a sheared SEG onto its series' rectangular grid, which starts at the slice that highdicom puts last."""
    reverse = np.diag([1, 1, -1, 1])
    reverse[2, 3] = grid.size[2] - 1
    stored = Grid.from_affine(grid.size, grid.ijk_to_lps @ reverse)
    voxels = [unsheared(one[::-1].astype(np.uint8), stored, nearest=True) > 0 for one in segments]
    return rectangular(stored), np.stack(voxels)


def read_seg(path: Path, series: Source | None) -> tuple[Grid, list[StoredSegment]]:
    """Read a SEG's segments, on the smallest grid that holds its frames. It must be of the visit of any `series`."""
    try:
        with quietly():
            dataset = pydicom.dcmread(path)
            shear = _straighten(dataset)
            seg = hd.seg.Segmentation.from_dataset(dataset, copy=False)
            if isinstance(series, Series) and not _is_of(seg, series):
                raise InputError("it belongs to another patient or day than the scans. Give this study's mask.")
            geometry = seg.get_volume_geometry(atol=_SLICE_TOLERANCE)
            if geometry is None:
                raise InputError("its frames are not on a regular grid. Export it again from Slicer.")
            grid = Grid.from_affine(geometry.spatial_shape[::-1], shear @ geometry.affine[:, [2, 1, 0, 3]])
            check_voxel_count((*grid.size, seg.number_of_segments))
            check_extent(grid)
            voxels = np.moveaxis(seg.get_volume(atol=_SLICE_TOLERANCE).array, -1, 0) > 0.5
            if not np.array_equal(shear, np.eye(4)):
                grid, voxels = _upright(grid, voxels)
            descriptions = [seg.get_segment_description(number) for number in seg.segment_numbers]
            return grid, [
                StoredSegment(one.segment_label, one.segmented_property_type.value, one.segment_number, inside)
                for one, inside in zip(descriptions, voxels, strict=True)
            ]
    except InputError:
        raise
    except Exception as error:  # pydicom and highdicom have no one exception for a broken file.
        raise InputError("it is damaged, or not a DICOM Segmentation. Export it again.") from error
