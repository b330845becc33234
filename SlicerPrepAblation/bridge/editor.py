"""Slicer's Segment Editor inside a panel, so that the panel's own figures stay in view while the user edits."""

import slicer
from slicer.i18n import tr as _

from SlicerPrepAblation.bridge import controls, nesting, scene, segments
from SlicerPrepAblation.bridge.controls import Widget
from SlicerPrepAblation.bridge.scene import Node
from SlicerPrepAblation.core.labels import Segment

_UNDO_STATES = 20
# The events of a vtkSegmentation that an edit or its undoing may bring.
EDITS = ("SegmentModified", "SourceRepresentationModified", "SegmentAdded", "SegmentRemoved")
# A longer pause between two edits counts as only this much editing time.
IDLE_SECONDS = 60
# In the order of the keys 1 to 9. The Segment Editor module has the rest.
_EFFECTS = (
    "Paint",
    "Erase",
    "Draw",
    "Scissors",
    "Level tracing",
    "Islands",
    "Margin",
    "Smoothing",
    "Threshold",
    scene.CLICK_EFFECT,
)
_HIDDEN_PARTS = (
    "segmentationNodeSelector",
    "sourceVolumeNodeSelector",
    "specifyGeometryButton",
    "addRemoveSegmentButtons",
    "show3DButton",
    "switchToSegmentationsButton",
    "maskingSection",
)
_SEGMENT_TABLE_HEIGHT = 112


class Editor:
    """An embedded Segment Editor. `buttons` are the panel's own, and are shown above the effects.

    `widget` has the effects. `history` has Undo and Redo, for the panel to place where they stay in view.
    """

    def __init__(self, module_name: str, *buttons: Widget) -> None:
        self._tag = module_name
        nesting.keep_nested()
        self._editor = editor = slicer.qMRMLSegmentEditorWidget()
        editor.setObjectName("editor")
        self._settings()
        editor.setProperty("maximumNumberOfUndoStates", _UNDO_STATES)
        for part in _HIDDEN_PARTS:
            editor.setProperty(f"{part}Visible", False)
        editor.setProperty("autoShowSourceVolumeNode", False)
        editor.setProperty("unorderedEffectsVisible", False)
        editor.setEffectNameOrder(_EFFECTS)
        self._part("SegmentsTableResizableFrame").setFixedHeight(_SEGMENT_TABLE_HEIGHT)
        self._part("UndoRedoGroupBox").setVisible(False)
        editor.layout().setContentsMargins(0, 0, 0, 0)
        self.history = controls.row(self._part("UndoButton"), self._part("RedoButton"))
        self._keeps_inner = controls.check_box(
            _("Keep the inner segments"),
            "keep_inner",
            _("An outer segment, such as oedema, takes no voxels from those inside it. Turn it off to relabel"),
            checked=True,
        )
        self._keeps_inner.clicked.connect(self._on_keeps_inner)
        editor.setMRMLScene(slicer.mrmlScene)
        self.widget = controls.scrolling(
            controls.page(controls.row(self._keeps_inner, *buttons, stretch_first=True), editor)
        )
        self.is_open = False
        self.widget.setVisible(False)

    def _part(self, name: str) -> Widget:
        return slicer.util.findChild(self._editor, name)

    def _settings(self) -> Node:
        """Our own editor node, so that the Segment Editor module keeps the user's settings."""
        self._editor.setMRMLSegmentEditorNode(node := scene.editor_settings(self._tag))
        return node

    def _on_keeps_inner(self, *_arguments: object) -> None:
        self._settings().SetAttribute(nesting.OVERWRITES_INNER, "" if self._keeps_inner.isChecked() else "1")

    def set_target(self, segmentation: Node, source: Node) -> None:
        """Set what is edited, whether or not the effects are shown. Another segmentation starts a new undo history."""
        if self._settings().GetSegmentationNode() is not segmentation:
            self._keeps_inner.setChecked(True)
            self._on_keeps_inner()
        # The order matters: a source is ignored while there is no segmentation.
        self._editor.setSegmentationNode(segmentation)
        self._editor.setSourceVolumeNode(source)

    def open(self, segmentation: Node, source: Node) -> None:
        """Show the effects for a segmentation, and take the editor's keyboard shortcuts."""
        self.set_target(segmentation, source)
        scheme, count = segments.scheme_of(segmentation), segmentation.GetSegmentation().GetNumberOfSegments()
        is_nested = any(scheme.surrounds(outer, inner) for outer in scheme.segments for inner in scheme.segments)
        self._keeps_inner.setVisible(is_nested and count > 1)
        self.is_open = True
        self.widget.setVisible(True)
        self._editor.installKeyboardShortcuts()

    def close(self) -> None:
        """Hide the effects, and give the views and the keyboard back."""
        self.is_open = False
        self._editor.setActiveEffectByName("")
        self._editor.uninstallKeyboardShortcuts()
        self._editor.removeViewObservations()
        self.widget.setVisible(False)

    def release(self) -> None:
        """Let go of the scene. Reloading a module only hides its widgets, and this one would go on taking strokes."""
        self.close()
        self._editor.setMRMLSegmentEditorNode(None)
        self._editor.setMRMLScene(None)

    def add_segment(self, segment: Segment) -> None:
        """Add an empty segment to the segmentation, and select it."""
        self.save_state_for_undo()
        settings = self._settings()
        settings.SetSelectedSegmentID(segments.add_segment(settings.GetSegmentationNode(), segment))

    @property
    def settings(self) -> Node:
        """The node that holds the editor's choices, for a panel to observe."""
        return scene.editor_settings(self._tag)

    @property
    def takes_clicks(self) -> bool:
        """Whether the effect that corrects by clicks is the active one."""
        return self.settings.GetActiveEffectName() == scene.CLICK_EFFECT

    @property
    def clicked_segment(self) -> str:
        """The ID of the segment that a click would mark; empty for the background."""
        return "" if self.settings.GetAttribute(scene.CLICKS_REMOVE) else self.settings.GetSelectedSegmentID() or ""

    def take_clicks(self, segment_id: str) -> None:
        """Let clicks in the views mark a segment, or the background for no ID, whether or not the effects are shown."""
        self.settings.SetAttribute(scene.CLICKS_REMOVE, "" if segment_id else "1")
        if segment_id:
            self.settings.SetSelectedSegmentID(segment_id)
        self._editor.setActiveEffectByName(scene.CLICK_EFFECT)

    def stop_clicks(self) -> None:
        """Give clicks in the views their usual meaning again."""
        self._editor.setActiveEffectByName("")

    def undo(self) -> None:
        """Undo the last edit."""
        self._editor.undo()

    def save_state_for_undo(self) -> None:
        """Let Undo reverse the change that the caller is about to make."""
        self._editor.saveStateForUndo()
