"""Stand-ins for CTK's and Slicer's widgets."""

import weakref

import slicer
import vtk
from PySide6 import QtCore, QtWidgets
from vtk.util import numpy_support


def stored_property(kind, name, default):
    def write(self, value):
        setattr(self, f"_{name}", value)
        self.on_property_changed()

    return QtCore.Property(kind, lambda self: getattr(self, f"_{name}", default), write)


class QTimer(QtCore.QTimer):
    """Qt's own timer, kept track of so that a test waits just as long as one is about to fire."""

    _all = weakref.WeakSet()  # noqa: RUF012

    def __init__(self):
        super().__init__()
        self._all.add(self)

    @classmethod
    def any_is_due(cls):
        return any(one.isActive() and one.isSingleShot() and one.interval() < 1000 for one in list(cls._all))


class ctkCollapsibleButton(QtWidgets.QGroupBox):
    """CTK's ctkCollapsibleButton.h. Its `setCollapsed` is no slot, so Python doesn't have it."""

    EXPOSED = "setText"
    collapsed = stored_property(bool, "collapsed", False)

    def setText(self, text):
        self.setTitle(text)

    def on_property_changed(self):
        self.setFlat(self.collapsed)
        self.layout().itemAt(0).widget().setVisible(not self.collapsed)


class qMRMLNodeComboBox(QtWidgets.QWidget):
    """qMRMLNodeComboBox.h."""

    EXPOSED = "currentNode currentNodeIDChanged setCurrentNodeID setMRMLScene"
    currentNodeIDChanged = QtCore.Signal(str)
    currentNodeID = QtCore.Property(str, lambda self: self._current)
    nodeTypes = stored_property("QStringList", "nodeTypes", [])
    noneEnabled = stored_property(bool, "noneEnabled", False)
    addEnabled = stored_property(bool, "addEnabled", True)
    removeEnabled = stored_property(bool, "removeEnabled", True)
    selectNodeUponCreation = stored_property(bool, "selectNodeUponCreation", True)
    showChildNodeTypes = stored_property(bool, "showChildNodeTypes", True)

    def __init__(self):
        super().__init__()
        self._scene, self._current, self._observers = None, "", []
        self.box = QtWidgets.QComboBox()
        self.box.activated.connect(lambda index: self.setCurrentNodeID(self.box.itemData(index)))
        QtWidgets.QHBoxLayout(self).addWidget(self.box)
        self.layout().setContentsMargins(0, 0, 0, 0)

    def on_property_changed(self):
        self.setCurrentNodeID(self._current)

    def setMRMLScene(self, scene):
        for tag in self._observers:
            self._scene.RemoveObserver(tag)
        self._scene = scene
        events = (scene.NodeAddedEvent, scene.NodeRemovedEvent) if scene else ()
        self._observers = [scene.AddObserver(event, lambda *_: self.on_property_changed()) for event in events]
        self.on_property_changed()

    def currentNode(self):
        return self._scene.GetNodeByID(self._current) if self._current else None

    def setCurrentNodeID(self, node_id):
        self.box.clear()
        if self.noneEnabled:
            self.box.addItem("None", "")
        for node in self._scene.GetNodes() if self._scene else ():
            fits = (
                any(map(node.IsA, self.nodeTypes)) if self.showChildNodeTypes else node.GetClassName() in self.nodeTypes
            )
            if fits and not node.GetHideFromEditors():
                self.box.addItem(node.GetName(), node.GetID())
        self.box.setCurrentIndex(max(self.box.findData(node_id), 0))
        if (current := self.box.currentData() or "") != self._current:
            self._current = current
            self.currentNodeIDChanged.emit(current)


