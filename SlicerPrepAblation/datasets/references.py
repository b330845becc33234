"""Reading masks from any kind of file into a label scheme's own values."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from SlicerPrepAblation.core.errors import InputError, InputWarning, about
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.label_conventions import (
    CONVENTIONS,
    HOW_TO_STATE,
    SCHEME_VALUES,
    Convention,
    convention_of,
    names_a_region,
    own_convention,
    parse_convention,
    segment_called,
)
from SlicerPrepAblation.core.label_schemes import CAVITY, GLIOMA, LESION, LESIONS, OEDEMA, if_custom
from SlicerPrepAblation.core.labels import LabelScheme, Segment, values_in
from SlicerPrepAblation.core.masks import Mask, StoredSegment
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.drawn_slices import check_drawn_as_stated
from SlicerPrepAblation.io.mask_formats.label_stacks import label_map_of
from SlicerPrepAblation.io.mask_formats.seg_nrrd import read_seg_nrrd
from SlicerPrepAblation.io.mask_formats.stamps import stamps_in
from SlicerPrepAblation.io.volumes import ImageFile, Source, image_stem, read_volumes

_UNLIKE_OURS = ("brats2021", "decathlon")
_BY_CODE = {segment.concept.code: segment for segment in GLIOMA.segments + LESIONS.segments}


def read_reference(case: Case) -> Mask:
    """Read a case's reference mask, and check that it lies on the case's scans."""
    if case.seg is None:
        raise InputError("it has no reference mask. Name one in the table's 'seg' column.")
    series = next((source for source in case.scans.values() if source.visit), None)
    mask = read_mask(case.seg, case.labels, series, scheme=case.scheme, as_reference=True)
    _check_position(mask, case.scans.values())
    check_drawn_as_stated(case, mask)
    return mask


def _check_position(mask: Mask, scans: Iterable[Source]) -> None:
    """Refuse a mask that lies outside every scan, or that has a scan's size but has lost its header."""
    grids = []
    for scan in scans:
        try:
            grids.append(scan.grid())
        except InputError:  # It may have been drawn on that one.
            return
        if mask.grid.coincides_with(grids[-1]):
            return
    if _has_default_header(mask.grid) and any(sorted(grid.size) == sorted(mask.grid.size) for grid in grids):
        raise InputError(
            "the reference mask has a scan's number of voxels, but has lost its position and voxel size. "
            "Save it with the header of the scan that it was drawn on."
        )
    if grids and len(positions := mask.positions_mm()) and not any(grid.contains(positions).any() for grid in grids):
        raise InputError("the reference mask lies outside the scans. Check that it is this case's, in their space.")


def _has_default_header(grid: Grid) -> bool:
    return np.allclose(np.abs(grid.ijk_to_lps), np.eye(4))


def read_mask(
    path: Path,
    labels: str = "",
    series: Source | None = None,
    *,
    scheme: LabelScheme | None = None,
    as_reference: bool = False,
) -> Mask:
    """Read a label map, a `.seg.nrrd` or a DICOM SEG, which must be of the same visit as any `series`.

    Named segments need no convention, and nor does a mask that has the values of a custom `scheme`.
    `FILE#N` is one volume of a file that has several.
    """
    custom = if_custom(scheme)
    convention = parse_convention(labels, custom) if labels else None
    if custom and not convention:
        convention = replace(own_convention(custom), name=SCHEME_VALUES)
    if (file := mask_file(path)) != path:
        return _from_label_map(ImageFile(file, int(path.name.rpartition("#")[2])), convention)
    with about(f"the mask {path.name}"):
        segments: list[StoredSegment] = []
        if path.is_file() and image_stem(path) is None:
            from SlicerPrepAblation.io.mask_formats.dicom_seg import read_seg  # noqa: PLC0415 (highdicom is slow to import)

            grid, segments = read_seg(path, series)
        elif path.name.lower().endswith(".nrrd"):
            grid, segments = read_seg_nrrd(path)
        if segments:
            meanings, stated = _meanings(segments, convention), convention.scheme if convention else None
            is_lesion = stated == LESIONS and _is_whole_tumour_alone(segments, meanings)
            if (as_reference or is_lesion) and (
                not (own := if_custom(stated)) or set(GLIOMA.segments) <= set(own.segments)
            ):
                stated = None if _is_whole_tumour_alone(segments, meanings) else stated
                meanings = _without_undrawn_regions(segments, meanings)
            return _from_segments(grid, segments, meanings, stated)
    return _from_label_map(ImageFile(path), convention)


def mask_file(address: Path) -> Path:
    """The file that a mask's address names, without any `#N`."""
    name, _, volume = address.name.rpartition("#")
    return address.with_name(name) if name and volume.isdecimal() and not address.exists() else address


def _is_whole_tumour_alone(segments: list[StoredSegment], meanings: list[Segment | None]) -> bool:
    return any(names_a_region(stored.name) for stored in segments) and set(meanings) - {None, CAVITY} == {OEDEMA}


