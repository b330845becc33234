"""The work of `report`: writing a result's report and DICOM SEG, which take longer than its masks and may follow."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.io.mask_formats.stamps import Stamp
from SlicerPrepAblation.io.volumes import ImageFile, Source
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.reports.case_report import Pictures, draw_pictures, render_report
from SlicerPrepAblation.results.files import aligned_scans, check_not_replaced, read_result, stored_mask
from SlicerPrepAblation.results.mask_origin import series_of
from SlicerPrepAblation.results.record import Result
from SlicerPrepAblation.results.source_series import NamedSeries, check_not_moved
from SlicerPrepAblation.storage import file_names
from SlicerPrepAblation.storage.output_folder import adding_to, digests_in
from SlicerPrepAblation.storage.schema import write_stored

_NO_SEG = "No DICOM SEG was written"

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
        mask, failures = stored_mask(folder, result), []
        if find_series:
            try:
                series = find_series(result, mask)
            except InputError as error:  # The report needs no series.
                failures = [f"{_NO_SEG}: {error}"]
            if lacks_seg and not failures:
                failures = write_dicom_seg(mask, result.stamp, draft, series, bool(result.correction))
                others = (warning for warning in result.mask_warnings if not warning.startswith(_NO_SEG))
                result = result.model_copy(update={"mask_warnings": (*others, *failures)})
        if lacks_report:
            write_report_from_saved_scans(result, mask, draft, folder.parents[1] if result.correction else folder)
        if new := digests_in(draft):
            check_not_replaced(folder, result)
            result = result.model_copy(update={"files": result.files | new})
            write_stored(result, draft / file_names.RESULT)
    return Completed(list(new), result, failures)


def write_dicom_seg(mask: Mask, stamp: Stamp, folder: Path, series: Source, corrected: bool) -> list[str]:
    """Write a mask as a DICOM SEG of `series`, or return a warning that says why there can be none."""
    from SlicerPrepAblation.io.mask_formats.dicom_seg import write_seg  # noqa: PLC0415 (highdicom is slow to import)

    try:
        check_not_moved(mask, series)
        write_seg(mask, series, folder / file_names.DICOM_SEG, stamp.sequences, corrected=corrected, stamp=stamp.text)
    except InputError as error:
        (folder / file_names.DICOM_SEG).unlink(missing_ok=True)
        return [f"{_NO_SEG}: {error}"]
    return []


def write_report(result: Result, mask: Mask, pictures: Pictures, folder: Path) -> None:
    """Write a result's one-page report into `folder`."""
    (folder / file_names.REPORT).write_text(render_report(result, mask, pictures), encoding="utf-8")


def write_report_from_saved_scans(result: Result, mask: Mask, folder: Path, case_folder: Path) -> None:
    """Write a report into `folder`, with pictures of the aligned scans in `case_folder`. Without those, write none."""
    if len(images := dict(aligned_scans(case_folder, result))) < len(result.inputs):
        return
    state = CaseState(images)
    if (brain := case_folder / file_names.BRAIN_MASK).is_file():
        state.set_brain(state.grid.sample(ImageFile(brain).read(), nearest=True) > 0)
    write_report(result, mask, draw_pictures(mask, state), folder)
