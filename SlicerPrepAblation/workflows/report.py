"""The work of `report`: writing a result's report and DICOM SEG, which take longer than its masks and may follow."""

import datetime
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.io.mask_formats.stamps import Stamp
from SlicerPrepAblation.io.volumes import Source
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.reports.case_pictures import Pictures, draw_pictures
from SlicerPrepAblation.reports.case_report import NO_SLICES, Identity, Reading, case_report
from SlicerPrepAblation.reports.document import Document
from SlicerPrepAblation.reports.findings import by_number
from SlicerPrepAblation.results.files import check_not_replaced, read_result, stored_mask
from SlicerPrepAblation.results.mask_origin import series_of
from SlicerPrepAblation.results.measured import case_folder_of, read_measured, saved_scans, stored_brain, with_lesions
from SlicerPrepAblation.results.record import Result
from SlicerPrepAblation.results.source_series import NamedSeries, check_not_moved
from SlicerPrepAblation.results.warnings import NO_SEG
from SlicerPrepAblation.storage import file_names
from SlicerPrepAblation.storage.digests import has_digest
from SlicerPrepAblation.storage.output_folder import adding_to, digests_in
from SlicerPrepAblation.storage.schema import write_stored

FindSeries = Callable[[Result, Mask], Source]


class Completed(NamedTuple):
    """The names of the files that were added, the record as it now is, and why any SEG that was asked for failed."""

    added: list[str]
    result: Result
    seg_failures: list[str]


def complete(folder: Path, series: str = "") -> Completed:
    """Add the report that a result or a correction lacks, and its DICOM SEG if `series` is the scan's address."""
    return add_documents(
        folder, (lambda result, mask: series_of(result, mask, NamedSeries(series))) if series else None
    )


def add_documents(folder: Path, find_series: FindSeries | None) -> Completed:
    """Work as `complete` does, with a function that gives the DICOM series of a mask or refuses to."""
    folder = folder.resolve()
    read_result(folder)  # A folder without a result is refused before anything is written beside it.
    with adding_to(folder, file_names.RESULT) as draft:
        result = read_result(folder)
        lacks_report, lacks_seg = (not (folder / name).exists() for name in (file_names.REPORT, file_names.DICOM_SEG))
        if not (lacks_report or find_series):
            return Completed([], result, [])
        mask, failures, series = stored_mask(folder, result), [], None
        if find_series:
            try:
                series = find_series(result, mask)
            except InputError as error:  # The report needs no series.
                failures = [f"{NO_SEG}: {error}"]
            if lacks_seg and series:
                failures = write_dicom_seg(
                    mask, result.stamp, draft, series, result.correction.number if result.correction else 0
                )
                others = (warning for warning in result.mask_warnings if not warning.startswith(NO_SEG))
                result = result.model_copy(update={"mask_warnings": (*others, *failures)})
        case, report = case_folder_of(folder, result), folder / file_names.REPORT
        # A report of ours that had to do without slices gets them from the series.
        if lacks_report or (series and has_digest(report, result.files.get(report.name)) and _lacks_slices(report)):
            write_report_from_saved_scans(with_lesions(folder, result, mask, series), mask, draft, case, series)
        if new := digests_in(draft):
            check_not_replaced(folder, result)
            result = result.model_copy(update={"files": result.files | new})
            write_stored(result, draft / file_names.RESULT)
    return Completed(list(new), result, failures)


def _lacks_slices(report: Path) -> bool:
    return NO_SLICES in report.read_text(encoding="utf-8")


def write_dicom_seg(mask: Mask, stamp: Stamp, folder: Path, series: Source, correction: int) -> list[str]:
    """Write a mask as a DICOM SEG of `series`, or return a warning that says why there can be none.

    `correction` is its number, or 0 for the automatic mask.
    """
    from SlicerPrepAblation.io.mask_formats.dicom_seg import write_seg  # noqa: PLC0415 (highdicom is slow to import)

    try:
        check_not_moved(mask, series)
        write_seg(mask, series, folder / file_names.DICOM_SEG, stamp.sequences, correction=correction, stamp=stamp.text)
    except InputError as error:
        (folder / file_names.DICOM_SEG).unlink(missing_ok=True)
        return [f"{NO_SEG}: {error}"]
    return []


def write_report(result: Result, mask: Mask, pictures: Pictures, folder: Path) -> None:
    """Write a result's own report into `folder`. It names the case, and never the patient."""
    (folder / file_names.REPORT).write_text(case_report(result, mask, pictures).html(), encoding="utf-8")


def write_report_from_saved_scans(
    result: Result, mask: Mask, folder: Path, case_folder: Path, series: Source | None = None
) -> None:
    """Write a report into `folder`, with pictures of the scans that `case_folder` has kept, or else of `series`."""
    write_report(result, mask, _pictures(result, mask, case_folder, series), folder)


def report_copy(
    folder: Path,
    *,
    identity: Identity | None = None,
    reader: str = "",
    comment: str = "",
    series: Source | None = None,
    numbers: Sequence[int] | None = None,
) -> Document:
    """Make the report of a case or a correction anew, for a reader to hand on as HTML or PDF. Nothing is written.

    `series` is the scan that the mask lies on, for a result that has kept none. `numbers` replace those of the lesions.
    """
    reading = Reading(reader.strip(), comment.strip())
    result, mask = read_measured(folder, series)
    if series and series.visit and result.visit:
        with suppress(ValueError):  # The copy goes into the series' study, so its header's date overrules a table's.
            visit = result.visit.model_copy(update={"date": datetime.date.fromisoformat(series.visit.date)})
            result = result.model_copy(update={"visit": visit})
    pictures = _pictures(result, mask, case_folder_of(folder, result), series, numbers)
    return case_report(result, mask, pictures, identity, reading, numbers)


def identity_of(series: Source) -> Identity:
    """Read the patient's name, ID and birth date from a DICOM series."""
    from SlicerPrepAblation.io.dicom.identity import patient_of  # noqa: PLC0415 (pydicom is slow to import)

    return Identity(*patient_of(series))


def _pictures(
    result: Result, mask: Mask, case_folder: Path, series: Source | None, numbers: Sequence[int] | None = None
) -> Pictures:
    lesions = by_number(result, numbers)
    if state := saved_scans(case_folder, result, series):
        return draw_pictures(mask, state, lesions)
    state = CaseState({result.mask_grid: mask.image()})
    if (brain := stored_brain(case_folder)) is not None:
        state.set_brain(state.grid.sample(brain, nearest=True) > 0)
    return draw_pictures(mask, state, lesions, has_scans=False)
