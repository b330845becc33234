"""Exporting results: a folder for each, with its mask, its report and, given its series, the objects for a PACS."""

import datetime
import itertools
import shutil
import tempfile
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from SlicerPrepAblation.core.errors import InputError, InputWarning
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.progress import OnProgress, ignore
from SlicerPrepAblation.io.dicom.derived import Edition, SourceImages
from SlicerPrepAblation.io.dicom.pdf import write_encapsulated_pdf
from SlicerPrepAblation.io.mask_formats.dicom_seg import write_segmentation
from SlicerPrepAblation.io.mask_formats.measurement_report import write_measurement_report
from SlicerPrepAblation.io.mask_formats.rt_structure_set import write_structure_set
from SlicerPrepAblation.reports.case_report import Identity
from SlicerPrepAblation.reports.findings import findings_sentence
from SlicerPrepAblation.results.files import read_result, stored_mask, write_masks, write_record
from SlicerPrepAblation.results.follow_up import tracked_lesions
from SlicerPrepAblation.results.mask_origin import series_of
from SlicerPrepAblation.results.measured import with_lesions
from SlicerPrepAblation.results.record import Result
from SlicerPrepAblation.results.source_series import SeriesSearch, check_not_moved
from SlicerPrepAblation.results.warnings import ranked_warnings
from SlicerPrepAblation.storage import file_names
from SlicerPrepAblation.storage.atomic import new_folder
from SlicerPrepAblation.storage.digests import has_digest
from SlicerPrepAblation.storage.listing import visible
from SlicerPrepAblation.storage.output_folder import check_folder, digests_in
from SlicerPrepAblation.workflows.export.groups import Track, groups_of, own_tracks
from SlicerPrepAblation.workflows.report import identity_of, report_copy
from SlicerPrepAblation.workflows.runner import Failed, Outcome, Runner

_RESEARCH_ONLY = "Made by a research tool, not a medical device. Check the mask before you use these measurements."
_NOT_FOLLOWED = "This mask was not followed, so its lesions lack their numbers over time. Run 'follow' again first."


@dataclass(frozen=True)
class Exported(Outcome):
    """What became of a case: which of its masks was exported, 0 being the automatic one, and the files in `folder`."""

    correction: int = 0
    files: tuple[str, ...] = ()


class _Saved(NamedTuple):
    """The folder of the mask to export, and the name of its case's folder."""

    name: str
    folder: Path


class _Reading(NamedTuple):
    patient: str
    reader: str
    comment: str


def export_results(
    results: Path,
    output: Path,
    *,
    series: str = "",
    patient: str = "",
    reader: str = "",
    comment: str = "",
    automatic: bool = False,
    versioned: bool = False,
    on_progress: OnProgress = ignore,
) -> list[Exported]:
    """Export a case's folder, a correction's, or each case of a folder of results, into `output`/<case>.

    A case is exported with its latest correction, unless `automatic`. With `series`, the DICOM that was segmented,
    the report names the patient and the DICOM objects are written. Without it, `patient` may name them. Nothing is
    overwritten: a folder whose name is taken, or with `versioned` every folder, is named after its mask too.
    """
    saved = _masks_in(results.resolve(), automatic)
    if patient and series:
        raise InputError("With --series, the report takes the patient's name from the DICOM. Leave --patient out.")
    if (patient or comment) and len(saved) > 1:
        raise InputError(
            f"A name or comment is about one case, and {results} has {len(saved)}. Give that case's folder."
        )
    _check_output(output, names_patients=bool(series or patient))
    search = SeriesSearch(series, on_progress) if series else None
    work = partial(
        _export, output=output, search=search, reading=_Reading(patient.strip(), reader, comment), versioned=versioned
    )
    done = Runner(on_progress).each("Exporting", work, saved)
    return [Exported(name, "failed", one.cause) if isinstance(one, Failed) else one for name, one in done.items()]


def _masks_in(results: Path, automatic: bool) -> list[_Saved]:
    if not (results / file_names.RESULT).is_file():
        cases = [path.parent for path in visible(results.glob(f"[!.]*/{file_names.RESULT}"))]
    elif results.parent.name != file_names.CORRECTIONS:
        cases = [results]
    else:
        return [_Saved(results.parents[1].name, results.parents[1] if automatic else results)]
    if not cases:
        raise InputError(f"There is no result in {results}. Give a folder that 'segment' wrote, or a mask file.")
    return [_Saved(case.name, case if automatic else _latest(case)) for case in cases]


def _latest(case: Path) -> Path:
    corrections = (path for path in case.glob(f"{file_names.CORRECTIONS}/*") if path.name.isdecimal())
    return max(corrections, key=lambda path: int(path.name), default=case)


