"""Loads a module as Slicer does, and uses its panel as a person does."""

import ast
import importlib
import sys
import time

from PySide6 import QtCore, QtTest, QtWidgets

from slicer_host import scripted, widgets
from slicer_host.strict import Strict

PATIENCE_SECONDS = 180
# What Slicer leaves a module in a window of 1600 x 1000, below its help.
PANEL_SIZE = (475, 630)


def load_module(folder, name):
    """As qSlicerScriptedLoadableModuleFactory.cxx: the folder joins the path, and a class is named like the file."""
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    # A dropped folder is searched without importing anything: ModuleInfo.py of the Extension Wizard.
    (own,) = (one for one in ast.parse((folder / f"{name}.py").read_bytes()).body if getattr(one, "name", "") == name)
    assert "ScriptedLoadableModule" in [base.id for base in own.bases]
    module = importlib.import_module(name)
    description = scripted.qSlicerScriptedLoadableModule()
    getattr(module, name)(description)
    return module, description


class Driver:
    def __init__(self, folder, name):
        self.module, self.description = load_module(folder, name)
        self.window = QtWidgets.QWidget()
        self.widget = getattr(self.module, f"{name}Widget")(
            (Strict(self.window), Strict(QtWidgets.QVBoxLayout(self.window)))
        )
        self.widget.setup()
        self.window.resize(*PANEL_SIZE)
        self.window.show()
        self.widget.enter()

    def close(self):
        self.widget.exit()
        self.widget.cleanup()
        for box in self.window.findChildren(widgets.qMRMLNodeComboBox):
            box.blockSignals(True)
            box.setMRMLScene(None)
        self.window.close()

    def __getitem__(self, name):
        found = self.window.findChild(QtWidgets.QWidget, name)
        assert found is not None, name
        return found

    def text(self, name):
        widget = self[name]
        if isinstance(widget, widgets.qMRMLNodeComboBox):
            return widget.box.currentText()
        return widget.currentText() if isinstance(widget, QtWidgets.QComboBox) else widget.text()

    def usable(self, name):
        return self[name].isVisible() and self[name].isEnabled()

    def is_in_view(self, name):
        """Whether all of a widget could be seen in Slicer without scrolling."""
        corner = self[name].mapTo(self.window, self[name].rect().bottomRight())
        return self[name].isVisible() and corner.x() < PANEL_SIZE[0] and corner.y() < PANEL_SIZE[1]

    def open_sections(self):
        for section in self.window.findChildren(widgets.ctkCollapsibleButton):
            section.setProperty("collapsed", False)

    def click(self, name, *, wait=True):
        assert self.usable(name), f"{name} can't be clicked; the status is: {self.text('status')}"
        near_its_left = QtCore.QPoint(8, self[name].height() // 2)
        QtTest.QTest.mouseClick(self[name], QtCore.Qt.LeftButton, pos=near_its_left)
        if wait:
            self.wait()

    def press(self, keys):
        """Type on the keyboard, into whatever has the focus."""
        self.window.activateWindow()
        assert QtTest.QTest.qWaitForWindowActive(self.window)
        for key in keys:
            QtTest.QTest.keyClick(
                self.window.focusWidget() or self.window, QtCore.Qt.Key_Return if key == "\n" else key
            )

    def rows(self, name):
        table = self[name]
        return [[table.item(r, c).text() for c in range(table.columnCount())] for r in range(table.rowCount())]

    def click_row(self, name, row):
        assert self.usable(name), name
        middle = self[name].visualItemRect(self[name].item(row, 0)).center()
        QtTest.QTest.mouseClick(self[name].viewport(), QtCore.Qt.LeftButton, pos=middle)
        self.wait()

    def pick(self, name, text):
        """Choose the entry of a combo box that contains `text`."""
        assert self.usable(name), name
        box = getattr(self[name], "box", self[name])
        index = box.findText(text, QtCore.Qt.MatchContains)
        assert index >= 0, [box.itemText(n) for n in range(box.count())]
        box.setCurrentIndex(index)
        box.activated.emit(index)
        self.wait()

    @staticmethod
    def _is_idle():
        """A running task has a timer too, so this covers the jobs of every panel and those in the background."""
        QtWidgets.QApplication.processEvents()
        return not widgets.QTimer.any_is_due()

    def wait(self, until=None):
        """Run the event loop until no job is left and timers have fired, or until a condition holds."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (until or self._is_idle)():
            assert time.monotonic() < deadline, self.text("status")
            time.sleep(0.01)
            QtWidgets.QApplication.processEvents()
