"""Stepping through a mask's lesions, and dropping false ones."""

import time
from collections.abc import Callable

from slicer.i18n import tr as _

from PrepAblationSegmentLib.lesions import Lesions
from PrepAblationSegmentLib.scene_result import SceneResult
from SlicerPrepAblation.bridge import controls, nodes, views
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.core.masks import Mask

# A click that comes this soon after a drop is the second of a double click, and must not drop the next lesion.
DOUBLE_CLICK_SECONDS = 0.3


class LesionControls:
    """The lesion's caption and buttons. `erase` drops the current lesion, and has to call `show` afterwards."""

    def __init__(self, runner: JobRunner, erase: Callable[[], None]) -> None:
        self.lesions: Lesions | None = None
        self._erase, self._dropped_at = erase, 0.0
        self._result: SceneResult | None = None
        self._is_blank = True
        self._dropped: list[tuple[int, ...]] = []
        self._label = controls.text_label("lesion")
        self._label.setWordWrap(False)
        steps = []
        for text, name, tool_tip, key, action in (
            ("<", "previous_lesion", _("Go to the previous lesion. Key: P"), "P", lambda: self.step(-1)),
            (">", "next_lesion", _("Go to the next lesion. Key: N"), "N", lambda: self.step(1)),
        ):
            steps.append(runner.button(text, name, tool_tip, action))
            steps[-1].setFixedWidth(30)
            runner.on(controls.shortcut(steps[-1], key).activated, action)
        self._drop = runner.button(_("Drop"), "drop_lesion", _("Erase this lesion, and go to the next"), self._on_drop)
        self.widget = controls.row(self._label, *steps, self._drop, stretch_first=True)

    def forget(self) -> None:
        """Let go of the result, and take the crosshair off its lesion."""
        self.lesions, self._result, self._dropped = None, None, []
        views.mark(None)

    def show(self, result: SceneResult, mask: Mask | None) -> None:
        """Count a mask's lesions anew. The current one stays so, unless one that was dropped is back."""
        anchor, self._result = self.lesions.anchor if self.lesions is not None else None, result
        self.lesions = Lesions(mask, anchor) if mask else None
        if mask and self._dropped and (restored := Lesions(mask, self._dropped[-1])).anchor:
            self.lesions = restored
            self._dropped.pop()
            self.go_to_current()
        self._is_blank = not (mask and mask.labels.any())
        self._describe()

    def step(self, by: int) -> None:
        """Go to the next (1) or previous (-1) lesion."""
        if self.lesions is not None:
            self.lesions.step(by)
            self.go_to_current()

    def look_at_all(self) -> None:
        """Aim the 3D view at all the lesions."""
        if self._result and self.lesions:
            views.look_at([nodes.world_position(self._result.reference, corner) for corner in self.lesions.corners])

    def _on_drop(self) -> None:
        if time.monotonic() < self._dropped_at + DOUBLE_CLICK_SECONDS or not (self.lesions and self.lesions.anchor):
            return
        anchor, position = self.lesions.anchor, self.lesions.position or 0
        self._erase()
        self._dropped.append(anchor)
        self.lesions.go_to(position)
        self.go_to_current()
        self._dropped_at = time.monotonic()

    def go_to_current(self) -> None:
        """Move the views to the current lesion, and mark it with the crosshair if there are several."""
        if self._result and self.lesions and self.lesions.anchor:
            views.go_to(place := nodes.world_position(self._result.reference, self.lesions.anchor))
            views.mark(place if len(self.lesions) > 1 else None)
        self._describe()

    def _describe(self) -> None:
        lesions = self.lesions
        self._drop.setEnabled(lesions is not None and lesions.position is not None)
        if lesions is not None and lesions.position is not None:
            text = _("Lesion {number} of {count}: {volume:.2f} mL")
            self._label.setText(text.format(number=lesions.position + 1, count=len(lesions), volume=lesions.volume_ml))
            return
        views.mark(None)
        text = _("The mask is empty") if self._is_blank else _("Lesions: {count}")
        self._label.setText("" if lesions is None else text.format(count=len(lesions)))
