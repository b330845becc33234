"""Choosing a loaded volume for each sequence."""

from collections import Counter
from collections.abc import Callable
from functools import partial

import slicer
from slicer.i18n import tr as _

from SlicerPrepAblation.bridge import controls, scene, views
from SlicerPrepAblation.bridge.controls import Widget
from SlicerPrepAblation.bridge.current_study import current
from SlicerPrepAblation.bridge.inputs import VolumesChoice
from SlicerPrepAblation.bridge.parameters import Parameters
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.bridge.scene import Node
from SlicerPrepAblation.bridge.scene_studies import SceneStudy, study_of
from SlicerPrepAblation.core.sequences import Sequence, is_named_in
from SlicerPrepAblation.io.descriptions import described_sequence


class VolumeChooser:
    """A list of volumes for each sequence. Picking a volume of another study makes that study the current one."""

    def __init__(self, runner: JobRunner, parameters: Parameters, on_change: Callable[[], None]) -> None:
        self._runner, self._on_change, self._is_filling = runner, on_change, False
        self._picked: list[Node] = []
        self._offered: list[Node] = []
        self._others: list[Sequence] = []
        self._boxes: dict[Sequence, Widget] = {}
        self.widget, self._layout = controls.form()
        for sequence in Sequence:
            parameters.keep_node(self._add_row(sequence), partial(self._restore, sequence))

    def _add_row(self, sequence: Sequence) -> Widget:
        tool_tip = _("The volume to use as {sequence}").format(sequence=sequence.name)
        box = self._boxes[sequence] = controls.node_box(f"volume_{sequence}", tool_tip, "vtkMRMLScalarVolumeNode")
        box.setMRMLScene(slicer.mrmlScene)
        self._runner.on(box.currentNodeIDChanged, partial(self._on_picked, sequence))
        self._layout.addRow(f"{sequence.name}:", box)
        return box

    def offer(self, others: list[Sequence]) -> None:
        """Show a list for each of these sequences too, and for no other beside the standard ones."""
        if others != self._others:
            self._others = others
            for sequence in others:
                if sequence not in self._boxes:
                    self._add_row(sequence)
            show_rows(self._layout, self._boxes, others)
            self.take_new()

    def choice(self) -> VolumesChoice:
        """The volumes that are chosen."""
        return VolumesChoice({s: node for s, box in self._boxes.items() if (node := box.currentNode()) is not None})

    @property
    def holds_current_study(self) -> bool:
        return current().study in map(study_of, self.choice().volumes.values())

    def follow(self) -> None:
        """Empty the boxes that hold another study's volumes, and fill what can be told from the names.

        Files that the user picks one by one stay together, as nothing else may tell that they are one case.
        """
        if current().scan not in self._picked:
            self._picked = []
        self._offered = []
        for sequence, volume in self.choice().volumes.items():
            if (study := study_of(volume)) != current().study and (study.item or volume not in self._picked):
                self._set(sequence, None)
        self.take_new()

    def take_new(self) -> None:
        """Put volumes that have been loaded since into empty boxes."""
        chosen, guessed = self.choice().volumes, _guessed_volumes(self._others)
        for sequence, volume in guessed.items():
            if sequence not in chosen and volume not in (*self._offered, *chosen.values()):
                self._set(sequence, volume)
        self._offered = list(guessed.values())

    def _restore(self, sequence: Sequence, volume: Node) -> None:
        """Take a stored choice only if it is of the study in the views, so that it never moves them."""
        if current().study in (study_of(volume), SceneStudy()):
            self._set(sequence, volume)

    def _set(self, sequence: Sequence, volume: Node) -> None:
        self._is_filling = True
        try:
            self._boxes[sequence].setCurrentNodeID("" if volume is None else volume.GetID())
        finally:
            self._is_filling = False

    def _on_picked(self, sequence: Sequence) -> None:
        if self._is_filling:
            return
        if (volume := self._boxes[sequence].currentNode()) is not None:
            self._picked.append(volume)
            if study_of(volume) != current().study:
                views.show(volume, reset=True)
                self.follow()
        self._on_change()


def show_rows(form: Widget, boxes: dict[Sequence, Widget], others: list[Sequence]) -> None:
    """Show a form's rows for the standard sequences and for `others`, and hide the rest."""
    for sequence, box in boxes.items():
        for part in (box, form.labelForField(box)):
            part.setVisible(sequence.is_standard or sequence in others)


def users_scans() -> list[Node]:
    """The user's own volumes of the current study. With none in the views, those of the only study that has any."""
    own = {scan: study_of(scan) for scan in scene.scans() if not scene.is_ours(scan)}
    if current().study == SceneStudy() and len(set(own.values())) == 1:
        return list(own)
    return [scan for scan, study in own.items() if study == current().study]


def _guessed_volumes(others: list[Sequence]) -> dict[Sequence, Node]:
    """The user's volume for each sequence, going by their names. A sequence that two of them fit is left out."""

    def sequence_in(name: str) -> Sequence | None:
        return next((sequence for sequence in others if is_named_in(name, sequence)), described_sequence(name))

    named = [(sequence, scan) for scan in users_scans() if (sequence := sequence_in(scan.GetName() or ""))]
    counts = Counter(sequence for sequence, _scan in named)
    return {sequence: scan for sequence, scan in named if counts[sequence] == 1}
