"""Reading a mask by its segments' own names, where no result says what its label scheme is."""

import re
from pathlib import Path

import numpy as np

from SlicerPrepAblation.core import label_schemes
from SlicerPrepAblation.core.choices import COLOURS
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.labels import ALTERED_STRUCTURE, NO_SEGMENT, LabelScheme, Region, Segment
from SlicerPrepAblation.core.masks import Mask, StoredSegment
from SlicerPrepAblation.core.text import letters_of
from SlicerPrepAblation.io.mask_formats.dicom_seg import read_seg
from SlicerPrepAblation.io.mask_formats.seg_nrrd import read_seg_nrrd
from SlicerPrepAblation.io.volumes import ImageFile, Source, image_stem, read_volumes

_BUILT_IN = {one.name: one for one in vars(label_schemes).values() if isinstance(one, Segment)}


def mask_as_named(file: Path, labels: str, series: Source) -> Mask | None:
    """Read the segments that a file names, or that `labels` does as in `1=wall 2=pus`.

    Returns `None` unless they are disjoint, have names that DICOM can hold, and are not all built-in ones.
    """
    grid, stored = _by_map(file, labels) if labels else _by_file(file, series)
    stored = [one for one in stored if one.inside.any() and not re.fullmatch(NO_SEGMENT, letters_of(one.name))]
    if grid is None or all(one.name in _BUILT_IN for one in stored):
        return None
    segments = tuple(_segment(number, one.name) for number, one in enumerate(stored, 1))
    try:
        scheme = LabelScheme(segments, tuple(Region(one.key, one.name, (one.key,)) for one in segments))
    except ValueError:
        return None
    values = np.zeros(grid.shape, np.uint8)
    for segment, one in zip(segments, stored, strict=True):
        if values[one.inside].any():
            return None
        values[one.inside] = segment.value
    return Mask(values, grid, scheme)


def _by_file(file: Path, series: Source) -> tuple[Grid | None, list[StoredSegment]]:
    if image_stem(file) is None:
        return read_seg(file, series)
    return read_seg_nrrd(file) if file.name.lower().endswith(".nrrd") else (None, [])


def _by_map(file: Path, labels: str) -> tuple[Grid | None, list[StoredSegment]]:
    _, *parts = re.split(r"(\d+)\s*[=:]", labels)
    names = {int(value): name.strip(" ,;") for value, name in zip(parts[::2], parts[1::2], strict=True)}
    if not names or image_stem(file) is None:
        return None, []
    volumes = read_volumes(file)
    if len(volumes) > 1 or not np.isin(volumes, [0, *names]).all():
        return None, []
    return ImageFile(file).grid(), [
        StoredSegment(name, "", value, volumes[0] == value) for value, name in names.items()
    ]


def _segment(number: int, name: str) -> Segment:
    red, green, blue = bytes.fromhex(COLOURS[(number - 1) % len(COLOURS)][1:])
    known = _BUILT_IN.get(name)
    colour, concept = (known.colour, known.concept) if known else ((red, green, blue), ALTERED_STRUCTURE)
    return Segment(f"own_segment_{number}", number, name, colour, concept)
