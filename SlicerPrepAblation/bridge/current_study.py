"""One rule: the panels, the views and the Segment Editor module always show the same patient.

Whatever was last put in front of the user decides the current study: a scan in a view, a mask that was loaded or
chosen in the editor, or a choice in a panel. The rest follows. Slicer is left alone unless one of our panels is open or
the scene holds something of ours.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import slicer

from SlicerPrepAblation.bridge import controls, hierarchy, scene
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.bridge.scene import Node

# Marks a mask that was hidden only because another study is in the views.
_HIDDEN = "PrepAblation.HiddenWithItsStudy"
_EDITOR = "SegmentEditor"


class Study(NamedTuple):
    """A study's item in the subject hierarchy and its DICOM UID, either of which it may lack."""

    item: int = 0
    uid: str = ""

    @classmethod
    def at(cls, item: int) -> "Study":
        return cls(item, hierarchy.dicom_uid(item))


class _State(NamedTuple):
    """Each view's scan and each mask, with their studies, and the mask in the editor."""

    views: dict[Node, tuple[Node, int]]
    masks: dict[Node, tuple[int, bool]]
    edited: Node


class CurrentStudy(slicer.util.VTKObservationMixin):
    """`scan` is the volume that was last put in a view, and tells apart scans that belong to no study.

    `is_from_a_panel` says that the study was picked from an open panel's list, rather than put in the views.
    """

    def __init__(self) -> None:
        super().__init__()
        self.study, self.scan = Study(), None
        self.is_from_a_panel = False
        self.listeners: list[Callable[[], None]] = []
        self._state = _State({}, {}, None)
        # A scene in the middle of a change can't be read, so this catches up when the event loop next runs.
        self._soon = controls.timer(0, self.catch_up, once=True)
        mrml = slicer.mrmlScene
        for event in (mrml.NodeAddedEvent, mrml.NodeRemovedEvent, mrml.EndBatchProcessEvent):
            self.addObserver(mrml, event, self._on_change)
        self.addObserver(mrml, mrml.EndCloseEvent, self._on_closed)
        self._soon.start()

    def catch_up(self) -> None:
        """Apply the rule to whatever has changed, and tell the listeners."""
        if slicer.mrmlScene.IsBatchProcessing():
            return
        before, now = self._state, _read_state()
        if now != before:
            self._turn(*self._leader(before, now), now)
        self._watch()
        for listener in list(self.listeners):
            listener()

    def show(self, scan: Node, mask: Node = None) -> None:
        """Follow a scan that was just put in the views, and hand `mask` to the Segment Editor module."""
        self._turn(Study.at(hierarchy.study_of(scan)), scan, _read_state(), mask)

    def turn_to(self, study: Study) -> None:
        """Make a study the current one. If none of its scans is loaded, the views are emptied."""
        self.catch_up()
        if study != self.study:
            scan = _scan_of(study.item)
            slicer.util.setSliceViewerLayers(background=scan, foreground=None, label=None, fit=True)
            self._turn(study, scan, _read_state())
            self.is_from_a_panel = bool(self.listeners)

    def _leader(self, before: _State, now: _State) -> tuple[Study, Node]:
        """The study that the latest change asks for, and the scan to show of it."""
        if now.edited is not None and now.edited is not before.edited:
            owner = now.masks[now.edited][0]
            if before.edited is None and self.scan in [scan for scan, _study in before.views.values()]:
                # The module opened with no mask of this study, and took the first in the scene. Nobody asked for it.
                if owner and owner != self.study.item:
                    slicer.util.setSliceViewerLayers(background=self.scan)
                    return self.study, self.scan
            elif owner and owner != self.study.item:
                return _shown_instead(owner)
        for view, (scan, owner) in now.views.items():
            if before.views.get(view) != (scan, owner):
                return Study.at(owner), scan
        for mask, (owner, is_shown) in now.masks.items():
            is_new, was_shown = before.masks.get(mask, (0, False))[0] != owner, before.masks.get(mask, (0, False))[1]
            is_strange = owner != self.study.item if is_new else _are_strangers(owner, self.study.item)
            if owner and is_shown and is_strange and (is_new or not was_shown) and self._is_in_force:
                return _shown_instead(owner)
        return self.study, self.scan if scene.is_present(self.scan) else None

    @property
    def _is_in_force(self) -> bool:
        return bool(self.listeners) or any(map(scene.is_ours, scene.segmentations() + scene.scans()))

    def _turn(self, study: Study, scan: Node, now: _State, mask: Node = None) -> None:
        has_turned = study != self.study or mask is not None
        was_shown = {one for one, (_owner, is_shown) in self._state.masks.items() if is_shown}
        self.is_from_a_panel &= study == self.study
        self.study, self.scan = study, scan
        if self._is_in_force:
            for view, (_scan, owner) in _read_state().views.items():
                if _are_strangers(owner, study.item):
                    view.SetBackgroundVolumeID(scan and scan.GetID())
                over = slicer.mrmlScene.GetNodeByID(view.GetForegroundVolumeID() or "")
                if has_turned and over and _are_strangers(hierarchy.study_of(over), study.item):
                    view.SetForegroundVolumeID(None)
            is_alone = all(owner == study.item for _scan, owner in _read_state().views.values())
            for one, (owner, is_shown) in now.masks.items():
                was_asked_for = is_shown and one in self._state.masks and one not in was_shown and not has_turned
                if owner and not was_asked_for:
                    _show_or_hide(one, is_at_home=is_alone and owner == study.item)
            self._point_editor(mask, has_turned)
        self._state = _read_state()
        self._soon.start()  # For the listeners.

    def _point_editor(self, mask: Node, has_turned: bool) -> None:
        settings, item = scene.editor_settings(_EDITOR), self.study.item
        edited = settings.GetSegmentationNode()
        owner = 0 if edited is None else hierarchy.study_of(edited)
        if mask is None:
            if edited is not None and (owner == item or not (owner or has_turned)):
                return
            own = [one for one in scene.segmentations() if item and hierarchy.study_of(one) == item]
            mask = max(own, key=lambda one: one.GetDisplayVisibility(), default=None)
        if mask is None and edited is not None and self.scan is not None and _is_editor_open():
            mask = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
            mask.CreateDefaultDisplayNodes()
            mask.SetReferenceImageGeometryParameterFromVolumeNode(self.scan)
        with slicer.util.NodeModify(settings):
            settings.SetAndObserveSegmentationNode(mask)
            settings.SetAndObserveSourceVolumeNode(None if mask is None else self.scan)

    def _watch(self) -> None:
        tree = slicer.mrmlScene.GetSubjectHierarchyNode()
        watched = [(tree, tree.SubjectHierarchyItemReparentedEvent)]
        watched += [(mask, mask.DisplayModifiedEvent) for mask in scene.segmentations()]
        for kind in ("vtkMRMLSliceCompositeNode", "vtkMRMLSegmentEditorNode"):
            watched += [(node, "ModifiedEvent") for node in slicer.util.getNodesByClass(kind)]
        self.removeObservers(self._on_watched)
        for node, event in watched:
            self.addObserver(node, event, self._on_watched)

    def _on_watched(self, *_arguments: object) -> None:
        self._soon.start()

    def _on_change(self, *_arguments: object) -> None:
        self._soon.start()

    def _on_closed(self, *_arguments: object) -> None:
        self.study, self.scan, self._state = Study(), None, _State({}, {}, None)
        self._soon.start()


