"""The panel's controls for correcting by clicks."""

from collections.abc import Callable

from slicer.i18n import tr as _

from PrepAblationSegmentLib import clicking
from PrepAblationSegmentLib.scene_result import SceneResult
from SlicerPrepAblation.bridge import controls
from SlicerPrepAblation.bridge.editor import Editor
from SlicerPrepAblation.bridge.runner import JobRunner


class ClickControls:
    """A button that turns the editor's click effect on, and the list of what a click says is there.

    `result_in_view` shows the open result's mask, and returns the result.
    """

    def __init__(self, runner: JobRunner, editor: Editor, result_in_view: Callable[[], SceneResult]) -> None:
        self._runner, self._editor, self._result_in_view = runner, editor, result_in_view
        self._entries: list[tuple[str, str]] = []
        self._button = runner.button(
            _("Fix by clicks:"),
            "fix_by_clicks",
            _("Click or stroke in a slice where the mask is wrong, and it is redone there. Ctrl+click removes. Key: C"),
            self._toggle,
        )
        self._button.setCheckable(True)
        runner.on(controls.shortcut(self._button, "C").activated, self._toggle)
        self._box = controls.combo_box("click_segment", _("What is really at the place where you click"))
        runner.on(self._box.activated, self._start)
        self.widget = controls.row(self._button)
        self.widget.layout().addWidget(self._box, 1)
        clicking.listeners.append(self._tell)

    def cleanup(self) -> None:
        """Stop showing what becomes of clicks."""
        clicking.cancel()
        clicking.listeners.remove(self._tell)

    def update(self, result: SceneResult) -> None:
        """List the mask's segments, and follow the editor's choice of effect and segment."""
        known = [own for own, meaning in result.segments_by_id().items() if meaning in result.scheme.segments]
        entries = [*((result.segment_name(own), own) for own in known), (_("Background (remove)"), "")]
        if entries != self._entries:
            self._entries = entries
            controls.fill(self._box, entries)
        controls.choose(self._box, self._editor.clicked_segment)
        self._button.setChecked(self._editor.takes_clicks)

    def _toggle(self) -> None:
        if self._editor.takes_clicks:
            self._editor.stop_clicks()
        else:
            self._start()

    def _start(self) -> None:
        segment_id = controls.chosen_key(self._box)
        self._button.setChecked(False)
        result = self._result_in_view()
        self._editor.take_clicks(segment_id)
        self.update(result)

    def _tell(self, text: str, is_problem: bool) -> None:
        if not self._runner.is_busy:
            self._runner.show_status(text, is_problem=is_problem)
