"""Boots the host: one scene with Slicer's logics, and the modules `qt`, `ctk` and the missing parts of `slicer`."""

import os
import sys
import types

import slicer
import vtk
from PySide6 import QtCore, QtGui, QtWidgets

from slicer_host import dicom, scripted, widgets
from slicer_host.packages import Packaging
from slicer_host.strict import Strict, StrictClass, real

# Like the real one, this launcher stays alive as the parent of the Python that does the work.
_LAUNCHER = '#!/bin/sh\n"{python}" "$@"\nexit $?\n'
# These note the files that they are given, but only where they get the environment from before Slicer started.
_OPENERS = dict.fromkeys(("xdg-open", "open"), '#!/bin/sh\necho "$1" >> "$OPENED_FILES"\n')
_LOGICS = ("Volumes", "Terminologies", "Segmentations", "SubjectHierarchy", "Tables", "Plots")
DIALOGS = ("getExistingDirectory", "getOpenFileName", "getSaveFileName")


class qSlicerApplication(QtCore.QObject):
    """qSlicerCoreApplication.h and qSlicerApplication.h, as with no layout."""

    EXPOSED = (
        "applicationLogic defaultScenePath layoutManager processEvents startupCompleted topLevelWidgets userSettings"
    )
    startupCompleted = QtCore.Signal()

    def __init__(self, host):
        super().__init__()
        self._host = host

    @property
    def defaultScenePath(self):
        return str(self._host.home / "Documents")

    def applicationLogic(self):
        return self._host.logic

    def layoutManager(self):
        return None

    def topLevelWidgets(self):
        return ()

    def processEvents(self):
        QtWidgets.QApplication.processEvents()

    def userSettings(self):
        return self._host.settings


@vtk.calldata_type(vtk.VTK_OBJECT)
def _add_item(scene, _event, node):
    """As qSlicerSubjectHierarchyPluginLogic.cxx."""
    if (node.IsA("vtkMRMLVolumeNode") or node.IsA("vtkMRMLSegmentationNode")) and not scene.IsImporting():
        tree = scene.GetSubjectHierarchyNode()
        tree.CreateItem(tree.GetSceneItemID(), node)


@vtk.calldata_type(vtk.VTK_OBJECT)
def _remove_item(scene, _event, node):
    if not scene.IsClosing() and (item := scene.GetSubjectHierarchyNode().GetItemByDataNode(node)):
        scene.GetSubjectHierarchyNode().RemoveItem(item, False, False)


