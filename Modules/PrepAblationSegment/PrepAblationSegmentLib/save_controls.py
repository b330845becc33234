"""The buttons that save a correction, open its report and export it."""

from collections.abc import Callable
from functools import partial

from slicer.i18n import tr as _

from PrepAblationSegmentLib import saving
from PrepAblationSegmentLib.scene_result import SceneResult
from SlicerPrepAblation.bridge import controls, schemes
from SlicerPrepAblation.bridge.exporting import ExportOptions
from SlicerPrepAblation.bridge.parameters import Parameters
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.bridge.tasks import Task


class SaveControls:
    """Save, Report and Export, for the result that `take_result` gives. The last two save it first."""

    def __init__(self, runner: JobRunner, parameters: Parameters, take_result: Callable[[], SceneResult]) -> None:
        self._runner, self._take_result, button = runner, take_result, runner.button
        self._save = button(_("Save"), "save", _("Keep this correction beside the earlier versions"), self._on_save)
        self._report = button(_("Report"), "report", _("Save, and open the report"), self._on_report)
        self._export = button(
            _("Export…"),
            "export",
            _("Save, and write the mask, the report and the objects for a PACS"),
            self._on_export,
        )
        self.buttons = (self._save, self._report, self._export)
        self._options = ExportOptions(parameters)
        self.options = self._options.widget

    def update(self, result: SceneResult, is_saved: bool) -> None:
        """Enable the buttons that can be used now."""
        for button in self.buttons:
            button.setEnabled(not self._runner.is_busy and not (is_saved and button is self._save))
        self._options.to_database.setEnabled(bool(result.origin.series))
        self._options.turn_to(result.folder)

    def _on_save(self) -> None:
        self._runner.run(_("Saving the correction"), _saving(self._take_result()))

    def _on_report(self) -> None:
        self._runner.run(_("Writing the report"), _reporting(self._take_result()))

    def _on_export(self) -> None:
        if task := self._options.exporting(self._export, partial(saving.export, self._take_result())):
            self._runner.run(_("Exporting"), task)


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
    controls.open_file((yield from saving.saved_report(result)))
    return said
