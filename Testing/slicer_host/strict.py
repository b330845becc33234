"""What the product may see of a Qt object: only what PythonQt exposes too, and treats alike.

Breaking a rule raises, and is also recorded, because the product might catch the exception.
"""

import enum
import functools
import inspect

from PySide6 import QtCore

violations = []

# Slots and plain methods. Reading or writing a Qt property through its accessor is left out unless both bindings
# have it, and so is every overloaded signal but the combo box's, whose first form is the same in both.
ALIKE = {
    "QObject": "blockSignals property setObjectName setProperty",
    "QWidget": (
        "clearFocus layout setEnabled setFixedHeight setFixedWidth setMinimumWidth setSizePolicy setStyleSheet "
        "setToolTip setVisible"
    ),
    "QLabel": "setText setTextFormat setWordWrap",
    "QAbstractButton": "clicked isChecked setCheckable setChecked setText",
    "QComboBox": "activated addItem clear currentIndexChanged findData itemData setCurrentIndex setSizeAdjustPolicy",
    "QDoubleSpinBox": "setDecimals setRange setSuffix setValue valueChanged",
    "QLineEdit": "returnPressed setPlaceholderText setText textEdited",
    "QShortcut": "activated setAutoRepeat setContext setEnabled setKey",
    "QPlainTextEdit": "setPlainText toPlainText",
    "QAbstractItemView": "setEditTriggers setSelectionBehavior",
    "QTableView": "resizeColumnsToContents selectRow verticalHeader",
    "QTableWidget": "cellClicked currentRow setColumnCount setHorizontalHeaderLabels setItem setRowCount",
    "QProgressBar": "setRange setTextVisible setValue",
    "QLayout": "addWidget setContentsMargins setSpacing",
    "QBoxLayout": "addStretch insertWidget",
    "QScrollArea": "setWidget",
    "QAction": "setVisible triggered",
    "QFormLayout": "addRow labelForField",
    "QTimer": "isActive setInterval setSingleShot start stop timeout",
    "QSettings": "setValue value",
}
_TEXT_ONLY = (
    "setText",
    "setToolTip",
    "addItem",
    "findData",
    "setObjectName",
    "setCurrentNodeID",
    "setPlainText",
    "setPlaceholderText",
    "QTableWidgetItem",
)
_FLAGS_ONLY = ("setEnabled", "setVisible", "setChecked")


@functools.cache
def properties_of(kind):
    return {kind.staticMetaObject.property(n).name() for n in range(kind.staticMetaObject.propertyCount())}


def refuse(error):
    violations.append(error)
    raise error


class Strict:
    """A view of a Qt object or stand-in. A stand-in lists the names that its real class exposes in `EXPOSED`."""

    def __init__(self, real):
        object.__setattr__(self, "_real", real)

    def __getattr__(self, name):
        kinds = type(self._real).__mro__
        allowed = " ".join(vars(kind).get("EXPOSED", ALIKE.get(kind.__name__, "")) for kind in kinds).split()
        if name not in allowed:
            refuse(AttributeError(f"{type(self._real).__name__}.{name} is not known to work under PythonQt"))
        member = getattr(self._real, name)
        if isinstance(member, QtCore.SignalInstance):
            return _Signal(member)
        return checked(member, name, self._real) if callable(member) else member

    def __setattr__(self, name, value):
        refuse(AttributeError(f"assigning {name} does nothing under PySide, or fails under PythonQt"))


class _Signal:
    def __init__(self, signal):
        self._signal = signal

    def connect(self, slot):
        """PythonQt fills a slot's defaults with the signal's arguments, so there must be none."""
        if any(p.default is not p.empty for p in inspect.signature(slot).parameters.values()):
            refuse(TypeError(f"{slot} has defaults, which PythonQt would overwrite"))
        self._signal.connect(slot)


def checked(function, name, owner=None):
    def call(*arguments, **keywords):
        if keywords:
            refuse(TypeError(f"PythonQt takes no keyword arguments: {name}"))
        if name in _TEXT_ONLY and not all(type(argument) is str for argument in arguments):
            refuse(TypeError(f"{name} needs plain strings, not {arguments}"))
        if name in _FLAGS_ONLY and type(arguments[0]) is not bool:
            refuse(TypeError(f"{name} needs a bool, not {arguments}"))
        if name in ("property", "setProperty") and arguments[0] not in properties_of(type(owner)):
            refuse(AttributeError(f"{type(owner).__name__} has no property {arguments[0]}"))
        result = function(*map(real, arguments))
        return Strict(result) if isinstance(result, QtCore.QObject) else result

    return call


class StrictClass:
    """A class that makes strict objects, and has only the enum values and static functions that are named."""

    def __init__(self, kind, **statics):
        self._kind = kind
        for name, value in statics.items():
            setattr(self, name, value if isinstance(value, enum.Enum) else checked(value, name))

    def __call__(self, *arguments, **keywords):
        made = checked(self._kind, self._kind.__name__)(*arguments, **keywords)
        return made if isinstance(made, Strict) else Strict(made)


def real(value):
    return value._real if isinstance(value, Strict) else value
