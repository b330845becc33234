"""Slicer's Segment Editor inside a panel, so that the panel's own figures stay in view while the user edits."""

import slicer

from SlicerPrepAblation.bridge.nodes import Node

_UNDO_STATES = 20
# The events of a vtkSegmentation that an edit or its undoing may bring.
EDITS = ("SegmentModified", "SourceRepresentationModified", "SegmentAdded", "SegmentRemoved")
# A longer pause between two edits counts as only this much editing time.
IDLE_SECONDS = 60


class Editor:
    def __init__(self, module_name: str) -> None:
        self._tag = module_name
        self.widget = slicer.qMRMLSegmentEditorWidget()
        self.widget.setObjectName("editor")
        self.widget.setProperty("maximumNumberOfUndoStates", _UNDO_STATES)
        for part in ("segmentationNodeSelector", "sourceVolumeNodeSelector", "specifyGeometryButton"):
            self.widget.setProperty(f"{part}Visible", False)
        self.widget.setProperty("autoShowSourceVolumeNode", False)
        self._settings()
        self.widget.setMRMLScene(slicer.mrmlScene)
        self.is_open = False
        self.widget.setVisible(False)

    def _settings(self) -> Node:
        """Our own editor node, so that the Segment Editor module keeps the user's settings."""
        node = slicer.mrmlScene.GetSingletonNode(self._tag, "vtkMRMLSegmentEditorNode")
        if node is None:
            node = slicer.vtkMRMLSegmentEditorNode()
            node.SetSingletonTag(self._tag)
            node = slicer.mrmlScene.AddNode(node)
        self.widget.setMRMLSegmentEditorNode(node)
        return node

    def open(self, segmentation: Node, source: Node) -> None:
        settings = self._settings()
        # The order matters: a source is ignored while there is no segmentation.
        self.widget.setSegmentationNode(segmentation)
        self.widget.setSourceVolumeNode(source)
        # Painting one segment takes the voxels from the others, which keeps them disjoint.
        settings.SetOverwriteMode(settings.OverwriteAllSegments)
        self.is_open = True
        self.widget.setVisible(True)
        self.widget.installKeyboardShortcuts()

    def close(self) -> None:
        """Give the views and the keyboard back."""
        self.is_open = False
        self.widget.setActiveEffectByName("")
        self.widget.uninstallKeyboardShortcuts()
        self.widget.removeViewObservations()
        self.widget.setVisible(False)

    def release(self) -> None:
        """Let go of the scene. Reloading a module only hides its widgets, and this one would go on taking strokes."""
        self.close()
        self.widget.setMRMLSegmentEditorNode(None)
        self.widget.setMRMLScene(None)

    def remember_for_undo(self) -> None:
        self.widget.saveStateForUndo()
