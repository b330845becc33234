"""Slicer's segmentation files."""

import itertools
from collections.abc import Collection
from pathlib import Path

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.masks import Mask, StoredSegment
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.io.mask_formats.seg_nrrd_header import with_segments
from SlicerPrepAblation.io.volumes import itk_header, read_header, read_volumes, write_image


def write_seg_nrrd(mask: Mask, path: Path, sequences: Collection[Sequence] = tuple(Sequence), stamp: str = "") -> None:
    """Write a mask as a segmentation, with its segments named for what `sequences` can show."""
    write_image(with_segments(mask, sequences, stamp), path)


def read_seg_nrrd(path: Path) -> tuple[Grid, list[StoredSegment]]:
    """Read a NRRD file's grid and segments. A plain label map has no segments."""
    grid, _ = read_header(path)
    header = itk_header(path)
    fields = {key: header.GetMetaData(key) for key in header.GetMetaDataKeys()}
    layers = read_volumes(path)
    segments = []
    for index in itertools.takewhile(lambda n: f"Segment{n}_ID" in fields, itertools.count()):
        own = {key.removeprefix(f"Segment{index}_"): value for key, value in fields.items()}
        try:
            # Slicer 4.10 and earlier wrote one binary layer per segment, and neither field.
            layer, value = layers[int(own.get("Layer", index))], int(own.get("LabelValue", 1))
        except (ValueError, IndexError) as error:
            raise InputError("its list of segments doesn't fit its voxels. Save it again from Slicer.") from error
        terminology = own.get("Tags", "").partition("TerminologyEntry:")[2].split("~")
        code = terminology[2].partition("^")[2].partition("^")[0] if len(terminology) > 2 else ""
        segments.append(StoredSegment(own.get("Name", ""), code, value, layer == value))
    return grid, segments
