"""Keeping a person's correction beside the automatic mask that it began as."""

from pathlib import Path

import filelock
import numpy as np

from SlicerPrepAblation.data import file_names
from SlicerPrepAblation.data.files import file_digest, new_folder
from SlicerPrepAblation.data.masks import Mask
from SlicerPrepAblation.data.references import read_mask
from SlicerPrepAblation.data.volumes import ImageFile, Source
from SlicerPrepAblation.errors import InputError
from SlicerPrepAblation.jobs.export import check_inside, find_series
from SlicerPrepAblation.jobs.result_files import now, write_masks, write_record, write_report
from SlicerPrepAblation.metrics.measurements import measure
from SlicerPrepAblation.preprocessing.study import Study
from SlicerPrepAblation.reports.case_report import take_pictures
from SlicerPrepAblation.reports.result import Correction, Result
from SlicerPrepAblation.schema import read_stored


def save_correction(
    case_folder: Path, mask_file: Path, *, labels: str = "", seconds: float | None = None, series: str = ""
) -> tuple[Path, Result]:
    """Write the corrected mask's files to the next `corrections/NNN` of a result folder, and return it.

    There is a report if the folder has the aligned scans, and a DICOM SEG if `series` is the T1CE's address.
    """
    if not (case_folder / file_names.RESULT).is_file():
        raise InputError(f"There is no result in {case_folder}. Give the folder that 'segment' wrote for the case.")
    original = read_stored(Result, case_folder / file_names.RESULT)
    automatic = _automatic_mask(case_folder, original)
    mask = _corrected_mask(mask_file, labels or original.labels, automatic)
    source: Source | None = find_series(series) if series else None

    corrections = case_folder / file_names.CORRECTIONS
    corrections.mkdir(exist_ok=True)
    with filelock.FileLock(corrections / ".lock"):
        number = 1 + max((int(path.name) for path in corrections.iterdir() if path.name.isdecimal()), default=0)
        folder = corrections / f"{number:03}"
        with new_folder(folder) as draft:
            changes = {
                **dict(measure(mask, original.inputs)),
                "confidence": None,
                "needs_review": False,
                "correction": _changes(automatic, mask, number, seconds),
                "mask_warnings": tuple(write_masks(mask, original.inputs, draft, source, corrected=True)),
                "created": now(),
            }
            result = original.model_copy(update=changes)
            if study := _saved_study(case_folder, original):
                write_report(result, mask, take_pictures(mask, study), draft)
            result = write_record(result, draft)
    return folder, result


def _automatic_mask(case_folder: Path, result: Result) -> Mask:
    """From whichever of its files nobody has saved over."""
    if result.correction is None:
        for name in (file_names.MASK, file_names.SEGMENTATION):
            if (case_folder / name).is_file() and file_digest(case_folder / name) == result.files[name]:
                return read_mask(case_folder / name, result.labels)
    raise InputError(f"{case_folder} doesn't hold the automatic mask. Segment the case again, into another folder.")


def _corrected_mask(path: Path, labels: str, automatic: Mask) -> Mask:
    mask = read_mask(path, labels)
    if mask.labels.any() and mask.target != automatic.target:
        raise InputError(f"{path.name} has other kinds of segment than the result. Give a correction of this result.")
    check_inside(mask, automatic.grid, "the scan")
    return Mask(mask.on(automatic.grid).labels, automatic.grid, automatic.target)


def _changes(automatic: Mask, corrected: Mask, number: int, seconds: float | None) -> Correction:
    before, after = automatic.regions(), corrected.regions()
    return Correction(
        number=number,
        seconds=seconds,
        voxels_added={region: int(np.count_nonzero(after[region] & ~before[region])) for region in before},
        voxels_removed={region: int(np.count_nonzero(before[region] & ~after[region])) for region in before},
    )


def _saved_study(case_folder: Path, result: Result) -> Study | None:
    paths = {sequence: case_folder / file_names.aligned_scan(sequence) for sequence in result.inputs}
    if not all(path.is_file() for path in paths.values()):
        return None
    study = Study({sequence: ImageFile(path).read() for sequence, path in paths.items()})
    if (case_folder / file_names.BRAIN_MASK).is_file():
        study.set_brain(study.grid.sample(ImageFile(case_folder / file_names.BRAIN_MASK).read(), nearest=True) > 0)
    return study
