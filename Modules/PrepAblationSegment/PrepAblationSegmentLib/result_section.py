"""The part of the panel in which a result is looked at and corrected."""

import time
from collections.abc import Callable

import qt
import slicer

from PrepAblationSegmentLib.lesions import Lesions
from PrepAblationSegmentLib.save_controls import SaveControls
from PrepAblationSegmentLib.scene_result import STATE, SceneResult
from PrepAblationSegmentLib.volume_table import VolumeTable
from SlicerPrepAblation.bridge import controls, hierarchy, nodes, views
from SlicerPrepAblation.bridge.editor import EDITS, IDLE_SECONDS, Editor
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.data.sequences import Sequence
from SlicerPrepAblation.errors import InputError

MEASURE_DELAY_MS = 150


class ResultSection(slicer.util.VTKObservationMixin):
    def __init__(self, runner: JobRunner, on_rerun: Callable[[], None], on_editing: Callable[[], None]) -> None:
        super().__init__()
        self._runner, self._on_editing = runner, on_editing
        self._result: SceneResult | None = None
        self._lesions: Lesions | None = None
        self._is_saved = True
        self._last_edit: float | None = None
        self._measure_soon = controls.timer(MEASURE_DELAY_MS, self._after_edit, once=True)
        self._editor, self._table = Editor("PrepAblationSegment"), VolumeTable()
        self._build(on_rerun)

    def _build(self, on_rerun: Callable[[], None]) -> None:
        button = self._runner.button
        self._box = controls.combo_box("result", "The result to work on")
        self._runner.on(self._box.currentIndexChanged, self._on_result_chosen)
        self._shown = controls.combo_box("shown", "The aligned scan under the mask; the mouse wheel flips through them")
        self._runner.on(self._shown.currentIndexChanged, self._show_scan)
        self._notes, self._lesion = controls.text_label("notes"), controls.text_label("lesion")
        self._owner = controls.text_label("owner")
        self._confidence = controls.text_label("confidence")
        self._confidence.setToolTip("The Dice that the model expects of its own mask. The true one is usually lower")
        self._owner.setStyleSheet("font-weight: bold")
        self._notes.setStyleSheet("color: #b86e00")
        previous = button("<", "previous_lesion", "Go to the previous lesion", lambda: self._step(-1))
        following = button(">", "next_lesion", "Go to the next lesion", lambda: self._step(1))
        self._drop = button(
            "Drop", "drop_lesion", "Erase this lesion; the editor's Undo brings it back", self._drop_lesion
        )
        correct = button("Correct", "correct", "Edit the mask in the Segment Editor", self._correct)
        self._saving = SaveControls(self._runner, self._take_result, self._measure)
        edit_brain = button(
            "Correct", "correct_brain", "Edit the brain mask in the Segment Editor", self._correct_brain
        )
        rerun = button("Segment again with it", "rerun", "Make a new result with this brain mask", on_rerun)
        self._brain_row = controls.row(qt.QLabel("Brain mask:"), edit_brain, rerun, stretch_first=True)

        content, details = controls.form()
        details.addRow("Mask:", self._box)
        details.addRow(self._owner)
        details.addRow("Show:", self._shown)
        lesions = controls.row(self._lesion, previous, following, self._drop, stretch_first=True)
        for part in (
            self._table.widget,
            self._confidence,
            self._notes,
            lesions,
            correct,
            self._saving.widget,
            self._brain_row,
        ):
            details.addRow(part)
        details.addRow(self._editor.widget)
        self.widget = controls.section("Result", content)

    def current(self) -> SceneResult:
        if self._result is None:
            raise InputError("There is no result yet. Segment a study first.")
        return self._result

    def present(self, result: SceneResult) -> None:
        self.refresh(result.node.GetID())

    def refresh(self, chosen: str = "") -> None:
        """Catch up with the scene. Without a result in hand, take up its latest."""
        entries = [(node.GetName(), node.GetID()) for node in reversed(_result_nodes())]
        controls.fill(self._box, entries, chosen or controls.chosen_key(self._box))
        if not (self._result and self._result.node is self._chosen_node()):
            self._on_result_chosen()
            return
        # What was being edited may be gone, and the views may have moved on to another patient.
        self.stop_editing()
        if not views.shows_only(list(self._result.volumes.values())):
            self._show_only()
        self._measure()

    def _chosen_node(self) -> nodes.Node:
        return slicer.mrmlScene.GetNodeByID(controls.chosen_key(self._box))

    def stop_editing(self) -> None:
        self._editor.close()
        self._last_edit = None

    def cleanup(self) -> None:
        self._let_go()
        self._editor.release()

    def _let_go(self) -> None:
        self.stop_editing()
        self._measure_soon.stop()
        self.removeObservers()

    def update_controls(self) -> None:
        result, lesions, idle = self._result, self._lesions, not self._runner.is_busy
        self.widget.setVisible(result is not None)
        self._box.setEnabled(idle)
        self._saving.update(result, self._is_saved)
        self._brain_row.setEnabled(idle and result is not None and result.brain is not None)
        self._drop.setEnabled(lesions is not None and lesions.position is not None)
        if lesions is None or lesions.position is None:
            self._lesion.setText(f"Lesions: {len(lesions or ())}")
        else:
            self._lesion.setText(f"Lesion {lesions.position + 1} of {len(lesions)}: {lesions.volume_ml:.2f} mL")

    def _on_result_chosen(self) -> None:
        self._let_go()
        self._result = self._lesions = None
        self.update_controls()
        if (node := self._chosen_node()) is None:
            return
        self._result = result = SceneResult(node)
        for event in EDITS:
            self.addObserver(node.GetSegmentation(), getattr(slicer.vtkSegmentation, event), self._on_edit)
        self._owner.setText(", ".join(hierarchy.owners_of(node)))
        self._confidence.setText("" if result.confidence is None else f"Confidence: {result.confidence:.2f}")
        controls.fill(self._shown, [(s.name, s.value) for s in result.volumes], result.reference_sequence.value)
        self._bring_into_view(reset=True)
        self._measure()
        self._step(1)

    def _bring_into_view(self, *, reset: bool = False) -> None:
        """Show the result's mask, over its own scan."""
        result = self.current()
        result.restore_reference()
        for moved in (result.node, result.reference):
            if not self.hasObserver(moved, moved.TransformModifiedEvent, self._on_edit):
                self.addObserver(moved, moved.TransformModifiedEvent, self._on_edit)
        if not result.node.GetDisplayVisibility() or reset:
            self._show_only(result.node)
        views.show_volume(self._shown_volume(), reset=reset)

    def _show_only(self, *shown: nodes.Node) -> None:
        """Hide every other mask of ours: over these scans, it would be taken for this patient's."""
        for node in _result_nodes():
            for layer in (node, SceneResult(node).brain):
                if layer is not None:
                    layer.SetDisplayVisibility(layer in shown)

    def _shown_volume(self) -> nodes.Node:
        return self.current().volumes.get(Sequence(controls.chosen_key(self._shown)), self.current().reference)

    def _show_scan(self) -> None:
        self._bring_into_view()
        if self._editor.is_open:
            self._editor.widget.setSourceVolumeNode(self._shown_volume())

    def _on_edit(self, *_: object) -> None:
        self._measure_soon.start()

    def _after_edit(self) -> None:
        now = time.monotonic()
        if self._result and self._last_edit is not None:
            self._result.add_editing_time(min(now - self._last_edit, IDLE_SECONDS))
        self._last_edit = now
        self._measure()
        if self._lesions is not None and not (self._is_saved or self._runner.is_busy or self._runner.shows_problem):
            self._runner.say("")

    def _measure(self) -> None:
        if (result := self._result) is None:
            return
        self._lesions, anchor = None, self._lesions.anchor if self._lesions is not None else None
        self._table.show(None)
        with self._runner.reporting():
            mask = result.mask()
            self._table.show(mask, result.sequences)
            self._lesions, self._is_saved = Lesions(mask, anchor), result.is_saved(mask)
            notes = [
                f"'{result.segment_name(own)}' is not counted or saved. To count it, name it "
                + " or ".join(segment.key for segment in result.target.segments)
                + "."
                for own, meaning in result.meanings().items()
                if meaning is None
            ]
            self._notes.setText("\n".join(result.warnings + notes))
            self._notes.setVisible(bool(result.warnings or notes))
        self.update_controls()

    def _step(self, by: int) -> None:
        if self._lesions is not None:
            self._lesions.step(by)
            if self._lesions.anchor:
                self._bring_into_view()
                views.centre_on(nodes.world_position(self.current().reference, self._lesions.anchor))
        self.update_controls()

    def _drop_lesion(self) -> None:
        self._measure()
        if self._lesions is not None and self._lesions.anchor:
            self._correct()
            self._editor.remember_for_undo()
            self.current().erase(self._lesions.voxels)
            self._measure()

    def _correct(self) -> None:
        self._edit(self.current().node)
        self._last_edit = self._last_edit or time.monotonic()

    def _correct_brain(self) -> None:
        self._edit(self.current().brain)

    def _edit(self, segmentation: nodes.Node) -> None:
        self._bring_into_view()
        self._show_only(self.current().node, segmentation)
        self._measure()
        self._editor.open(segmentation, self._shown_volume())
        self._on_editing()

    def _take_result(self) -> SceneResult:
        """What is about to be saved or exported is put in view."""
        self._bring_into_view()
        return self.current()


def _result_nodes() -> list[nodes.Node]:
    return [node for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode") if node.GetAttribute(STATE)]
