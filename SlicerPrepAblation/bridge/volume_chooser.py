"""Choosing a loaded volume for each sequence."""

from collections import Counter
from collections.abc import Callable
from functools import partial

import slicer
from slicer.i18n import tr as _

from SlicerPrepAblation.bridge import controls, hierarchy, scene, views
from SlicerPrepAblation.bridge.current_study import current
from SlicerPrepAblation.bridge.inputs import VolumesChoice, folder_of, stem_of
from SlicerPrepAblation.bridge.parameters import Parameters
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.bridge.scene import Node
from SlicerPrepAblation.data.descriptions import described_sequence
from SlicerPrepAblation.data.sequences import Sequence


class VolumeChooser:
    """A volume that the user picks is put in the views."""

    def __init__(self, runner: JobRunner, parameters: Parameters, on_change: Callable[[], None]) -> None:
        self._on_change, self._is_filling = on_change, False
        self.widget, layout = controls.form()
        self._boxes = {}
        for sequence in Sequence:
            tool_tip = _("The volume to use as {sequence}").format(sequence=sequence.name)
            box = self._boxes[sequence] = controls.node_box(f"volume_{sequence}", tool_tip, "vtkMRMLScalarVolumeNode")
            box.setMRMLScene(slicer.mrmlScene)
            runner.on(box.currentNodeIDChanged, partial(self._on_picked, sequence))
            parameters.keep_node(box)
            layout.addRow(f"{sequence.name}:", box)

    def choice(self) -> VolumesChoice:
        return VolumesChoice({s: node for s, box in self._boxes.items() if (node := box.currentNode()) is not None})

    @property
    def holds_current_study(self) -> bool:
        chosen, study = list(self.choice().volumes.values()), current().study.item
        is_of_study = bool(study and chosen) and all(hierarchy.study_of(volume) == study for volume in chosen)
        return is_of_study or current().scan in chosen

    def fill(self, volumes: dict[Sequence, Node], *, keep_chosen: bool = False) -> None:
        self._is_filling = True
        try:
            for sequence, box in self._boxes.items():
                if not (keep_chosen and box.currentNode() is not None):
                    box.setCurrentNodeID(volumes[sequence].GetID() if sequence in volumes else "")
        finally:
            self._is_filling = False

    def _on_picked(self, sequence: Sequence) -> None:
        if not self._is_filling:
            if (volume := self._boxes[sequence].currentNode()) is not None and not self.holds_current_study:
                views.show(volume, reset=True)
            self._on_change()


def users_scans() -> list[Node]:
    """The user's own volumes that go with the current study, or that have no study if it is unknown."""
    study = current().study
    own = [scan for scan in scene.scans() if not scene.is_ours(scan) and hierarchy.study_of(scan) == study.item]
    return [] if study.uid and not study.item else own


def guessed_volumes() -> dict[Sequence, Node]:
    """The current study's volumes, by what their names say. A sequence that two of them fit is left open.

    Volumes without a study go with the one in the views if they share its folder and, where names seem to begin with
    a patient's, that beginning. With none in the views, there is no guess if they may be two patients'.
    """
    named = [(s, scan) for scan in users_scans() if (s := described_sequence(scan.GetName() or ""))]
    counts = Counter(sequence for sequence, _scan in named)
    if not current().study.item:
        has_stems = len({stem_of(scan) for _sequence, scan in named}) < len(named) or len(counts) < len(named)
        groups = {scan: (folder_of(scan), has_stems and stem_of(scan)) for _sequence, scan in named}
        if (shown := current().scan) is not None:
            own = (folder_of(shown), has_stems and stem_of(shown))
            named = [(s, scan) for s, scan in named if groups[scan] == own]
        elif len(set(groups.values())) > 1:
            return {}
        counts = Counter(sequence for sequence, _scan in named)
    return {sequence: scan for sequence, scan in named if counts[sequence] == 1}
