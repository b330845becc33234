"""One rule: the panels, the views and the Segment Editor module always show the same patient.

Whatever was last put in front of the user decides the current study: a scan in a view, a mask that was loaded or
chosen in the editor, or a choice in a panel. The rest follows. Slicer is left alone unless one of our panels is open or
the scene holds something of ours.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import slicer

from SlicerPrepAblation.bridge import controls, owners, scene
from SlicerPrepAblation.bridge.owners import Study, study_of
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.bridge.scene import Node

# Marks a mask that was hidden only because another study is in the views.
_HIDDEN = "PrepAblation.HiddenWithItsStudy"
_EDITOR = "SegmentEditor"
_OVERLAYS = ("Foreground", "Label")


class _State(NamedTuple):
    """Each view's scan and each mask, with their studies; what lies over the scans; and the mask in the editor."""

    views: dict[Node, tuple[Node, Study]]
    masks: dict[Node, tuple[Study, bool]]
    overlays: dict[tuple[Node, str], Study]
    edited: Node


class CurrentStudy(slicer.util.VTKObservationMixin):
    """`scan` is the study's volume that was last put in a view.

    `is_from_a_panel` says that the study was picked from an open panel's list, rather than put in the views.
    """

    def __init__(self) -> None:
        super().__init__()
        self.listeners: list[Callable[[], None]] = []
        # A scene in the middle of a change can't be read, so this catches up when the event loop next runs.
        self._soon = controls.timer(0, self.catch_up, once=True)
        mrml = slicer.mrmlScene
        for event in (mrml.NodeAddedEvent, mrml.NodeRemovedEvent, mrml.EndBatchProcessEvent):
            self.addObserver(mrml, event, self._on_change)
        self.addObserver(mrml, mrml.EndCloseEvent, self._forget)
        self._forget()

    def _forget(self, *_arguments: object) -> None:
        self.study, self.scan, self.is_from_a_panel = Study(), None, False
        self._state = _State({}, {}, {}, None)
        self._soon.start()

    def catch_up(self) -> None:
        """Apply the rule to whatever has changed, and tell the listeners."""
        if slicer.mrmlScene.IsBatchProcessing():
            return
        if self._is_in_force:
            owners.remember(self.scan if scene.is_present(self.scan) else None)
        before, now = self._state, _read_state()
        if now != before:
            self._turn(*self._leader(before, now))
        self._watch()
        for listener in list(self.listeners):
            listener()

    def show(self, scan: Node, mask: Node = None) -> None:
        """Follow a scan that was just put in the views, and hand `mask` to the Segment Editor module."""
        self._turn(study_of(scan), scan, mask)

    def turn_to(self, study: Study) -> None:
        """Make a study the current one. If none of its scans is loaded, the views are emptied."""
        self.catch_up()
        if study != self.study:
            self._turn(*_shown_instead(study))
            self.is_from_a_panel = bool(self.listeners)

    def _leader(self, before: _State, now: _State) -> tuple[Study, Node]:
        """The study that the latest change asks for, and the scan to show of it."""
        if self._is_in_force and now.edited is not None and now.edited is not before.edited:
            owner = now.masks[now.edited][0]
            if owner not in (self.study, Study()):
                if before.edited is not None or self.scan not in [scan for scan, _study in before.views.values()]:
                    return _shown_instead(owner)
                # The module opened with no mask of this study, and took the first in the scene. Nobody asked for it.
                slicer.util.setSliceViewerLayers(background=self.scan)
                return self.study, self.scan
        for view, (scan, owner) in now.views.items():
            if before.views.get(view) != (scan, owner):
                return owner, scan
        for mask, (owner, is_shown) in now.masks.items() if self._is_in_force else ():
            was_of, was_shown = before.masks.get(mask, (None, False))
            is_loaded = was_of != owner and owner not in (self.study, Study())
            if is_shown and (is_loaded or (not was_shown and owner.is_of_another_patient(self.study))):
                return _shown_instead(owner)
        return self.study, self.scan if scene.is_present(self.scan) else None

    @property
    def _is_in_force(self) -> bool:
        return bool(self.listeners) or any(map(scene.is_ours, scene.segmentations() + scene.scans()))

    def _turn(self, study: Study, scan: Node, mask: Node = None) -> None:
        has_turned = study != self.study
        self.is_from_a_panel &= not has_turned
        self.study, self.scan = study, scan
        if self._is_in_force:
            self._clear_views(has_turned)
            self._show_own_masks(has_turned or mask is not None)
            self._point_editor(mask)
        self._state = _read_state()
        self._soon.start()  # For the listeners.

    def _clear_views(self, has_turned: bool) -> None:
        """Of other patients' scans and, after a turn, of all that was laid over the study before."""
        now, scan_id = _read_state(), self.scan and self.scan.GetID()
        for view, (_scan, owner) in now.views.items():
            if owner.is_of_another_patient(self.study):
                view.SetBackgroundVolumeID(scan_id)
        # Slicer puts its active volumes back into the views whenever it loads another.
        active = slicer.app.applicationLogic().GetSelectionNode()
        active.SetActiveVolumeID(scan_id)
        for (view, layer), owner in now.overlays.items():
            if owner.is_of_another_patient(self.study) or (has_turned and owner != self.study):
                getattr(view, f"Set{layer}VolumeID")(None)
                (active.SetActiveLabelVolumeID if layer == "Label" else active.SetSecondaryVolumeID)(None)

    def _show_own_masks(self, has_turned: bool) -> None:
        now = _read_state()
        is_alone = all(owner == self.study for _scan, owner in now.views.values())
        for mask, (owner, is_shown) in now.masks.items():
            was_asked_for = is_shown and self._state.masks.get(mask) == (owner, False) and not has_turned
            if owner != Study() and not was_asked_for:
                _show_or_hide(mask, is_at_home=is_alone and owner == self.study)
        if now.edited not in (None, self._state.edited) and now.masks[now.edited] == (self.study, False):
            for mask in filter(scene.is_ours, now.masks) if scene.is_ours(now.edited) else ():
                mask.SetDisplayVisibility(mask is now.edited)

    def _point_editor(self, mask: Node) -> None:
        settings = scene.editor_settings(_EDITOR)
        edited = settings.GetSegmentationNode()
        if mask is None:
            if edited is not None and study_of(edited) in (self.study, Study()):
                return
            own = [one for one in scene.segmentations() if Study() != study_of(one) == self.study]
            mask = max(own, key=lambda one: one.GetDisplayVisibility(), default=None)
        if mask is None and edited is not None and self.scan is not None and _is_editor_open():
            mask = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
            mask.CreateDefaultDisplayNodes()
            mask.SetReferenceImageGeometryParameterFromVolumeNode(self.scan)
        with slicer.util.NodeModify(settings):
            if mask is not edited:
                settings.SetActiveEffectName("")  # A stroke that was meant for one mask must not land in another.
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