class qMRMLSegmentEditorWidget(QtWidgets.QWidget):
    """qMRMLSegmentEditorWidget.h, which like this passes its work to vtkSlicerSegmentEditorLogic.

    It has no effects. `stroke` does what they do in the end.
    """

    EXPOSED = (
        "installKeyboardShortcuts removeViewObservations saveStateForUndo setActiveEffectByName setEffectNameOrder "
        "setMRMLScene setMRMLSegmentEditorNode setSegmentationNode setSourceVolumeNode undo "
        "uninstallKeyboardShortcuts"
    )
    maximumNumberOfUndoStates = stored_property(int, "maximumNumberOfUndoStates", 10)
    segmentationNodeSelectorVisible = stored_property(bool, "segmentationNodeSelectorVisible", True)
    sourceVolumeNodeSelectorVisible = stored_property(bool, "sourceVolumeNodeSelectorVisible", True)
    autoShowSourceVolumeNode = stored_property(bool, "autoShowSourceVolumeNode", True)
    specifyGeometryButtonVisible = stored_property(bool, "specifyGeometryButtonVisible", True)
    addRemoveSegmentButtonsVisible = stored_property(bool, "addRemoveSegmentButtonsVisible", True)
    show3DButtonVisible = stored_property(bool, "show3DButtonVisible", True)
    switchToSegmentationsButtonVisible = stored_property(bool, "switchToSegmentationsButtonVisible", True)
    maskingSectionVisible = stored_property(bool, "maskingSectionVisible", True)
    unorderedEffectsVisible = stored_property(bool, "unorderedEffectsVisible", True)

    def __init__(self):
        super().__init__()
        self.logic = slicer.vtkSlicerSegmentEditorLogic()
        self.has_shortcuts = False
        self.setMinimumHeight(532)  # As in the application, with Paint chosen.
        layout, history = QtWidgets.QHBoxLayout(self), QtWidgets.QFrame(objectName="UndoRedoGroupBox")
        layout.addWidget(QtWidgets.QFrame(objectName="SegmentsTableResizableFrame"))
        layout.addWidget(history)
        for name, action in (("Undo", self.logic.Undo), ("Redo", self.logic.Redo)):
            button = QtWidgets.QPushButton(name, history, objectName=f"{name}Button", toolTip=name)
            button.clicked.connect(lambda *_, action=action: action())

    def setEffectNameOrder(self, names):
        """There are no effects to order."""

    def on_property_changed(self):
        self.logic.SetMaximumNumberOfUndoStates(self.maximumNumberOfUndoStates)

    def setMRMLScene(self, scene):
        self.logic.SetMRMLApplicationLogic(slicer.app.applicationLogic())
        self.logic.SetMRMLScene(scene)

    def setMRMLSegmentEditorNode(self, node):
        self.logic.SetSegmentEditorNode(node)

    def setSegmentationNode(self, node):
        if self.logic.GetSegmentationNode() is not node:
            self.logic.SetSegmentationNode(node)

    def setSourceVolumeNode(self, node):
        self.logic.SetSourceVolumeNode(node)

    def undo(self):
        self.logic.Undo()

    def saveStateForUndo(self):
        self.logic.SaveStateForUndo()

    def installKeyboardShortcuts(self):
        self.has_shortcuts = True

    def uninstallKeyboardShortcuts(self):
        self.has_shortcuts = False

    def setActiveEffectByName(self, name):
        assert name in ("", "PrepAblation clicks"), "the host has no effects"
        if settings := self.logic.GetSegmentEditorNode():
            settings.SetActiveEffectName(name)

    def removeViewObservations(self):
        """There are none without effects."""

    def stroke(self, segment_id, voxels, reference, *, mode="Add"):
        """Paint `voxels` of the reference volume's grid, as one step that can be undone.

        The `mode` is Add for Paint, Remove for Erase, and Set for effects such as Margin.
        """
        assert self.isVisible()
        brush, ijk_to_ras = slicer.vtkOrientedImageData(), vtk.vtkMatrix4x4()
        reference.GetIJKToRASMatrix(ijk_to_ras)
        brush.SetImageToWorldMatrix(ijk_to_ras)
        brush.SetDimensions(voxels.shape[::-1])
        brush.GetPointData().SetScalars(numpy_support.numpy_to_vtk(voxels.astype("uint8").ravel(), deep=True))
        self.logic.SetCurrentSegmentID(segment_id)
        self.logic.SaveStateForUndo()
        mode = getattr(self.logic, f"ModificationMode{mode}")
        self.logic.ModifySegmentByLabelmap(self.logic.GetSegmentationNode(), segment_id, brush, mode, False, False)
