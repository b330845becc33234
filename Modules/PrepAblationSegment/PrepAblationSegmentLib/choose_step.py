"""The panel's first step, in which a study and a model are chosen."""

from collections.abc import Callable

from slicer.i18n import tr as _

from PrepAblationSegmentLib import runs
from PrepAblationSegmentLib.scene_result import SceneResult, results_of
from SlicerPrepAblation.bridge import controls, preferences
from SlicerPrepAblation.bridge.case_selector import CaseSelector
from SlicerPrepAblation.bridge.controls import Widget
from SlicerPrepAblation.bridge.current_study import current
from SlicerPrepAblation.bridge.model_selector import ModelSelector
from SlicerPrepAblation.bridge.parameters import Parameters
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.bridge.tasks import Task
from SlicerPrepAblation.core.sequences import others_among

_CASE_HEIGHT, _ROW_HEIGHT, _BUTTON_HEIGHT = 222, 31, 36


class ChooseStep:
    """The case, the model and the Segment button. Texts that come and go lie below, so that no button moves."""

    def __init__(
        self,
        runner: JobRunner,
        parameters: Parameters,
        on_start: Callable[[], None],
        on_review: Callable[[], None],
        has_waiting_result: Callable[[], bool],
    ) -> None:
        self._runner, self._has_waiting_result = runner, has_waiting_result
        self.cases = CaseSelector(runner, parameters, self.update)
        self.models = ModelSelector(runner, self.update)
        for box in (self.models.model_box, self.models.device_box):
            parameters.keep_combo(box)
        self._segment = runner.button(_("Segment"), "segment", _("Align, strip and segment the scans"), on_start)
        self._review = runner.button(
            _("Review"), "review", _("Go to the mask that is ready, or that this study has"), on_review
        )
        self._segment.setStyleSheet("font-weight: bold")
        for button in (self._segment, self._review):
            button.setFixedHeight(_BUTTON_HEIGHT)
        self._hint, self._folder = controls.text_label("hint"), controls.text_label("results_folder")
        change = runner.button(_("Change…"), "change_folder", _("Choose where results are kept"), self._change_folder)
        self._advanced, layout = controls.form()
        layout.addRow(_("Results in:"), controls.row(self._folder, change, stretch_first=True))
        layout.addRow(self.models.advanced)

        self._case = controls.page(self.cases.widget)
        self._case.setFixedHeight(_CASE_HEIGHT)
        self._inputs = controls.column(
            self._case, self.models.widget, controls.row(self._segment, self._review, stretch_first=True)
        )
        self.widget = controls.column(self._inputs)
        advanced = controls.section(_("Advanced"), self._advanced, collapsed=True)
        self.widget.layout().addWidget(controls.scrolling(controls.page(self._hint, self.models.headline, advanced)), 1)

    def place_status(self, status: Widget) -> None:
        """Put the panel's status line under the buttons."""
        self.widget.layout().insertWidget(1, status)

    def update(self) -> None:
        """Enable the controls that can be used, and say what has yet to be chosen."""
        others = others_among(self.models.sequences)
        self.cases.offer(others)
        self._case.setFixedHeight(_CASE_HEIGHT + _ROW_HEIGHT * len(others))
        obstacle = self.cases.obstacle(lambda choice: runs.needed_sequences(choice, self.models.model))
        controls.show_text(self._hint, obstacle or self.cases.notes)
        self._hint.setStyleSheet("font-weight: bold" if obstacle else "")
        self._segment.setEnabled(not obstacle)
        self._review.setEnabled(self._has_waiting_result() or bool(results_of(current().study.item)))
        for part in (self._inputs, self._advanced):
            part.setEnabled(not self._runner.is_busy)
        self._folder.setText(str(preferences.results_folder()))

    def segmenting(self) -> Task[SceneResult]:
        """The task that segments the chosen case with the chosen model."""
        models, choice = self.models, (yield from self.cases.chosen())
        return (yield from runs.segment(choice, models.model, models.device, models.take_grade()))

    def _change_folder(self) -> None:
        if folder := controls.ask_for_folder(self.widget, _("Keep results in"), preferences.results_folder()):
            preferences.set_results_folder(folder)
            self.update()
