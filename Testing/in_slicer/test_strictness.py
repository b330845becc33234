"""The host and a search of the source both catch Qt calls that PythonQt treats differently."""

import ast
import sys

import pytest
import slicer
from PySide6 import QtWidgets
from slicer_host import strict, widgets
from support.real_data import REPOSITORY

SLICER_FACING = [*(REPOSITORY / "SlicerPrepAblation" / "bridge").rglob("*.py"), *(REPOSITORY / "Modules").rglob("*.py")]
# Qt's names that are also ours, or Python's, on objects that are no widgets.
ALSO_OURS = set("close exit files find layout model open parent row show size text update widget".split())


def unlike_calls(source):
    """Uses of any Qt member that isn't known to behave alike, even in lines that no test reaches."""
    qt = sys.modules["qt"]
    kinds = [*(getattr(QtWidgets, name, object) for name in vars(qt)), widgets.qMRMLSegmentEditorWidget]
    allowed = {*" ".join(strict.ALIKE.values()).split(), "connect", "getExistingDirectory", "fromLocalFile"}
    allowed |= {*widgets.qMRMLSegmentEditorWidget.EXPOSED.split(), *vars(qt.QComboBox), *ALSO_OURS}
    unlike = {name for kind in kinds for name in dir(kind) if not name.startswith("_")} - allowed
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute):
            owner = ast.unparse(node.value)
            if (node.attr in unlike and not owner.startswith(("self.parent", "re"))) or (owner == "qt" and not hasattr(qt, node.attr)):
                yield ast.unparse(node)
        elif isinstance(node, ast.Call):
            called = ast.unparse(node.func)
            if (called.endswith(".connect") and len(node.args) != 1) or (called.startswith(("qt.", "ctk.")) and node.keywords):
                yield ast.unparse(node)


def test_the_product_uses_no_qt_call_that_differs_and_knows_nothing_of_the_host(host):
    sources = {path.name: path.read_text(encoding="utf-8") for path in SLICER_FACING}
    assert [(name, call) for name, source in sources.items() for call in unlike_calls(source)] == []
    assert not [name for name, source in sources.items() if "slicer_host" in source or "import PySide" in source]


@pytest.mark.parametrize(
    "line",
    [
        "qt.QComboBox().currentIndex()",
        "qt.QPushButton().enabled = False",
        "qt.QPushButton().connect('clicked()', print)",
        "qt.QLabel(text='a')",
    ],
)
def test_a_differing_call_is_caught(host, line):
    with pytest.raises((AttributeError, TypeError)):
        exec(line, {"qt": sys.modules["qt"]})
    assert strict.violations.pop()
    assert list(unlike_calls(line)) or "enabled" in line


@pytest.mark.parametrize(
    "line",
    [
        "qt.QLabel().setText(None)",
        "qt.QLabel().property('txet')",
        "slicer.qMRMLNodeComboBox().setNodeTypes([])",
        "slicer.dicomDatabase.seriesForPatient('1')",
        "qt.QPushButton().clicked.connect(lambda key='a': key)",
    ],
)
def test_what_the_real_classes_lack_is_caught(host, line):
    with pytest.raises((AttributeError, TypeError)):
        exec(line, {"qt": sys.modules["qt"], "slicer": slicer})
    assert strict.violations.pop()


def test_exceptions_in_slots_and_observers_are_caught(host):
    button, node = QtWidgets.QPushButton(), slicer.vtkMRMLScalarVolumeNode()
    button.clicked.connect(lambda: 1 / 0)
    node.AddObserver("ModifiedEvent", lambda *_: [][0])
    button.click()
    node.Modified()
    assert [type(strict.violations.pop()) for _ in range(2)] == [IndexError, ZeroDivisionError]
