"""Masks that others made, from whatever file holds them, renumbered as we write masks."""

from pathlib import Path

import numpy as np

from SlicerPrepAblation.data.cases import Case
from SlicerPrepAblation.data.grid import Grid
from SlicerPrepAblation.data.labels import (
    CONVENTIONS,
    GLIOMA,
    HOW_TO_STATE,
    LESION,
    LESIONS,
    OEDEMA,
    Convention,
    Segment,
    convention_of,
    names_a_region,
    parse_convention,
    segment_called,
    values_in,
)
from SlicerPrepAblation.data.masks import Drawn, Mask
from SlicerPrepAblation.data.seg_nrrd import read_seg_nrrd
from SlicerPrepAblation.data.volumes import ImageFile, Visit, image_stem, read_volumes
from SlicerPrepAblation.errors import InputError, about

_BY_CODE = {segment.concept.code: segment for segment in GLIOMA.segments + LESIONS.segments}


def read_reference(case: Case) -> Mask:
    if case.seg is None:
        raise InputError("it has no reference mask. Name one in the table's 'seg' column.")
    visit = next((source.visit for source in case.scans.values() if source.visit), None)
    return read_mask(case.seg, case.labels, visit, as_reference=True)


def read_mask(path: Path, labels: str = "", visit: Visit | None = None, *, as_reference: bool = False) -> Mask:
    """A label map, `.seg.nrrd` or DICOM SEG (which must be of `visit`). Named segments need no convention."""
    convention = parse_convention(labels) if labels else None
    with about(f"the mask {path.name}"):
        segments: list[Drawn] = []
        if path.is_file() and image_stem(path) is None:
            from SlicerPrepAblation.data.dicom.seg import read_seg  # noqa: PLC0415 (highdicom is slow to import)

            grid, segments = read_seg(path, visit)
        elif path.name.lower().endswith(".nrrd"):
            grid, segments = read_seg_nrrd(path)
        if segments:
            meanings = _meanings(segments, convention)
            return _from_segments(grid, segments, _as_far_as_drawn(segments, meanings) if as_reference else meanings)
    return _from_label_map(path, convention)


def _as_far_as_drawn(segments: list[Drawn], meanings: list[Segment | None]) -> list[Segment | None]:
    """A region that a reference leaves out is unknown, not empty, and must not be scored."""
    present = set(filter(None, meanings))
    is_nested = any(names_a_region(drawn.name) for drawn in segments)
    if is_nested and present == {OEDEMA}:
        return [meaning and LESION for meaning in meanings]
    if (is_nested and len(present) < len(GLIOMA.segments)) or (present and not present & {OEDEMA, LESION}):
        raise InputError(
            "it has segments for only some of the regions. Add the others, empty if the patient has none, "
            "or give the whole tumour alone."
        )
    return meanings


def _from_label_map(path: Path, convention: Convention | None) -> Mask:
    grid = ImageFile(path).grid()
    with about(f"the mask {path.name}"):
        values = read_volumes(path)[0]
        if values.dtype.kind == "f":
            whole = np.rint(values)
            if not (np.abs(values - whole) < 0.01).all():
                raise InputError(
                    "it holds fractions or NaN, as after linear interpolation. Give a mask of whole numbers."
                )
            values = whole.astype(np.int32)
        convention = convention or _unstated(values_in(values))
        return Mask(convention.translate(values), grid, convention.target)


def _unstated(values: list[int]) -> Convention:
    if set(values) <= {1}:
        return CONVENTIONS["binary"]
    raise InputError(
        f"it has the labels {', '.join(map(str, values[:8]))}, which mean different things in different data sets. "
        + HOW_TO_STATE
    )


def _from_segments(grid: Grid, segments: list[Drawn], meanings: list[Segment | None]) -> Mask:
    """Where segments overlap, the innermost wins, so nested regions and disjoint segments both read rightly."""
    target = convention_of("its segments", dict(enumerate(meanings, 1))).target
    labels = np.zeros(grid.shape, np.uint8)
    for segment in target.shells.values():
        for drawn, meaning in zip(segments, meanings, strict=True):
            if meaning == segment:
                labels[drawn.inside] = segment.value
    return Mask(labels, grid, target)


def _meanings(segments: list[Drawn], convention: Convention | None) -> list[Segment | None]:
    """By name or code if they tell. Numbers come last, because editors renumber segments."""
    told: dict[int, Segment | None] = {}
    for index, drawn in enumerate(segments):
        try:
            told[index] = segment_called(drawn.name)
        except InputError:
            if drawn.code in _BY_CODE:
                told[index] = _BY_CODE[drawn.code]
    unknown = [drawn for index, drawn in enumerate(segments) if index not in told and drawn.inside.any()]
    if not unknown:
        return [told.get(index) for index in range(len(segments))]

    values = [drawn.value for drawn in segments]
    convention = convention or (CONVENTIONS["binary"] if values == [1] else None)
    if convention and len(set(values)) == len(values) and set(values) <= set(convention.meanings):
        numbered = [convention.meanings[value] for value in values]
        if all(numbered[index] == meaning for index, meaning in told.items()):
            return numbered
    raise InputError(
        f"it is not clear what its segment number {unknown[0].value} is. Name each segment necrosis, oedema, "
        f"enhancing, lesion or ignore; or else go by their numbers. {HOW_TO_STATE}"
    )
