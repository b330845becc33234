"""What the views show of a result, with the controls and keys that change it."""

from collections.abc import Callable

from slicer.i18n import tr as _

from PrepAblationSegmentLib.scene_result import SceneResult
from SlicerPrepAblation.bridge import controls, views
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.bridge.scene import Node
from SlicerPrepAblation.core.sequences import Sequence

SIDE_BY_SIDE = "all"


class Display:
    """The list of sequences and the Mask box. `on_change` is called after the user has changed either."""

    def __init__(self, runner: JobRunner, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._box = controls.combo_box(
            "shown", _("The scan under the mask. Keys: S for the next, Shift+S for the last")
        )
        self._overlay = controls.check_box(
            _("Mask"), "show_mask", _("Show the mask over the scan. Key: M"), checked=True
        )
        self.widget = controls.row(self._box, self._overlay, stretch_first=True)
        runner.on(self._box.currentIndexChanged, on_change)
        runner.on(self._overlay.clicked, on_change)
        for key, action in (("S", lambda: self._flip(1)), ("Shift+S", lambda: self._flip(-1)), ("M", self._toggle)):
            runner.on(controls.shortcut(self.widget, key).activated, action)
        self._sequences: list[str] = []
        self._was_side_by_side = False

    def offer(self, result: SceneResult, in_view: Node) -> None:
        """List a result's scans, and choose the one that is in the views, else the one that the mask lies on."""
        self._sequences = [sequence.value for sequence in result.sequences]
        entries = [(name.upper(), name) for name in self._sequences]
        entries += [(_("One sequence in each view"), SIDE_BY_SIDE)] * (len(entries) > 1)
        chosen = next((s for s, scan in result.volumes.items() if scan is in_view), result.reference_sequence)
        controls.fill(self._box, entries, chosen.value)
        self._overlay.setChecked(True)
        self._was_side_by_side = False

    @property
    def is_reframing(self) -> bool:
        """Whether the next `show` goes back from the side-by-side views, and so fits the head in anew."""
        return self._was_side_by_side and controls.chosen_key(self._box) != SIDE_BY_SIDE

    def scan(self, result: SceneResult) -> Node:
        """The scan that is shown, which is also the editor's source volume."""
        key = controls.chosen_key(self._box)
        return result.reference if key == SIDE_BY_SIDE else result.volumes.get(Sequence(key), result.reference)

    def show(self, result: SceneResult, masks: list[Node], *, to_work_on: bool = False) -> None:
        """Put the chosen scan and these masks in the views. `to_work_on` shows them even if Mask was turned off."""
        if to_work_on:
            self._overlay.setChecked(True)
        reset, self._was_side_by_side = self.is_reframing, controls.chosen_key(self._box) == SIDE_BY_SIDE
        scans = list(result.volumes.values()) if self._was_side_by_side else []
        views.show(self.scan(result), masks, reset=reset, side_by_side=scans)
        for mask in masks:
            mask.SetDisplayVisibility(self._overlay.isChecked())

    def follow(self, result: SceneResult, in_view: Node) -> None:
        """Make the controls say what the views show, after that was changed elsewhere."""
        self._overlay.setChecked(bool(result.node.GetDisplayVisibility()))
        for sequence, scan in () if self._was_side_by_side else result.volumes.items():
            if scan is in_view:
                controls.choose(self._box, sequence.value)

    def leave_side_by_side(self) -> None:
        """Go back to one sequence in all views, if each shows its own."""
        if self._was_side_by_side:
            self._flip(0)

    def _flip(self, by: int) -> None:
        if self._sequences:
            self._box.setCurrentIndex((self._box.property("currentIndex") + by) % len(self._sequences))

    def _toggle(self) -> None:
        self._overlay.setChecked(not self._overlay.isChecked())
        self._on_change()