class Host:
    """There can be one in a process. `new_session` gives it a new user's settings and an empty scene and database."""

    def __init__(self, folder):
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
        self.qt_application = QtWidgets.QApplication([])
        self.packaging = Packaging()
        self._boot_scene(folder)
        self._provide_modules()
        for name, script in (("PythonSlicer", _LAUNCHER.format(python=sys.executable)), *_OPENERS.items()):
            (folder / name).write_text(script)
            (folder / name).chmod(0o755)
        os.environ["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"
        self.new_session(folder)

    def new_session(self, home):
        self.home = home
        (home / "database").mkdir()
        self.settings = QtCore.QSettings(str(home / "Slicer.ini"), QtCore.QSettings.IniFormat)
        self.database = dicom.ctkDICOMDatabase(home / "database")
        slicer.dicomDatabase = Strict(self.database)
        self.packaging.__init__()
        self.path_answers = []
        (home / "opened").touch()
        slicer.mrmlScene.Clear(0)
        for orientation, view in self.views.items():
            view.GetSliceNode().SetOrientation(orientation)

    @property
    def opened_files(self):
        return (self.home / "opened").read_text().splitlines()

    def open_segment_editor(self):
        """What the Segment Editor module works on once it is entered, after SegmentEditor.py and its widget."""
        settings = slicer.mrmlScene.GetSingletonNode("SegmentEditor", "vtkMRMLSegmentEditorNode")
        if settings.GetSegmentationNode() is None:
            settings.SetAndObserveSegmentationNode(first := slicer.util.getNodesByClass("vtkMRMLSegmentationNode")[0])
            settings.SetAndObserveSourceVolumeNode(first.GetNodeReference("referenceImageGeometryRef"))
        slicer.util.setSliceViewerLayers(background=settings.GetSourceVolumeNode())
        return settings

    def import_dicom(self, folder):
        for path in sorted(folder.rglob("*")):
            if path.is_file():
                self.database.index(path)

    def _boot_scene(self, folder):
        scene = slicer.mrmlScene = slicer.vtkMRMLScene()
        self.logic = slicer.vtkSlicerApplicationLogic()
        self.logic.SetMRMLScene(scene)
        self.logic.SetTemporaryPath(str(folder))
        cache, data = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
        cache.SetRemoteCacheDirectory(str(folder / "cache"))
        data.SetCacheManager(cache)
        scene.SetCacheManager(cache)
        scene.SetDataIOManager(data)

        slicer.modules = types.SimpleNamespace()
        logics = {"Colors": slicer.vtkMRMLColorLogic()}
        logics |= {
            name: getattr(slicer, f"vtkSlicer{name}{'' if name in ('Volumes', 'Tables', 'Plots') else 'Module'}Logic")()
            for name in _LOGICS
        }
        for name, logic in logics.items():
            logic.SetMRMLApplicationLogic(self.logic)
            self.logic.SetModuleLogic(name, logic)
            logic.SetMRMLScene(scene)
            setattr(slicer.modules, name.lower(), types.SimpleNamespace(logic=lambda logic=logic: logic))
        logics["Colors"].AddDefaultColorNodes()

        for event, action in ((scene.NodeAddedEvent, _add_item), (scene.NodeAboutToBeRemovedEvent, _remove_item)):
            scene.AddObserver(event, action)
        for event in (scene.EndImportEvent, scene.EndCloseEvent):
            scene.AddObserver(event, lambda *_: slicer.vtkMRMLSubjectHierarchyNode.ResolveSubjectHierarchy(scene))
        self.layouts = slicer.vtkMRMLLayoutLogic()

        self.views = {}
        for name, orientation in (("Red", "Axial"), ("Green", "Coronal"), ("Yellow", "Sagittal")):
            view = self.views[orientation] = slicer.vtkMRMLSliceLogic()
            view.SetMRMLApplicationLogic(self.logic)
            view.SetMRMLScene(scene)
            slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene)
            view.AddSliceNode(name).SetOrientation(orientation)
        self.layouts.SetMRMLScene(scene)

    def _provide_modules(self):
        def module(name, **members):
            sys.modules[name] = types.ModuleType(name)
            vars(sys.modules[name]).update(members)
            return sys.modules[name]

        plain = (
            "QCheckBox",
            "QDoubleSpinBox",
            "QFormLayout",
            "QHBoxLayout",
            "QLabel",
            "QLineEdit",
            "QPlainTextEdit",
            "QProgressBar",
            "QPushButton",
            "QScrollArea",
            "QTableWidget",
            "QTableWidgetItem",
            "QVBoxLayout",
            "QWidget",
        )
        view, sizes = QtWidgets.QAbstractItemView, QtWidgets.QSizePolicy
        policy = QtWidgets.QComboBox.AdjustToMinimumContentsLengthWithIcon
        module(
            "qt",
            **{name: StrictClass(getattr(QtWidgets, name)) for name in plain},
            Qt=StrictClass(None, PlainText=QtCore.Qt.PlainText, ApplicationShortcut=QtCore.Qt.ApplicationShortcut),
            QShortcut=StrictClass(QtGui.QShortcut),
            QIcon=StrictClass(QtGui.QIcon),
            QKeySequence=StrictClass(QtGui.QKeySequence),
            QComboBox=StrictClass(QtWidgets.QComboBox, AdjustToMinimumContentsLengthWithIcon=policy),
            QTimer=StrictClass(widgets.QTimer),
            QAction=StrictClass(QtGui.QAction),
            QSizePolicy=StrictClass(None, Preferred=sizes.Preferred, Ignored=sizes.Ignored),
            QAbstractItemView=StrictClass(None, NoEditTriggers=view.NoEditTriggers, SelectRows=view.SelectRows),
            # PythonQt returns the path alone, where PySide would add the filter.
            QFileDialog=StrictClass(None, **dict.fromkeys(DIALOGS, lambda *_: str(self.path_answers.pop(0)))),
        )
        module(
            "ctk",
            ctkCollapsibleButton=StrictClass(widgets.ctkCollapsibleButton),
            ctkDICOMIndexer=StrictClass(dicom.ctkDICOMIndexer),
        )
        module(
            "PyTorchUtils", PyTorchUtilsLogic=lambda: types.SimpleNamespace(installTorch=self.packaging.installTorch)
        )
        functions = {name: getattr(self.packaging, name) for name in ("load_requirements", "pip_check", "pip_ensure")}
        slicer.packaging = module("slicer.packaging", **functions)
        slicer.ScriptedLoadableModule = sys.modules["slicer.ScriptedLoadableModule"] = scripted
        slicer.qMRMLNodeComboBox = StrictClass(widgets.qMRMLNodeComboBox)
        slicer.qMRMLSegmentEditorWidget = StrictClass(widgets.qMRMLSegmentEditorWidget)
        slicer.i18n = module("slicer.i18n", tr=lambda text: text, translate=lambda _context, text: text)
        slicer.util.findChild = lambda owner, name: Strict(real(owner).findChild(QtWidgets.QWidget, name))
        slicer.util.startupEnvironment = lambda: os.environ | {"OPENED_FILES": str(self.home / "opened")}
        self.application = qSlicerApplication(self)
        slicer.app = Strict(self.application)
