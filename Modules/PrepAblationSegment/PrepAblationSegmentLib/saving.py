"""Saving a correction, and exporting the latest mask."""

import tempfile
from contextlib import suppress
from pathlib import Path

from PrepAblationSegmentLib.click_history import options_to_record
from PrepAblationSegmentLib.scene_result import SceneResult, check_folder
from SlicerPrepAblation.bridge import exporting, installation, nodes, tasks
from SlicerPrepAblation.bridge.tasks import Task
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.label_conventions import own_convention
from SlicerPrepAblation.storage import file_names

# The reports that are being written in the background, by the folder of their mask.
_being_written: dict[Path, tasks.RunningTask] = {}


def save(result: SceneResult) -> Task[dict | None]:
    """Keep the mask as a new correction, and return its record; `None` if the mask is unchanged.

    The report and the DICOM SEG follow in the background.
    """
    if result.is_saved(mask := result.mask()):
        return None
    check_folder(result.folder)
    installation.install_for("correct")
    yield from documents_written()  # That leaves the warm worker free, and the record at rest.
    with tempfile.TemporaryDirectory(prefix="prepablation-") as scratch:
        nodes.save_array(mask.labels, result.patient_grid, file := Path(scratch) / "corrected.nrrd")
        options = [f"--seconds={result.editing_seconds:.1f}", "--mask-only", "--same-scan", "--json"]
        options.append(f"--labels={own_convention(mask.scheme).name}")
        options += options_to_record(result.node, Path(scratch))
        (saved,) = (yield from tasks.command(["correct", str(result.folder), str(file), *options])).rows()
    folder = Path(saved["folder"])
    result.mark_saved(mask, folder.name, saved["lower_bounds"])
    write_documents_later(result)
    return saved["correction"]


def write_documents_later(result: SceneResult) -> None:
    """Have the report and DICOM SEG of the latest saved mask written in the background."""
    folder, series = result.saved_folder, result.origin.series

    def task() -> Task[None]:
        try:
            with suppress(InputError):  # What fails here is tried again, and explained, when it is asked for.
                yield from tasks.command(["report", str(folder), f"--series={series}"])
            result.read_warnings()
        finally:
            del _being_written[folder]

    _being_written[folder] = tasks.RunningTask(task(), lambda _lines: None)
    _being_written[folder].step()


def documents_written() -> Task[None]:
    """Wait for the reports that are being written in the background."""
    while _being_written:
        yield None


def cancel_documents() -> None:
    """Stop writing reports in the background. They are written when they are next asked for."""
    for running in list(_being_written.values()):
        running.cancel()


def saved_report(result: SceneResult) -> Task[Path]:
    """The report of the latest saved mask, which is written now if it isn't there."""
    report = result.saved_folder / file_names.REPORT
    yield from documents_written()
    if not report.exists():
        installation.install_for("report")
        job = yield from tasks.command(["report", str(report.parent), "--json"])
        if not report.exists():
            raise InputError(job.rows()[0]["message"])
    return report


def export(result: SceneResult, request: exporting.Request) -> Task[Path]:
    """Save the mask, export it into a folder of its own, and return that."""
    yield from save(result)
    yield from documents_written()
    return (yield from exporting.export(result.saved_folder, result.origin.series, request))