def _without_undrawn_regions(segments: list[StoredSegment], meanings: list[Segment | None]) -> list[Segment | None]:
    """Make a lone whole tumour binary, and refuse other partial references: what they lack is unknown."""
    present = set(meanings) - {None, CAVITY}
    is_nested = any(names_a_region(stored.name) for stored in segments)
    if _is_whole_tumour_alone(segments, meanings):
        return [LESION if meaning == OEDEMA else meaning for meaning in meanings]
    if (is_nested and len(present) < len(GLIOMA.segments)) or (present and not present & {OEDEMA, LESION}):
        raise InputError(
            "it has segments for only some of the regions. Add the others, empty if the patient has none, "
            "or give the whole tumour alone."
        )
    return meanings


def _from_label_map(file: ImageFile, convention: Convention | None) -> Mask:
    grid = ImageFile(file.path, file.volume or 0).grid()
    with about(f"the mask {file.path.name}"):
        volumes = read_volumes(file.path)
        volumes = _whole_numbers(volumes if file.volume is None else volumes[[file.volume]])
        values, convention = label_map_of(volumes, convention) if len(volumes) > 1 else (volumes[0], convention)
        if file.volume is not None and values.max() <= 1 and convention in CONVENTIONS.values():
            convention = None  # A data set's convention describes the whole stack, and not one volume of it.
        if convention and convention.name == SCHEME_VALUES and _is_inner_segment_alone(values, convention):
            convention = None  # It outlines the whole lesion, as a binary mask does.
        convention = convention or _implied_convention(values_in(values))
        if convention.name in _UNLIKE_OURS and stamps_in(file.path):
            advice = "If its labels are still ours, in which 4 is a cavity, give --labels brats2024."
            warnings.warn(
                f"{file.path.name} came from PrepAblation, and is read as {convention.name}. {advice}", InputWarning, 1
            )
        ignored = [values == value for value, meaning in convention.meanings.items() if not meaning]
        return Mask(convention.translate(values), grid, convention.scheme, _union(ignored))


def _is_inner_segment_alone(values: np.ndarray, convention: Convention) -> bool:
    """Whether a mask has only the label 1, and that stands for a segment which lies inside another."""
    inner, scheme = convention.meanings.get(1), convention.scheme
    return bool(inner and values.max() == 1 and any(scheme.surrounds(outer, inner) for outer in scheme.segments))


def _whole_numbers(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind != "f":
        return values
    whole = np.rint(values)
    if not (np.abs(values - whole) < 0.01).all():
        raise InputError("it holds fractions or NaN, as after linear interpolation. Give a mask of whole numbers.")
    return whole.astype(np.int32)


def _union(masks: list[np.ndarray]) -> np.ndarray | None:
    """The voxels that any of the masks has; `None` if there are none."""
    return np.logical_or.reduce(masks) if any(mask.any() for mask in masks) else None


def _implied_convention(values: list[int]) -> Convention:
    """The convention of a mask that states none. Only a mask of zeros and ones can do without."""
    if set(values) <= {1}:
        return CONVENTIONS["binary"]
    raise InputError(
        f"it has the labels {', '.join(map(str, values[:8]))}, which mean different things in different data sets. "
        + HOW_TO_STATE
    )


def _from_segments(
    grid: Grid, segments: list[StoredSegment], meanings: list[Segment | None], stated: LabelScheme | None
) -> Mask:
    """Paint stored segments into a label map. Inner ones win, so nested regions and disjoint segments both work."""
    scheme = convention_of("its segments", dict(enumerate(meanings, 1)), stated).scheme
    labels = np.zeros(grid.shape, np.uint8)
    for segment in scheme.outermost_first:
        for stored, meaning in zip(segments, meanings, strict=True):
            if meaning == segment:
                labels[stored.inside] = segment.value
    ignored = [
        stored.inside & (labels == 0)
        for stored, meaning in zip(segments, meanings, strict=True)
        if not meaning and stored.name.strip().casefold() != "background"
    ]
    return Mask(labels, grid, scheme, _union(ignored))


def _meanings(segments: list[StoredSegment], convention: Convention | None) -> list[Segment | None]:
    """Tell what each stored segment is, by its name or code. Numbers come last, because editors renumber segments."""
    named: dict[int, Segment | None] = {}
    custom = if_custom(convention.scheme if convention else None)
    for index, stored in enumerate(segments):
        try:
            named[index] = segment_called(stored.name, custom)
        except InputError:
            if stored.code in _BY_CODE and not custom:
                named[index] = _BY_CODE[stored.code]
    unknown = [stored for index, stored in enumerate(segments) if index not in named and stored.inside.any()]
    if not unknown:
        return [named.get(index) for index in range(len(segments))]

    values = [stored.value for stored in segments]
    if convention and convention.name == SCHEME_VALUES and len(convention.meanings) > 1:
        convention = None  # Nobody has stated that these numbers are the scheme's.
    elif not convention and values == [1]:
        convention = CONVENTIONS["binary"]
    if convention and len(set(values)) == len(values) and set(values) <= set(convention.meanings):
        numbered = [convention.meanings[value] for value in values]
        if all(numbered[index] == meaning for index, meaning in named.items()):
            return numbered
    names = [segment.key for segment in (custom.segments if custom else (*GLIOMA.segments, LESION, CAVITY))]
    raise InputError(
        f"it is not clear what its segment number {unknown[0].value} is. Name each segment {', '.join(names)} "
        f"or ignore; or else go by their numbers. {HOW_TO_STATE}"
    )
