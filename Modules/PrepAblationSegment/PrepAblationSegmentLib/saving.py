"""Saving a correction, and exporting the latest mask."""

import filecmp
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from slicer.i18n import tr as _

from PrepAblationSegmentLib.scene_result import SceneResult, check_folder
from SlicerPrepAblation.bridge import database, installation, nodes, tasks
from SlicerPrepAblation.bridge.tasks import Task
from SlicerPrepAblation.core.errors import InputError, about
from SlicerPrepAblation.core.label_conventions import own_convention
from SlicerPrepAblation.storage import file_names
from SlicerPrepAblation.storage.atomic import new_folder

_EXPORTED = (
    file_names.MASK,
    file_names.SEGMENTATION,
    file_names.DICOM_SEG,
    file_names.LESION_TABLE,
    file_names.REPORT,
    file_names.RESULT,
)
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


def saved_file(result: SceneResult, name: str) -> Task[Path]:
    """The report or the DICOM SEG of the latest saved mask, which is written now if it isn't there."""
    folder = result.saved_folder
    yield from documents_written()
    if not (folder / name).exists():
        installation.install_for("report")
        series = result.origin.series if name == file_names.DICOM_SEG else ""
        job = yield from tasks.command(["report", str(folder), f"--series={series}", "--json"])
        if not (folder / name).exists():
            raise InputError(job.rows()[0]["message"])
    return folder / name


def export(result: SceneResult, destination: Path, *, to_database: bool) -> Task[Path]:
    """Save the mask, copy its files into a folder of their own in `destination`, and return that.

    If the scan is in the DICOM database, there is a SEG among them, which `to_database` adds to the study too.
    """
    yield from save(result)
    yield from saved_file(result, file_names.REPORT)
    refusal = None
    try:
        if result.origin.series:
            yield from saved_file(result, file_names.DICOM_SEG)
    except tasks.CancelledError:
        raise
    except InputError as error:
        refusal = error
    folder = _copy(result, destination)
    with about(_("Exported to {folder}, but not as a DICOM SEG").format(folder=folder)):
        if refusal:
            raise refusal
    if result.origin.series and to_database:
        database.add_file(folder / file_names.DICOM_SEG)
    return folder


def _copy(result: SceneResult, destination: Path) -> Path:
    source = result.saved_folder
    names = [name for name in _EXPORTED if (source / name).exists()]
    version = f"correction-{result.correction}" if result.correction else "automatic"
    if (target := destination / f"{result.folder.name}-{version}").exists():
        if filecmp.cmpfiles(source, target, names, shallow=False)[0] != names:
            raise InputError(
                _("{target} exists with other content, and is never overwritten. Choose another folder.").format(
                    target=target
                )
            )
        return target
    with new_folder(target) as draft:
        for name in names:
            shutil.copyfile(source / name, draft / name)
    return target