@functools.cache
def current() -> CurrentStudy:
    """The one that all modules share. The first call puts the rule in place."""
    return CurrentStudy()


class Follower:
    """Between `start` and `stop`, calls `on_turn` whenever the current study is another than it last saw.

    While `is_paused`, the call is put off until the runner's task has ended.
    """

    def __init__(
        self, runner: JobRunner, on_turn: Callable[[], None], is_paused: Callable[[], bool] = lambda: False
    ) -> None:
        self._runner, self._on_turn, self._is_paused = runner, on_turn, is_paused
        self._seen: tuple | None = None
        runner.after_each_task.append(self._look)

    def start(self) -> None:
        self.stop()
        current().listeners.append(self._look)
        current().catch_up()

    def stop(self) -> None:
        if self._look in current().listeners:
            current().listeners.remove(self._look)

    def skip(self) -> None:
        """Take the current study as seen."""
        self._seen = self._now()

    def _now(self) -> tuple:
        return current().study, None if current().study.item else current().scan

    def _look(self) -> None:
        if self._look in current().listeners and self._now() != self._seen and not self._is_paused():
            self.skip()
            with self._runner.reporting():
                self._on_turn()


def _read_state() -> _State:
    views = {
        view: (scan, hierarchy.study_of(scan))
        for view in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")
        if (scan := slicer.mrmlScene.GetNodeByID(view.GetBackgroundVolumeID() or "")) is not None
    }
    masks = {mask: (hierarchy.study_of(mask), bool(mask.GetDisplayVisibility())) for mask in scene.segmentations()}
    editor = slicer.mrmlScene.GetSingletonNode(_EDITOR, "vtkMRMLSegmentEditorNode")
    return _State(views, masks, editor and editor.GetSegmentationNode())


def _scan_of(item: int) -> Node:
    """A scan of a study: the latest that we loaded, else the latest of all."""
    own = [scan for scan in reversed(scene.scans()) if item and hierarchy.study_of(scan) == item]
    return max(own, key=scene.is_ours, default=None)


def _shown_instead(item: int) -> tuple[Study, Node]:
    slicer.util.setSliceViewerLayers(background=(scan := _scan_of(item)), foreground=None, label=None, fit=True)
    return Study.at(item), scan


def _are_strangers(study: int, other: int) -> bool:
    return bool(study and other) and hierarchy.patient_of(study) != hierarchy.patient_of(other)


def _show_or_hide(mask: Node, *, is_at_home: bool) -> None:
    if is_at_home and mask.GetAttribute(_HIDDEN):
        mask.RemoveAttribute(_HIDDEN)
        mask.SetDisplayVisibility(True)
    elif not is_at_home and mask.GetDisplayVisibility():
        mask.SetAttribute(_HIDDEN, "1")
        mask.SetDisplayVisibility(False)


def _is_editor_open() -> bool:
    return slicer.util.mainWindow() is not None and slicer.util.selectedModule() == _EDITOR