@functools.cache
def current() -> CurrentStudy:
    """The one that all modules share. The first call puts the rule in place."""
    return CurrentStudy()


class Follower:
    """Between `start` and `stop`, calls `on_turn` whenever the current study is another than it last saw.

    After any other change to the scene or the views it calls `on_change`. While `is_paused`, both are put off until
    the runner's task has ended.
    """

    def __init__(
        self,
        runner: JobRunner,
        on_turn: Callable[[], None],
        on_change: Callable[[], None] = lambda: None,
        is_paused: Callable[[], bool] = lambda: False,
    ) -> None:
        self._runner, self._on_turn, self._on_change, self._is_paused = runner, on_turn, on_change, is_paused
        self._seen: Study | None = None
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
        self._seen = current().study

    def _look(self) -> None:
        if self._look in current().listeners and not self._is_paused():
            call = self._on_change if current().study == self._seen else self._on_turn
            self.skip()
            with self._runner.reporting():
                call()


def _read_state() -> _State:
    views, overlays = {}, {}
    for view in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
        if scan := slicer.mrmlScene.GetNodeByID(view.GetBackgroundVolumeID() or ""):
            views[view] = (scan, study_of(scan))
        for layer in _OVERLAYS:
            if over := slicer.mrmlScene.GetNodeByID(getattr(view, f"Get{layer}VolumeID")() or ""):
                overlays[view, layer] = study_of(over)
    masks = {mask: (study_of(mask), bool(mask.GetDisplayVisibility())) for mask in scene.segmentations()}
    editor = slicer.mrmlScene.GetSingletonNode(_EDITOR, "vtkMRMLSegmentEditorNode")
    return _State(views, masks, overlays, editor and editor.GetSegmentationNode())


def _shown_instead(study: Study) -> tuple[Study, Node]:
    """Have a scan of a study in the views: one that is there, else our latest, else the latest of all, else none."""
    for scan, owner in _read_state().views.values():
        if owner == study:
            return study, scan
    own = [scan for scan in reversed(scene.scans()) if study_of(scan) == study]
    scan = max(own, key=scene.is_ours, default=None)
    slicer.util.setSliceViewerLayers(background=scan, fit=True)
    return study, scan


def _show_or_hide(mask: Node, *, is_at_home: bool) -> None:
    if is_at_home and mask.GetAttribute(_HIDDEN):
        mask.RemoveAttribute(_HIDDEN)
        mask.SetDisplayVisibility(True)
    elif not is_at_home and mask.GetDisplayVisibility():
        mask.SetAttribute(_HIDDEN, "1")
        mask.SetDisplayVisibility(False)


def _is_editor_open() -> bool:
    return slicer.util.mainWindow() is not None and slicer.util.selectedModule() == _EDITOR
