"""The entry in the Data module's context menu. Slicer finds the class by this file's name, and calls its methods."""

import qt
import slicer
from AbstractScriptedSubjectHierarchyPlugin import AbstractScriptedSubjectHierarchyPlugin
from slicer.i18n import tr as _

from SlicerPrepAblation.bridge import hierarchy, scene, views
from SlicerPrepAblation.bridge.controls import Widget
from SlicerPrepAblation.bridge.current_study import current
from SlicerPrepAblation.bridge.scene_studies import SceneStudy


class PrepAblationSegmentSubjectHierarchyPlugin(AbstractScriptedSubjectHierarchyPlugin):
    def __init__(self, plugin: Widget) -> None:
        plugin.setProperty("name", "PrepAblationSegment")
        super().__init__(plugin)
        self._item = 0
        self._action = qt.QAction(_("Segment glioma or MS lesions…"), plugin)
        self._action.triggered.connect(self._open)

    def itemContextMenuActions(self) -> list[Widget]:
        return [self._action]

    def showContextMenuActionsForItem(self, item: int) -> None:
        self._item = item
        self._action.setVisible(bool(item) and (self._scan() is not None or bool(hierarchy.study_at(item))))

    def _scan(self) -> scene.Node:
        node = slicer.mrmlScene.GetSubjectHierarchyNode().GetItemDataNode(self._item)
        return node if node in scene.scans() else None

    def _open(self, *_arguments: object) -> None:
        study = hierarchy.study_at(self._item)
        if study:
            current().switch_to(SceneStudy.at(study))
        else:
            views.show(self._scan(), reset=True)
        slicer.util.selectModule("PrepAblationSegment")
