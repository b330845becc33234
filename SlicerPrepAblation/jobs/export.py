"""A mask as a DICOM SEG of the series that it was drawn on."""

from pathlib import Path

from SlicerPrepAblation.data.dicom.seg import write_seg
from SlicerPrepAblation.data.file_names import RESULT
from SlicerPrepAblation.data.files import file_digest, replacing
from SlicerPrepAblation.data.masks import check_inside
from SlicerPrepAblation.data.references import read_mask
from SlicerPrepAblation.data.sequences import Sequence
from SlicerPrepAblation.data.volumes import Source
from SlicerPrepAblation.errors import InputError
from SlicerPrepAblation.jobs.source_series import check_same_scan, find_series
from SlicerPrepAblation.reports.result import Result
from SlicerPrepAblation.schema import read_stored


def export_seg(mask_file: Path, series: str, output: Path, labels: str = "") -> Source:
    """Write the SEG, and return the series that it refers to.

    `series` is the address of one, or a folder with one study, whose reference sequence is then meant.
    """
    if output.exists():
        raise InputError(f"{output} already exists, and is never overwritten. Choose another --output.")
    result = _result_behind(mask_file)
    source = find_series(series)
    grid = source.grid()
    mask = read_mask(mask_file, labels or (result.labels if result else ""), source)
    if result:
        check_same_scan(mask, source)
    check_inside(mask, grid, source.description)
    output.parent.mkdir(parents=True, exist_ok=True)
    with replacing(output) as draft:
        write_seg(
            mask,
            source,
            draft,
            result.inputs if result else tuple(Sequence),
            corrected=not result or result.correction is not None,
        )
    return source


def _result_behind(mask_file: Path) -> Result | None:
    """The record of a mask file that is as we wrote it."""
    if not (mask_file.is_file() and mask_file.with_name(RESULT).is_file()):
        return None
    result = read_stored(Result, mask_file.with_name(RESULT))
    return result if result.files.get(mask_file.name) == file_digest(mask_file) else None
