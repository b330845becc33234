"""The module's panel: what to segment, with what, and then the result."""

import slicer
import vtk

from PrepAblationSegmentLib.result_section import ResultSection
from PrepAblationSegmentLib.runs import Run, needed_sequences
from SlicerPrepAblation.bridge import controls, installation, preferences
from SlicerPrepAblation.bridge.cards import read_card
from SlicerPrepAblation.bridge.case_selector import CaseSelector
from SlicerPrepAblation.bridge.model_selector import ModelSelector
from SlicerPrepAblation.bridge.nodes import OURS, Node
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.errors import InputError


class Panel(slicer.util.VTKObservationMixin):
    def __init__(self) -> None:
        super().__init__()
        self.runner = JobRunner(self._update)
        self._cases = CaseSelector(self.runner, self._update)
        self._models = ModelSelector(self.runner, self._update)
        self._result = ResultSection(self.runner, self._segment_with_brain_mask, self._fold_inputs)
        self._segment = self.runner.button("Segment", "segment", "Align, strip and segment the scans", self._start)
        self._hint, self._folder = controls.text_label("hint"), controls.text_label("results_folder")
        change = self.runner.button("Change…", "change_folder", "Choose where results are kept", self._change_folder)

        self._inputs, inputs = controls.form()
        inputs.addRow(self._cases.widget)
        inputs.addRow(self._models.widget)
        inputs.addRow("Results in:", controls.row(self._folder, change, stretch_first=True))
        inputs.addRow(self._hint)
        inputs.addRow(self._segment)
        self._input_section = controls.section("Scans", self._inputs)
        self.widget = controls.column(self._input_section, self.runner.widget, self._result.widget)

        scene = slicer.mrmlScene
        # A scene in the middle of a change can't be read, so the panel catches up when the event loop next runs.
        self._refresh_soon = controls.timer(0, self.enter, once=True)
        self.addObserver(scene, scene.StartCloseEvent, self._on_scene_closing)
        for event in (scene.EndImportEvent, scene.EndCloseEvent):
            self.addObserver(scene, event, self._on_scene_changed)
        self.addObserver(scene, scene.NodeRemovedEvent, self._on_node_removed)
        self.enter()

    def enter(self) -> None:
        with self.runner.reporting():
            self._models.refresh()
            self._cases.refresh()
            self._result.refresh()

    def exit(self) -> None:
        self._result.stop_editing()

    def cleanup(self) -> None:
        self.runner.cancel()
        self._refresh_soon.stop()
        self._result.cleanup()
        self.removeObservers()

    def _on_scene_closing(self, *_: object) -> None:
        self.runner.cancel()
        self._result.stop_editing()

    def _on_scene_changed(self, *_: object) -> None:
        self._refresh_soon.start()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _on_node_removed(self, _scene: Node, _event: str, node: Node) -> None:
        if node.GetAttribute(OURS):
            self._refresh_soon.start()

    def _update(self) -> None:
        """Say what is missing before anything starts."""
        try:
            needed_sequences(self._cases.choice(), self._models.model)
            obstacle = ""
        except InputError as error:
            obstacle = str(error)
        self._hint.setText(obstacle)
        self._hint.setVisible(bool(obstacle) and not self.runner.is_busy)
        self._segment.setEnabled(not obstacle)
        self._inputs.setEnabled(not self.runner.is_busy)
        self._folder.setText(str(preferences.results_folder()))
        self._result.update_controls()

    def _fold_inputs(self) -> None:
        self._input_section.setProperty("collapsed", True)

    def _change_folder(self) -> None:
        if folder := controls.ask_for_folder(self.widget, "Keep results in", preferences.results_folder()):
            preferences.set_results_folder(folder)
            self._update()

    def _start(self) -> None:
        models = self._models
        installation.install_missing(read_card(models.model).needs, ask=True)
        self._run(Run.of(self._cases.choice(), models.model, models.device, grade=models.take_grade()))

    def _segment_with_brain_mask(self) -> None:
        installation.install_missing(ask=True)
        self._run(Run.with_brain_mask_of(self._result.current(), self._models.device))

    def _run(self, run: Run) -> None:
        self.runner.start("Starting", run.arguments, lambda job: self._result.present(run.finish(job)))
