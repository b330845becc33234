"""Keeps a mask's segments nested in every Segment Editor: growing an outer one never eats those inside it.

While an outer segment is chosen, the editor is set to overwrite nothing. After each edit, a voxel that several
segments hold is left to the innermost. That adds no step to the undo history.
"""

import functools

import numpy as np
import slicer

from SlicerPrepAblation.bridge import controls, nodes, scene, segments
from SlicerPrepAblation.bridge.scene import Node

# On an editor's node: the user wants the chosen segment to take the voxels of inner ones.
OVERWRITES_INNER = "PrepAblation.OverwritesInnerSegments"
_USERS_MODE = "PrepAblation.UsersOverwriteMode"


class Nesting(slicer.util.VTKObservationMixin):
    """Observes every Segment Editor, to set its overwrite mode and to remove overlaps from our masks after an edit."""

    def __init__(self) -> None:
        super().__init__()
        self._choices: dict[Node, tuple] = {}
        self._soon = controls.timer(0, self._separate, once=True)
        self.addObserver(slicer.mrmlScene, slicer.mrmlScene.NodeAddedEvent, self._watch_editors)
        self._watch_editors()

    def _watch_editors(self, *_arguments: object) -> None:
        for settings in _editors():
            if not self.hasObserver(settings, "ModifiedEvent", self._on_choice):
                self.addObserver(settings, "ModifiedEvent", self._on_choice)
                self._on_choice(settings)

    def _on_choice(self, settings: Node, *_arguments: object) -> None:
        """Set the overwrite mode only when another segment is chosen, so that the user can still change it."""
        mask, segment_id = settings.GetSegmentationNode(), settings.GetSelectedSegmentID()
        choice = (mask, segment_id, settings.GetAttribute(OVERWRITES_INNER))
        if choice == self._choices.get(settings):
            return
        self._choices[settings] = choice
        self.removeObservers(self._on_edit)
        for edited in _edited_masks():
            self.addObserver(edited.GetSegmentation(), slicer.vtkSegmentation.SegmentModified, self._on_edit)
        if mask is not None and scene.is_ours(mask):
            if not settings.GetAttribute(_USERS_MODE):
                settings.SetAttribute(_USERS_MODE, str(settings.GetOverwriteMode()))
            scheme = segments.scheme_of(mask)
            chosen = segments.segments_by_id(mask, scheme).get(segment_id)
            is_outer = chosen is not None and any(scheme.surrounds(chosen, other) for other in scheme.segments)
            yields = is_outer and not settings.GetAttribute(OVERWRITES_INNER)
            settings.SetOverwriteMode(settings.OverwriteNone if yields else settings.OverwriteAllSegments)
        elif mode := settings.GetAttribute(_USERS_MODE):
            settings.RemoveAttribute(_USERS_MODE)
            settings.SetOverwriteMode(int(mode))

    def _on_edit(self, *_arguments: object) -> None:
        self._soon.start()

    def _separate(self) -> None:
        for mask in _edited_masks():
            # Segments that share a layer can't overlap.
            if mask.GetSegmentation().GetNumberOfLayers() > 1 and (scan := scene.scan_behind(mask)) is not None:
                _leave_to_innermost(mask, scan)
        self._soon.stop()


@functools.cache
def keep_nested() -> Nesting:
    """Start keeping all of our masks nested, in every editor. Later calls do nothing more."""
    return Nesting()


def _editors() -> list[Node]:
    return slicer.util.getNodesByClass("vtkMRMLSegmentEditorNode")


def _edited_masks() -> set[Node]:
    masks = (settings.GetSegmentationNode() for settings in _editors())
    return {mask for mask in masks if mask is not None and scene.is_ours(mask)}


def _leave_to_innermost(mask: Node, scan: Node) -> None:
    scheme, inner = segments.scheme_of(mask), np.zeros(nodes.grid_of(scan).shape, bool)
    known = segments.segments_by_id(mask, scheme)
    for segment in reversed(scheme.outermost_first):
        for segment_id in (own for own, meaning in known.items() if meaning == segment):
            voxels = nodes.segment_array(mask, segment_id, scan)
            if (shared := voxels & inner).any():
                nodes.erase_from_segment(mask, segment_id, scan, shared)
            inner |= voxels
