"""Exporting a saved mask from a panel, and adding its DICOM objects to Slicer's database."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import slicer
from slicer.i18n import tr as _

from SlicerPrepAblation.bridge import controls, database, installation, tasks
from SlicerPrepAblation.bridge.controls import Widget
from SlicerPrepAblation.bridge.parameters import Parameters
from SlicerPrepAblation.bridge.tasks import Task
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.storage import file_names


class Request(NamedTuple):
    """Where to export to, whether the DICOM objects go into the database too, and what the report gets added."""

    destination: Path
    to_database: bool = True
    reader: str = ""
    comment: str = ""


def export(folder: Path, series: str, request: Request) -> Task[Path]:
    """Export the mask in a case's or a correction's folder, and return the folder that has its files.

    `series` is the address of its DICOM, if it has any. If that is refused, the other files are still exported.
    """
    installation.install_for("export")
    command = ["export", str(folder), f"--output={request.destination}", "--versioned", "--json"]
    command += [f"--reader={request.reader}", f"--comment={request.comment}"]
    command += ["--automatic"] * (folder.parent.name != file_names.CORRECTIONS)
    job = yield from tasks.command([*command, f"--series={series}"])
    try:
        (outcome,) = job.rows()
    except InputError as error:
        if job.was_cancelled or not series:
            raise
        (outcome,) = (yield from tasks.command(command)).rows()
        message = _("Exported to {folder}, but not as a DICOM SEG or any other DICOM object: {cause}")
        raise InputError(message.format(folder=outcome["folder"], cause=error)) from error
    if request.to_database:
        add_to_database(outcome)
    return Path(outcome["folder"])


def add_to_database(outcome: dict) -> None:
    """Copy the DICOM objects of a case that `export` has reported on into the database."""
    for name in outcome["files"]:
        if name.endswith(".dcm"):
            database.add_file(Path(outcome["folder"]) / name)


class ExportOptions:
    """The reader's name and comment, and whether to add to the database. A comment is kept for one mask only."""

    def __init__(self, parameters: Parameters) -> None:
        self._reader = controls.text_box("reader", _("Your name, for the exported report"), _("Reader"))
        self._comment = controls.text_box("comment", _("A comment for the exported report"), _("Comment"))
        self._reader.setFixedWidth(130)
        self.to_database = controls.check_box(
            _("Export to the DICOM database too"),
            "to_database",
            _("Add the segmentation, structure set, measurements and report to the study"),
            checked=True,
        )
        parameters.keep_check(self.to_database)
        self.widget = controls.column(controls.row(self._reader, self._comment), self.to_database)
        self._subject: object = None

    @property
    def reader(self) -> str:
        return self._reader.property("text").strip()

    def turn_to(self, subject: object) -> None:
        """Say which result the options are now for. If it is another, the comment is cleared."""
        if subject != self._subject:
            self._subject = subject
            self._comment.setText("")

    def exporting(self, parent: Widget, export: Callable[[Request], Task[Path]]) -> Task[str] | None:
        """Ask for a folder, and return the task that exports to it and says so; `None` if the user cancels."""
        if not (destination := controls.ask_for_folder(parent, _("Export to"), Path(slicer.app.defaultScenePath))):
            return None
        request = Request(
            destination, self.to_database.isChecked(), self.reader, self._comment.property("text").strip()
        )
        return _described(export(request), request)


def _described(exporting: Task[Path], request: Request) -> Task[str]:
    folder = yield from exporting
    if not (folder / file_names.DICOM_SEG).exists():
        more = _("There are no DICOM objects: those need the scans to be in the DICOM database.")
    else:
        more = _("The DICOM objects are in the database too.") if request.to_database else ""
    return _("Exported to {folder}. {more}").format(folder=folder, more=more).strip()
