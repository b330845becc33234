"""Keeps the panels, the views and the Segment Editor module on the same patient.

Whatever was last put in front of the user decides the current study: a scan in a view, a mask that was loaded or chosen
in the editor, or a choice in a panel. The rest follows. Slicer is left alone unless one of our panels is open or the
scene holds something of ours.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import slicer

from SlicerPrepAblation.bridge import controls, scene, scene_studies
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.bridge.scene import Node
from SlicerPrepAblation.bridge.scene_studies import SceneStudy, study_of

# Marks a mask that was hidden only because another study is in the views.
_HIDDEN = "PrepAblation.HiddenWithItsStudy"
_EDITOR = "SegmentEditor"
_OVERLAYS = ("Foreground", "Label")


class _State(NamedTuple):
    """Each view's scan and each mask, with their studies; what lies over the scans; and the mask in the editor."""

    views: dict[Node, tuple[Node, SceneStudy]]
    masks: dict[Node, tuple[SceneStudy, bool]]
    overlays: dict[tuple[Node, str], SceneStudy]
    edited: Node


class CurrentStudy(slicer.util.VTKObservationMixin):
    """Tracks which study is current, and hides whatever belongs to another.

    `scan` is the study's volume that was last put in a view. `is_from_a_panel` says that the study was picked from an
    open panel's list, rather than put in the views.
    """

    def __init__(self) -> None:
        super().__init__()
        self.listeners: list[Callable[[], None]] = []
        # A scene in the middle of a change can't be read, so this catches up when the event loop next runs.
        self._soon = controls.timer(0, self.synchronise, once=True)
        mrml = slicer.mrmlScene
        for event in (mrml.NodeAddedEvent, mrml.NodeRemovedEvent, mrml.EndBatchProcessEvent):
            self.addObserver(mrml, event, self._on_change)
        self.addObserver(mrml, mrml.EndCloseEvent, self._forget)
        self._forget()

    def _forget(self, *_arguments: object) -> None:
        self.study, self.scan, self.is_from_a_panel = SceneStudy(), None, False
        self._state = _State({}, {}, {}, None)
        self._soon.start()

    def synchronise(self) -> None:
        """Work out the current study from what has changed, make the views follow, and tell the listeners."""
        if slicer.mrmlScene.IsBatchProcessing():
            return
        if self._is_active:
            scene_studies.remember(self.scan if scene.is_present(self.scan) else None)
        before, now = self._state, _read_state()
        if now != before:
            self._switch(*self._requested_study(before, now))
        self._watch()
        for listener in list(self.listeners):
            listener()

    def show(self, scan: Node, mask: Node = None) -> None:
        """Follow a scan that was just put in the views, and hand `mask` to the Segment Editor module."""
        self._switch(study_of(scan), scan, mask)

    def switch_to(self, study: SceneStudy) -> None:
        """Make a study the current one. If none of its scans is loaded, the views are emptied."""
        self.synchronise()
        if study != self.study:
            self._switch(*_bring_into_view(study))
            self.is_from_a_panel = bool(self.listeners)

    def _requested_study(self, before: _State, now: _State) -> tuple[SceneStudy, Node]:
        """The study that the latest change asks for, and the scan to show of it."""
        if self._is_active and now.edited is not None and now.edited is not before.edited:
            owner = now.masks[now.edited][0]
            if owner not in (self.study, SceneStudy()):
                if before.edited is not None or self.scan not in [scan for scan, _study in before.views.values()]:
                    return _bring_into_view(owner)
                # The module opened with no mask of this study, and took the first in the scene. Nobody asked for it.
                slicer.util.setSliceViewerLayers(background=self.scan)
                return self.study, self.scan
        for view, (scan, owner) in now.views.items():
            if before.views.get(view) != (scan, owner):
                return owner, scan
        for mask, (owner, is_shown) in now.masks.items() if self._is_active else ():
            was_of, was_shown = before.masks.get(mask, (None, False))
            is_loaded = was_of != owner and owner not in (self.study, SceneStudy())
            if is_shown and (is_loaded or (not was_shown and owner.is_of_another_patient(self.study))):
                return _bring_into_view(owner)
        return self.study, self.scan if scene.is_present(self.scan) else None

    @property
    def _is_active(self) -> bool:
        return bool(self.listeners) or any(map(scene.is_ours, scene.segmentations() + scene.scans()))

    def _switch(self, study: SceneStudy, scan: Node, mask: Node = None) -> None:
        has_switched = study != self.study
        self.is_from_a_panel &= not has_switched
        self.study, self.scan = study, scan
        if self._is_active:
            self._clear_views(has_switched)
            self._show_own_masks(has_switched or mask is not None)
            self._point_editor(mask)
        self._state = _read_state()
        self._soon.start()  # For the listeners.

    def _clear_views(self, has_switched: bool) -> None:
        """Remove other patients' scans from the views and, after a switch, the earlier study's overlays too."""
        now, scan_id = _read_state(), self.scan and self.scan.GetID()
        for view, (_scan, owner) in now.views.items():
            if owner.is_of_another_patient(self.study):
                view.SetBackgroundVolumeID(scan_id)
        # Slicer puts its active volumes back into the views whenever it loads another.
        active = slicer.app.applicationLogic().GetSelectionNode()
        active.SetActiveVolumeID(scan_id)
        for (view, layer), owner in now.overlays.items():
            if owner.is_of_another_patient(self.study) or (has_switched and owner != self.study):
                getattr(view, f"Set{layer}VolumeID")(None)
                (active.SetActiveLabelVolumeID if layer == "Label" else active.SetSecondaryVolumeID)(None)

    def _show_own_masks(self, has_switched: bool) -> None:
        now = _read_state()
        is_alone = all(owner == self.study for _scan, owner in now.views.values())
        for mask, (owner, is_shown) in now.masks.items():
            was_asked_for = is_shown and self._state.masks.get(mask) == (owner, False) and not has_switched
            if owner != SceneStudy() and not was_asked_for:
                _show_or_hide(mask, is_current=is_alone and owner == self.study)
        if now.edited not in (None, self._state.edited) and now.masks[now.edited] == (self.study, False):
            for mask in filter(scene.is_ours, now.masks) if scene.is_ours(now.edited) else ():
                mask.SetDisplayVisibility(mask is now.edited)

    def _point_editor(self, mask: Node) -> None:
        settings = scene.editor_settings(_EDITOR)
        edited = settings.GetSegmentationNode()
        if mask is None:
            if edited is not None and study_of(edited) in (self.study, SceneStudy()):
                return
            own = [one for one in scene.segmentations() if SceneStudy() != study_of(one) == self.study]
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
    """The tracker that all modules share. The first call creates it, and so starts the tracking."""
    return CurrentStudy()