def _check_output(output: Path, names_patients: bool) -> None:
    """Refuse a place where an export would be taken for a result, and where no patient's name belongs."""
    check_folder(output)
    folder = output.resolve()
    if _holds_results(folder) or any((one / file_names.RESULT).exists() for one in (folder, *folder.parents)):
        raise InputError(f"{output} holds results or lies in one, which an export must not. Choose another --output.")
    if names_patients and any(map(_holds_results, folder.parents)):
        advice = "Move the export before you share those results."
        warnings.warn(f"{output} lies in a folder of results, and will name patients. {advice}", InputWarning, 1)


def _holds_results(folder: Path) -> bool:
    return (folder / file_names.RESULTS_MARKER).exists()


def _export(saved: _Saved, output: Path, search: SeriesSearch | None, reading: _Reading, versioned: bool) -> Exported:
    result = read_result(saved.folder)
    mask = stored_mask(saved.folder, result)
    edition = Edition(
        result.correction.number if result.correction else 0, datetime.datetime.fromisoformat(result.created)
    )
    images = SourceImages(series_of(result, mask, search.for_result(result))) if search else None
    series = images.series if images else None
    if series:
        check_not_moved(mask, series)
    result = with_lesions(saved.folder, result, mask, series)
    followed = tracked_lesions(saved.folder)
    tracks = own_tracks(result) if followed is None else [Track(one.number, one.uid) for one in followed]
    is_behind = followed is None and any((one / file_names.FOLLOW_UP).exists() for one in saved.folder.parents[:3])
    numbers = [track.number for track in tracks]
    identity = identity_of(series) if series else Identity(reading.patient) if reading.patient else None
    report = report_copy(
        saved.folder, identity=identity, reader=reading.reader, comment=reading.comment, series=series, numbers=numbers
    )
    with tempfile.TemporaryDirectory(prefix="prepablation-") as scratch:
        draft = Path(scratch)
        _copy_masks(saved.folder, result, mask, draft)
        (draft / file_names.REPORT).write_text(report.html(), encoding="utf-8")
        (draft / file_names.REPORT_PDF).write_bytes(pdf := report.pdf())
        if images:
            _write_objects(result, mask, tracks, images, edition, reading, draft)
            write_encapsulated_pdf(pdf, images, draft / file_names.DICOM_PDF, edition)
        write_record(result, draft, numbers)
        version = f"correction-{edition.correction:03}" if edition.correction else "automatic"
        folder, is_new = _deliver(draft, output, saved.name, version, versioned)
        files = tuple(digests_in(draft))
    message = " ".join([*[_NOT_FOLLOWED] * is_behind, *ranked_warnings(result).clinical])
    return Exported(result.case, "done" if is_new else "kept", message, folder, edition.correction or 0, files)


def _copy_masks(folder: Path, result: Result, mask: Mask, draft: Path) -> None:
    """Copy the mask that was measured, and any clicks that made it. If it has been saved over, write it anew."""
    if has_digest(clicks := folder / file_names.CLICK_TABLE, result.files.get(clicks.name)):
        shutil.copyfile(clicks, draft / clicks.name)
    names = (file_names.MASK, file_names.SEGMENTATION)
    if all(has_digest(folder / name, result.files[name]) for name in names):
        for name in names:
            shutil.copyfile(folder / name, draft / name)
    else:
        write_masks(mask, result.stamp, draft, None)


def _write_objects(
    result: Result,
    mask: Mask,
    tracks: list[Track],
    images: SourceImages,
    edition: Edition,
    reading: _Reading,
    draft: Path,
) -> None:
    seg = write_segmentation(mask, images, draft / file_names.DICOM_SEG, result.inputs, edition, result.stamp.text)
    cautions = ranked_warnings(result).clinical
    write_structure_set(mask, images, draft / file_names.RT_STRUCTURE_SET, result.inputs, edition, cautions)
    patient = (result.visit and result.visit.patient) or result.key
    comments = [
        findings_sentence(result, [track.number for track in tracks]),
        *cautions,
        reading.comment,
        reading.reader and f"Reader: {reading.reader}",
    ]
    write_measurement_report(
        groups_of(result, mask, tracks, patient),
        [*filter(None, comments), _RESEARCH_ONLY],
        seg,
        images,
        draft / file_names.MEASUREMENT_REPORT,
        edition,
    )


def _deliver(draft: Path, output: Path, case: str, version: str, versioned: bool) -> tuple[Path, bool]:
    """Copy files into the first folder that is free, unless one has them already. Returns it, and whether it is new."""
    files = digests_in(draft)
    names = itertools.chain(
        [case] * (not versioned), [f"{case}-{version}"], (f"{case}-{version}-{n}" for n in itertools.count(2))
    )
    while (folder := output / next(names)).exists():
        if all(has_digest(folder / name, content) for name, content in files.items()):
            return folder, False
    with new_folder(folder) as new:
        for name in files:
            shutil.copyfile(draft / name, new / name)
    return folder, True
