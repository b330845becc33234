"""The buttons that save a correction, open its report and export it."""

from collections.abc import Callable
from pathlib import Path

import slicer
from slicer.i18n import tr as _

from PrepAblationSegmentLib import saving
from PrepAblationSegmentLib.scene_result import SceneResult
from SlicerPrepAblation.bridge import controls, schemes
from SlicerPrepAblation.bridge.parameters import Parameters
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.bridge.tasks import Task
from SlicerPrepAblation.storage import file_names


class SaveControls:
    """Save, Report and Export, for the result that `take_result` gives. The last two save it first."""

    def __init__(self, runner: JobRunner, parameters: Parameters, take_result: Callable[[], SceneResult]) -> None:
        self._runner, self._take_result, button = runner, take_result, runner.button
        self._save = button(_("Save"), "save", _("Keep this correction beside the earlier versions"), self._on_save)
        self._report = button(_("Report"), "report", _("Save, and open the report"), self._on_report)
        self._export = button(
            _("Export…"), "export", _("Save, and copy the mask and report to a folder"), self._on_export
        )
        self.buttons = (self._save, self._report, self._export)
        self.to_database = controls.check_box(
            _("Export to the DICOM database too"), "to_database", _("Add the DICOM SEG to the study"), checked=True
        )
        parameters.keep_check(self.to_database)

    def update(self, result: SceneResult, is_saved: bool) -> None:
        """Enable the buttons that can be used now."""
        for button in self.buttons:
            button.setEnabled(not self._runner.is_busy and not (is_saved and button is self._save))
        self.to_database.setEnabled(bool(result.origin.series))

    def _on_save(self) -> None:
        self._runner.run(_("Saving the correction"), _saving(self._take_result()))

    def _on_report(self) -> None:
        self._runner.run(_("Writing the report"), _reporting(self._take_result()))

    def _on_export(self) -> None:
        result = self._take_result()
        if destination := controls.ask_for_folder(self._export, _("Export to"), Path(slicer.app.defaultScenePath)):
            self._runner.run(_("Exporting"), _exporting(result, destination, self.to_database.isChecked()))


def _saving(result: SceneResult) -> Task[str]:
    if (record := (yield from saving.save(result))) is None:
        return ""
    scheme, added, removed = schemes.editable(result.scheme), record["voxels_added"], record["voxels_removed"]
    main, *others = scheme.regions
    changes = _("{added} voxels added, {removed} removed.")
    sentences = [changes.format(added=added[main.key], removed=removed[main.key])]
    sentences += [
        f"{region.name}: {changes.format(added=added[region.key], removed=removed[region.key])}"
        for region in others
        if not {*region.segments} <= {*main.segments} and (added.get(region.key) or removed.get(region.key))
    ]
    return _("Saved correction {number}: {changes}").format(number=record["number"], changes=" ".join(sentences))


def _reporting(result: SceneResult) -> Task[str]:
    said = yield from _saving(result)
    controls.open_file((yield from saving.saved_file(result, file_names.REPORT)))
    return said


def _exporting(result: SceneResult, destination: Path, to_database: bool) -> Task[str]:
    folder = yield from saving.export(result, destination, to_database=to_database)
    if not result.origin.series:
        more = _("There is no DICOM SEG: that needs the scans to be in the DICOM database.")
    else:
        more = _("The DICOM SEG is in the database too.") if to_database else ""
    return _("Exported to {folder}. {more}").format(folder=folder, more=more).strip()
