"""The host and a search of the source both catch Qt calls that PythonQt treats differently."""

import ast
import re
import sys

import pytest
import slicer
from PySide6 import QtCore, QtWidgets
from slicer_host import strict
from slicer_host.application import DIALOGS
from support.real_data import REPOSITORY

SLICER_FACING = [*(REPOSITORY / "SlicerPrepAblation" / "bridge").rglob("*.py"), *(REPOSITORY / "Modules").rglob("*.py")]


def unlike_calls(source):
    """Uses of Qt that aren't known to behave alike, even in lines that no test reaches."""
    qt = sys.modules["qt"]
    kinds = [getattr(QtWidgets, name) for name in vars(qt) if name.startswith("Q") and hasattr(QtWidgets, name)]
    # What is no QObject has getters that are calls in both bindings.
    kinds = [kind for kind in kinds if issubclass(kind, QtCore.QObject)]
    properties = set().union(*map(strict.properties_of, kinds))
    alike = {*" ".join(strict.ALIKE.values()).split(), *DIALOGS}
    # Our own names are in snake case, so a Qt member in camel case can only be Qt's.
    members = {name for kind in kinds for name in dir(kind) if re.match("[a-z]+[A-Z]", name)} - alike
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(value=ast.Name("qt"), attr=name) if not hasattr(qt, name):
                yield ast.unparse(node)
            case ast.Attribute(value=owner, attr=name) if name in members and ast.unparse(owner) != "slicer.util":
                yield ast.unparse(node)
            case ast.Attribute(value=owner, attr=name, ctx=ast.Store()) if name in properties:
                if ast.unparse(owner) != "self":
                    yield ast.unparse(node)
            case ast.Call(func=ast.Attribute(attr=name), args=[], keywords=[]) if name in properties:
                yield ast.unparse(node)
            case ast.Call(func=ast.Attribute(attr="connect"), args=[_, _]):
                yield ast.unparse(node)
            case ast.Call(func=ast.Attribute(value=ast.Name("qt" | "ctk")), keywords=[_, *_]):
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
        "qt.QLabel().text()",
        "qt.QLabel(text='a')",
    ],
)
def test_a_differing_call_is_caught(host, line):
    with pytest.raises((AttributeError, TypeError)):
        exec(line, {"qt": sys.modules["qt"]})
    assert strict.violations.pop()
    assert list(unlike_calls(line))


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
    node.AddObserver("ModifiedEvent", lambda *_: [].pop())
    button.click()
    node.Modified()
    assert [type(strict.violations.pop()) for _ in range(2)] == [IndexError, ZeroDivisionError]


def test_no_throwaway_variable_hides_the_translator():
    for path in SLICER_FACING:
        for node in ast.walk(ast.parse(path.read_bytes())):
            is_assigned = isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id == "_"
            assert not is_assigned, path.name
            assert getattr(node, "arg", None) != "_", path.name
