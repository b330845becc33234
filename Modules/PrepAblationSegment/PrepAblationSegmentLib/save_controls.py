"""The buttons that save a correction, open its report and export it."""

from collections.abc import Callable
from pathlib import Path

import qt
import slicer

from PrepAblationSegmentLib import saving
from PrepAblationSegmentLib.scene_result import SceneResult
from SlicerPrepAblation.bridge import controls, database, installation
from SlicerPrepAblation.bridge.process import Job
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.data import file_names
from SlicerPrepAblation.errors import about


class SaveControls:
    """`take_result` gives the result to act on. Report and Export save it first, so they never show an older mask."""

    def __init__(self, runner: JobRunner, take_result: Callable[[], SceneResult], on_saved: Callable[[], None]) -> None:
        self._runner, self._take_result, self._on_saved = runner, take_result, on_saved
        button = runner.button
        self._save = button("Save correction", "save", "Keep this version beside the earlier ones", self._save_then)
        report = button("Report", "report", "Save, and open the report", lambda: self._save_then(_open_report))
        export = button("Export…", "export", "Save, and copy the mask and report to a folder", self._export)
        self._to_database = controls.described(
            qt.QCheckBox("Export to the DICOM database too"), "to_database", "Add the DICOM SEG to the study"
        )
        self._to_database.setChecked(True)
        self.widget, layout = controls.form()
        layout.addRow(controls.row(self._save, report, export))
        layout.addRow(self._to_database)

    def update(self, result: SceneResult | None, is_saved: bool) -> None:
        self.widget.setEnabled(not self._runner.is_busy)
        self._save.setEnabled(not is_saved)
        self._to_database.setVisible(result is not None and bool(result.origin.series))

    def _save_then(self, then: Callable[[SceneResult], None] = lambda _: None) -> None:
        """Save the mask if it has changed, and go on once it is on the disk."""
        result = self._take_result()
        if result.is_saved(result.mask()):
            then(result)
            return
        installation.install_missing(ask=True)
        save = saving.Saving.of(result)

        def on_end(job: Job) -> None:
            record = save.finish(job)
            added, removed = (next(iter(record[key].values())) for key in ("voxels_added", "voxels_removed"))
            done = f"Saved correction {record['number']}: {added} voxels added, {removed} removed."
            self._runner.say("\n".join([done, *(text for text in job.messages if text.startswith("Warning"))]))
            self._on_saved()
            then(result)

        self._runner.start("Saving the correction", save.arguments, on_end)

    def _export(self) -> None:
        if destination := controls.ask_for_folder(self.widget, "Export to", Path(slicer.app.defaultScenePath)):
            self._save_then(lambda result: self._export_to(result, destination))

    def _export_to(self, result: SceneResult, destination: Path) -> None:
        folder = saving.export(result, destination)

        def finish(job: Job | None = None) -> None:
            with about(f"Exported to {folder}, but not as a DICOM SEG"):
                if job:
                    job.rows()
            done = f"Exported to {folder}."
            if not result.origin.series:
                done += " There is no DICOM SEG: that needs the scans to be in the DICOM database."
            elif self._to_database.isChecked():
                database.add_file(folder / file_names.DICOM_SEG)
                done += " The DICOM SEG is in the database too."
            self._runner.say(done)

        if result.origin.series and not (folder / file_names.DICOM_SEG).exists():
            installation.install_missing(ask=True)
            self._runner.start("Writing the DICOM SEG", saving.seg_arguments(result, folder), finish)
        else:
            finish()


def _open_report(result: SceneResult) -> None:
    controls.open_file(saving.saved_folder(result) / file_names.REPORT)
