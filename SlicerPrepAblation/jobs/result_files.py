"""Writing a mask in every format, with its report and record. Automatic and corrected masks share this."""

import datetime
from collections.abc import Collection
from pathlib import Path

from SlicerPrepAblation.data import file_names
from SlicerPrepAblation.data.files import file_digest
from SlicerPrepAblation.data.labels import NOT_ASSESSABLE
from SlicerPrepAblation.data.masks import Mask
from SlicerPrepAblation.data.seg_nrrd import write_seg_nrrd
from SlicerPrepAblation.data.sequences import Sequence
from SlicerPrepAblation.data.tables import write_table
from SlicerPrepAblation.data.volumes import Source, write_image
from SlicerPrepAblation.errors import InputError
from SlicerPrepAblation.reports.case_report import Pictures, render_report
from SlicerPrepAblation.reports.result import Result
from SlicerPrepAblation.schema import write_stored

_LESION_COLUMNS = ["lesion", "volume_ml", "diameter_mm", "right_mm", "anterior_mm", "superior_mm"]


def write_masks(
    mask: Mask, sequences: Collection[Sequence], folder: Path, series: Source | None, *, corrected: bool
) -> list[str]:
    """Write the mask's files, with a DICOM SEG if there is a `series`. Returns warnings about the mask."""
    write_image(mask.image(), folder / file_names.MASK)
    write_seg_nrrd(mask, folder / file_names.SEGMENTATION, sequences)
    warnings = []
    if mask.not_assessable(sequences):
        warnings.append(
            f"Without a T1CE, enhancing tumour is {NOT_ASSESSABLE}. The core is uncertain, and has one label."
        )
    if any(mask.labels.take([0, -1], axis).any() for axis in range(3)):
        warnings.append("The mask reaches the edge of the scan, so its volumes and diameters may be too small.")
    if series:
        from SlicerPrepAblation.data.dicom.seg import write_seg  # noqa: PLC0415 (highdicom is slow to import)

        try:
            check_same_scan(mask, series)
            write_seg(mask, series, folder / file_names.DICOM_SEG, sequences, corrected=corrected)
        except InputError as error:
            (folder / file_names.DICOM_SEG).unlink(missing_ok=True)
            warnings.append(f"No DICOM SEG was written: {error}")
    return warnings


def check_same_scan(mask: Mask, series: Source) -> None:
    """Our masks have their scan's grid, so any other series is the wrong one, or the scan had been moved."""
    if not mask.grid.coincides_with(series.grid()):
        raise InputError(
            f"the mask was not made on {series.description} as it lies in DICOM. "
            "Name the series that was segmented, and segment it without moving or resampling it."
        )


def write_report(result: Result, mask: Mask, pictures: Pictures, folder: Path) -> None:
    (folder / file_names.REPORT).write_text(render_report(result, mask, pictures), encoding="utf-8")


def write_record(result: Result, folder: Path) -> Result:
    """Write any table of lesions, and `result.json` last, with the digests of what the folder then holds."""
    if result.lesions is not None:
        rows = (
            dict(zip(_LESION_COLUMNS, (number, one.volume_ml, one.largest_mm, *one.centre_ras_mm), strict=True))
            for number, one in enumerate(result.lesions, 1)
        )
        write_table(folder / file_names.LESION_TABLE, _LESION_COLUMNS, rows)
    result = result.model_copy(update={"files": {path.name: file_digest(path) for path in sorted(folder.iterdir())}})
    write_stored(result, folder / file_names.RESULT)
    return result


def now() -> str:
    return datetime.datetime.now().astimezone().isoformat(timespec="seconds")
