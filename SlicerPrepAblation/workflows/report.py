"""A result's report and DICOM SEG, which take longer than its masks and so may follow them."""

import shutil
from pathlib import Path

import filelock

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.schema import write_stored
from SlicerPrepAblation.io.stamps import Stamp
from SlicerPrepAblation.io.volumes import ImageFile, Source
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.reports.case_report import Pictures, render_report, take_pictures
from SlicerPrepAblation.results.files import aligned_scans, read_result, stored_mask
from SlicerPrepAblation.results.mask_origin import series_of
from SlicerPrepAblation.results.record import Result
from SlicerPrepAblation.results.source_series import NamedSeries, check_not_moved
from SlicerPrepAblation.storage import file_names
from SlicerPrepAblation.storage.files import digest, file_digest, flush_all, rename

NO_SEG = "No DICOM SEG was written"


def complete(folder: Path, series: str = "") -> tuple[list[str], Result]:
    """Add the report that a result or a correction lacks, and its DICOM SEG if `series` is the scan's address.

    Returns the names of the new files, and the record as it then is.
    """
    folder = folder.resolve()
    read_result(folder)
    draft = folder.with_name(f".report-{digest(folder.name)[:8]}")
    with filelock.FileLock(draft.with_name(draft.name + file_names.LOCK)):
        shutil.rmtree(draft, ignore_errors=True)  # What a killed run left.
        draft.mkdir()
        try:
            result = _write_lacking(folder, series, draft)
            new = {path.name: file_digest(path) for path in sorted(draft.iterdir())}
            if new:
                result = result.model_copy(update={"files": result.files | new})
                write_stored(result, draft / file_names.RESULT)
                flush_all(draft)
                # The record goes first: after a kill, a file that it lists and the folder lacks is made again.
                for name in (file_names.RESULT, *new):
                    rename(draft / name, folder / name)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return list(new), result


def _write_lacking(folder: Path, series: str, draft: Path) -> Result:
    result = read_result(folder)
    lacks_report = not (folder / file_names.REPORT).exists()
    lacks_seg = bool(series) and not (folder / file_names.DICOM_SEG).exists()
    if not (lacks_report or lacks_seg):
        return result
    mask, source = stored_mask(folder, result), None
    if lacks_seg:
        try:
            source = series_of(result, mask, NamedSeries(series))
        except InputError as error:  # The report needs no series.
            result = _with_seg_warnings(result, [f"{NO_SEG}: {error}"])
    scans = folder.parents[1] if result.correction else folder
    return write_documents(result, mask, draft, scans if lacks_report else None, source)


def write_documents(result: Result, mask: Mask, folder: Path, scans: Path | None, series: Source | None) -> Result:
    """Write a SEG if there is a `series`, and a report if the folder `scans` has the aligned ones.

    Returns the record with any warning about the SEG.
    """
    if series:
        warnings = write_dicom_seg(mask, result.stamp, folder, series, corrected=result.correction is not None)
        result = _with_seg_warnings(result, warnings)
    if scans and (state := _saved_study(scans, result)):
        write_report(result, mask, take_pictures(mask, state), folder)
    return result


def _with_seg_warnings(result: Result, warnings: list[str]) -> Result:
    others = (warning for warning in result.mask_warnings if not warning.startswith(NO_SEG))
    return result.model_copy(update={"mask_warnings": (*others, *warnings)})


def write_dicom_seg(mask: Mask, stamp: Stamp, folder: Path, series: Source, *, corrected: bool) -> list[str]:
    """Returns a warning if there can be none."""
    from SlicerPrepAblation.io.dicom.seg import write_seg  # noqa: PLC0415 (highdicom is slow to import)

    try:
        check_not_moved(mask, series)
        write_seg(mask, series, folder / file_names.DICOM_SEG, stamp.sequences, corrected=corrected, stamp=stamp.text)
    except InputError as error:
        (folder / file_names.DICOM_SEG).unlink(missing_ok=True)
        return [f"{NO_SEG}: {error}"]
    return []


def write_report(result: Result, mask: Mask, pictures: Pictures, folder: Path) -> None:
    (folder / file_names.REPORT).write_text(render_report(result, mask, pictures), encoding="utf-8")


def _saved_study(case_folder: Path, result: Result) -> CaseState | None:
    if len(images := dict(aligned_scans(case_folder, result))) < len(result.inputs):
        return None
    state = CaseState(images)
    if (case_folder / file_names.BRAIN_MASK).is_file():
        state.set_brain(state.grid.sample(ImageFile(case_folder / file_names.BRAIN_MASK).read(), nearest=True) > 0)
    return state
