"""The panel's second step, in which a result is looked at, corrected and sent on.

Everything above the editor has a fixed height, so no button moves and the figures stay in view.
"""

import time
from collections.abc import Callable

import numpy as np
import slicer
from slicer.i18n import tr as _

from PrepAblationSegmentLib import clicking
from PrepAblationSegmentLib.candidate_controls import CandidateControls
from PrepAblationSegmentLib.click_controls import ClickControls
from PrepAblationSegmentLib.display import Display
from PrepAblationSegmentLib.lesion_controls import LesionControls
from PrepAblationSegmentLib.loading import revert
from PrepAblationSegmentLib.save_controls import SaveControls
from PrepAblationSegmentLib.scene_result import SceneResult, results_of
from PrepAblationSegmentLib.volume_table import VolumeTable
from SlicerPrepAblation.bridge import controls, hierarchy, installation, scene, schemes, segments, views
from SlicerPrepAblation.bridge.controls import Widget
from SlicerPrepAblation.bridge.current_study import current
from SlicerPrepAblation.bridge.editor import EDITS, IDLE_SECONDS, Editor
from SlicerPrepAblation.bridge.parameters import Parameters
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.bridge.scene import Node
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.label_schemes import CAVITY

MEASURE_DELAY_MS = 150
_PATIENT_HEIGHT, _NOTES_HEIGHT = 36, 76
_WARNING = "background: #fff3d6; color: #7a4100; padding: 3px"