class StudyObserver:
    """Between `start` and `stop`, calls `on_switch` whenever another study becomes the current one.

    After any other change to the scene or the views it calls `on_change`. While `is_paused`, both are put off until the
    runner's task has ended.
    """

    def __init__(
        self,
        runner: JobRunner,
        on_switch: Callable[[], None],
        on_change: Callable[[], None] = lambda: None,
        is_paused: Callable[[], bool] = lambda: False,
    ) -> None:
        self._runner, self._on_switch, self._on_change, self._is_paused = runner, on_switch, on_change, is_paused
        self._seen: SceneStudy | None = None
        runner.after_each_task.append(self._look)

    def start(self) -> None:
        """Start observing, and report the current study if it has not been seen."""
        self.stop()
        current().listeners.append(self._look)
        current().synchronise()

    def stop(self) -> None:
        """Stop observing."""
        if self._look in current().listeners:
            current().listeners.remove(self._look)

    def skip(self) -> None:
        """Take the current study as seen, so that `on_switch` is not called for it."""
        self._seen = current().study

    def _look(self) -> None:
        if self._look in current().listeners and not self._is_paused():
            call = self._on_change if current().study == self._seen else self._on_switch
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


def _bring_into_view(study: SceneStudy) -> tuple[SceneStudy, Node]:
    """Show a scan of a study: one that is in a view, else our latest, else the latest of all, else none."""
    for scan, owner in _read_state().views.values():
        if owner == study:
            return study, scan
    own = [scan for scan in reversed(scene.scans()) if study_of(scan) == study]
    scan = max(own, key=scene.is_ours, default=None)
    slicer.util.setSliceViewerLayers(background=scan, fit=True)
    return study, scan


def _show_or_hide(mask: Node, *, is_current: bool) -> None:
    if is_current and mask.GetAttribute(_HIDDEN):
        mask.RemoveAttribute(_HIDDEN)
        mask.SetDisplayVisibility(True)
    elif not is_current and mask.GetDisplayVisibility():
        mask.SetAttribute(_HIDDEN, "1")
        mask.SetDisplayVisibility(False)


def _is_editor_open() -> bool:
    return slicer.util.mainWindow() is not None and slicer.util.selectedModule() == _EDITOR