class ReviewStep(slicer.util.VTKObservationMixin):
    """The controls for the open `result`. `on_back` returns to the first step, and `on_rerun` segments again."""

    def __init__(
        self, runner: JobRunner, parameters: Parameters, on_back: Callable[[], None], on_rerun: Callable[[], None]
    ) -> None:
        super().__init__()
        self.result: SceneResult | None = None
        self._runner = runner
        self._lesions = LesionControls(runner, self._drop_lesion)
        self._edited: Node = None
        self.is_saved = True
        self._last_edit: float | None = None
        self._measure_soon = controls.timer(MEASURE_DELAY_MS, self._after_edit, once=True)
        self._surface_soon = controls.timer(segments.SURFACE_DELAY_MS, self._make_surface, once=True)
        self._add_cavity = runner.button(
            _("Add cavity"),
            "add_cavity",
            _("Add a segment for a resection cavity, which is measured apart from the tumour"),
            lambda: self._editor.add_segment(CAVITY),
        )
        self._editor: Editor = Editor("PrepAblationSegment", self._add_cavity)
        self._clicks = ClickControls(runner, self._editor, self._result_in_view)
        self._candidates = CandidateControls(runner, self._add_labels)
        self._table = VolumeTable()
        self._display, self._saving = (
            Display(runner, self._on_display),
            SaveControls(runner, parameters, self._result_in_view),
        )
        runner.after_each_task.append(self._measure)
        self._build(on_back, on_rerun)

    def _build(self, on_back: Callable[[], None], on_rerun: Callable[[], None]) -> None:
        button = self._runner.button
        self._patient, self._notes = controls.text_label("owner"), controls.text_label("notes")
        self._patient.setStyleSheet("font-weight: bold")
        self._patient.setWordWrap(False)
        self._back = button(
            _("Other study"), "back", _("Choose another study, or other settings for this one"), on_back
        )
        heading, notes = (
            controls.row(self._patient, self._back, stretch_first=True),
            controls.scrolling(self._notes, _NOTES_HEIGHT),
        )
        heading.setFixedHeight(_PATIENT_HEIGHT)

        self._correct = button(_("Correct"), "correct", _("Open or close the Segment Editor here"), self._toggle_editor)
        self._correct.setCheckable(True)

        self._box = controls.combo_box("result", _("This study's results"))
        self._runner.on(self._box.activated, self._on_result_chosen)
        edit_brain = button(_("Correct"), "correct_brain", _("Edit the brain mask"), self._correct_brain)
        rerun = button(_("Segment again with it"), "rerun", _("Make a new result with this brain mask"), on_rerun)
        self._brain_row = controls.row(edit_brain, rerun)
        self._revert = button(
            _("Revert"), "revert", _("Go back to the mask as it was last saved"), self._revert_to_saved
        )
        more, layout = controls.form()
        layout.addRow(_("Result:"), controls.row(self._box, self._revert, stretch_first=True))
        layout.addRow(_("Brain mask:"), self._brain_row)
        layout.addRow(self._saving.options)
        self._more = controls.scrolling(
            controls.page(self._candidates.widget, controls.section(_("Advanced"), more, collapsed=True))
        )
        for key in ("Z", "Ctrl+Z"):  # The editor has these keys itself while it is shown in this part's place.
            self._runner.on(controls.shortcut(self._more, key).activated, self._editor.undo)

        upper_part = controls.column(
            heading,
            notes,
            self._table.widget,
            self._lesions.widget,
            controls.row(self._display.widget, self._editor.history, stretch_first=True),
            self._clicks.widget,
            controls.row(self._correct, *self._saving.buttons),
        )
        self.widget = controls.column(upper_part)
        for lower_part in (self._editor.widget, self._more):
            self.widget.layout().addWidget(lower_part, 1)

    def place_status(self, status: Widget) -> None:
        """Put the panel's status line under the buttons."""
        self.widget.layout().insertWidget(1, status)

    def current(self) -> SceneResult:
        """The open result. Raises `InputError` if there is none."""
        if self.result is None:
            raise InputError(_("There is no result yet. Segment a study first."))
        return self.result

    def open(self, result: SceneResult, *, afresh: bool = False) -> None:
        """Open a result, and put it in the views. `afresh` starts from the scan that the mask lies on."""
        self.close()
        views.end_side_by_side()
        self.result, self._edited = result, result.node
        for event in EDITS:
            self.addObserver(result.node.GetSegmentation(), getattr(slicer.vtkSegmentation, event), self._on_edit)
        self.addObserver(result.node, "ModifiedEvent", self._show_notes)
        self.addObserver(self._editor.settings, "ModifiedEvent", self._on_editor_choice)
        self._patient.setText(hierarchy.title_of(result.study))
        entries = [(one.node.GetName(), one.node.GetID()) for one in results_of(result.study)]
        controls.fill(self._box, entries, result.node.GetID())
        self._display.offer(result, None if afresh else current().scan)
        self._show()
        with self._runner.reporting():
            self._candidates.open(result)
        self._measure()
        self._lesions.look_at_all()
        self._surface_soon.start()

    def frame(self) -> None:
        """Fit the head into the views, and go to the largest lesion."""
        if self.result:
            views.fit(self.result.reference)
            self._lesions.step(1)

    def close(self) -> None:
        """Let go of the result. Its nodes, with any edits, stay in the scene."""
        self.stop_editing()
        self._measure_soon.stop()
        self._surface_soon.stop()
        self.removeObservers()
        self._lesions.forget()
        self._candidates.forget()
        self.result = self._edited = None

    def leave(self) -> None:
        """Close the editor and end the side-by-side views, as the user goes to another step or module."""
        self.stop_editing()
        if self.result and scene.is_present(self.result.node) and current().study.item == self.result.study:
            self._display.leave_side_by_side()
        views.end_side_by_side()

    def follow_views(self) -> None:
        """Open another result of the study if that is now the one shown, and set the controls to match the views."""
        if self.result and scene.is_present(self.result.node):
            shown = [one for one in results_of(self.result.study) if one.node.GetDisplayVisibility()]
            if shown and not self.result.node.GetDisplayVisibility():
                self.open(shown[0])
            self._display.follow(self.result, current().scan)

    def refresh(self) -> None:
        """Measure again, after nodes were removed or loaded."""
        if self.result and not scene.is_present(self._edited):
            self._edited = self.result.node
            self.stop_editing()
        self._measure()

    def stop_editing(self) -> None:
        """Close the editor, and stop counting editing time."""
        self._editor.close()
        self._last_edit = None
        self.update_controls()

    def cleanup(self) -> None:
        """Let go of the result and the scene, for good."""
        self.close()
        self._clicks.cleanup()
        self._editor.release()

    def update_controls(self) -> None:
        """Enable and show the controls that can be used now."""
        if (result := self.result) is None:
            return
        idle = not self._runner.is_busy
        self._correct.setChecked(self._editor.is_open)
        self._more.setVisible(not self._editor.is_open)
        self._clicks.update(result)
        self._box.setEnabled(idle)
        self._back.setEnabled(idle)
        self._saving.update(result, self.is_saved)
        self._brain_row.setEnabled(idle and result.has_brain)
        self._revert.setEnabled(idle and not self.is_saved)
        may_have_cavity = self._edited is result.node and CAVITY in schemes.editable(result.scheme).segments
        self._add_cavity.setVisible(may_have_cavity and CAVITY not in result.segments_by_id().values())

    def _make_surface(self) -> None:
        if self.result and scene.is_present(self.result.node):
            self.result.node.CreateClosedSurfaceRepresentation()

    def _on_result_chosen(self) -> None:
        self.open(SceneResult(slicer.mrmlScene.GetNodeByID(controls.chosen_key(self._box))))

    def _show(self, *, to_work_on: bool = False) -> None:
        """Show the result's mask over its own scan, and keep the editor on both."""
        result = self.current()
        result.restore_reference()
        for moved in (result.node, result.reference):
            if not self.hasObserver(moved, moved.TransformModifiedEvent, self._on_edit):
                self.addObserver(moved, moved.TransformModifiedEvent, self._on_edit)
        self._display.show(result, list(dict.fromkeys([result.node, self._edited])), to_work_on=to_work_on)
        self._editor.set_target(self._edited, self._display.scan(result))

    def _on_display(self) -> None:
        was_reframed = self._display.is_reframing
        self._show()
        if was_reframed:
            self._lesions.go_to_current()

    def _on_editor_choice(self, *_arguments: object) -> None:
        if self.result and scene.is_present(self.result.node):
            self._clicks.update(self.result)

    def _on_edit(self, *_arguments: object) -> None:
        self._measure_soon.start()

    def _after_edit(self) -> None:
        now = time.monotonic()
        if self.result and self._last_edit is not None:
            self.result.add_editing_time(min(now - self._last_edit, IDLE_SECONDS))
        self._last_edit = now
        self._measure()
        if not (self.is_saved or self._runner.is_busy or self._runner.shows_problem):
            self._runner.show_status("")

    def _measure(self) -> None:
        if (result := self.result) is None or not scene.is_present(result.node):
            return
        mask = None
        self._show_notes()
        with self._runner.reporting():
            mask = result.mask()
            self.is_saved = result.is_saved(mask)
            if not self.is_saved:
                installation.start_worker_ahead()
        self._table.show(result, mask)
        self._lesions.show(result, mask)
        self._candidates.show(mask)
        self.update_controls()

    def _show_notes(self, *_arguments: object) -> None:
        result = self.current()
        names = " or ".join(segment.key for segment in schemes.editable(result.scheme).segments)
        notes = [
            _("'{name}' is not counted or saved. To count it, name it {names}.").format(
                name=result.segment_name(own), names=names
            )
            for own, meaning in result.segments_by_id().items()
            if meaning is None
        ] + result.warnings
        self._notes.setText(
            "\n".join(f"• {note}" for note in notes) or _("No warnings. Check every slice all the same.")
        )
        self._notes.setStyleSheet(_WARNING if notes else "")

    def _drop_lesion(self) -> None:
        result = self._result_in_view()
        self._measure()
        if (lesions := self._lesions.lesions) and lesions.anchor:
            self._editor.save_state_for_undo()
            result.erase(lesions.voxels)
            self._measure()

    def _add_labels(self, labels: np.ndarray) -> None:
        result = self._result_in_view()
        mask = result.mask()
        self._editor.save_state_for_undo()
        segments.relabel(result.node, result.reference, mask, np.where(mask.labels, mask.labels, labels))
        self._measure()

    def _revert_to_saved(self) -> None:
        result = self._result_in_view()
        self._editor.save_state_for_undo()
        revert(result)
        clicking.target_of(result.node).take_saved_clicks()

    def _toggle_editor(self) -> None:
        if self._editor.is_open:
            self.stop_editing()
        else:
            self._edit(self.current().node)
            self._last_edit = time.monotonic()

    def _correct_brain(self) -> None:
        self.current().restore_reference()
        self._edit(self.current().load_brain())

    def _edit(self, segmentation: Node) -> None:
        self._edited = segmentation
        try:
            self._show(to_work_on=True)
            self._editor.open(segmentation, self._display.scan(self.current()))
        finally:
            self._measure()

    def _result_in_view(self) -> SceneResult:
        """Put the result's mask in view, as it is about to be changed, saved or exported, and return the result."""
        if self._edited is not self.current().node:
            self._edited = self.current().node
            self.stop_editing()
        self._show(to_work_on=True)
        return self.current()
