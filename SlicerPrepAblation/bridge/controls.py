"""Small Qt helpers. They use only calls that PythonQt and PySide treat alike, as the developers' manual asks."""

import html
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import ctk
import qt
import slicer
from slicer.i18n import tr as _

from SlicerPrepAblation.core.errors import InputError

Widget = Any


def described(widget: Widget, name: str, tool_tip: str) -> Widget:
    """Give a widget its object name and tool tip, and return it."""
    widget.setObjectName(name)
    widget.setToolTip(tool_tip)
    return widget


def text_label(name: str) -> Widget:
    """A label that wraps, and shows users' text as text even if it looks like markup."""
    label = qt.QLabel()
    label.setObjectName(name)
    label.setTextFormat(qt.Qt.PlainText)
    label.setWordWrap(True)
    label.setMinimumWidth(1)  # A long path must not widen the panel.
    return label


def show_text(label: Widget, text: str) -> None:
    """Set a label's text, and hide the label while it has none."""
    label.setText(text)
    label.setVisible(bool(text))


def combo_box(name: str, tool_tip: str) -> Widget:
    """A combo box that doesn't widen the panel to fit its longest entry."""
    box = described(qt.QComboBox(), name, tool_tip)
    box.setSizeAdjustPolicy(qt.QComboBox.AdjustToMinimumContentsLengthWithIcon)
    return box


def node_box(name: str, tool_tip: str, node_class: str) -> Widget:
    """A list of the scene's nodes of exactly one class, which starts empty and can't add or remove any."""
    box = described(slicer.qMRMLNodeComboBox(), name, tool_tip)
    box.setProperty("nodeTypes", [node_class])
    box.setProperty("noneEnabled", True)
    for option in ("addEnabled", "removeEnabled", "selectNodeUponCreation", "showChildNodeTypes"):
        box.setProperty(option, False)
    return box


def plain_tool_tip(text: str) -> str:
    """Escape users' text for a tool tip, which Qt would read as markup."""
    return f"<p>{html.escape(text)}</p>"


def fill(box: Widget, entries: Iterable[tuple[str, str]], chosen: str = "") -> None:
    """Replace a combo box's (text, key) entries and choose one, without a signal."""
    box.blockSignals(True)
    box.clear()
    for text, key in entries:
        box.addItem(text, key)
    choose(box, chosen)


def choose(box: Widget, key: str) -> None:
    """Choose a combo box's entry, or else its first, without a signal."""
    box.blockSignals(True)
    box.setCurrentIndex(max(box.findData(key), 0))
    box.blockSignals(False)


def chosen_key(box: Widget) -> str:
    """The key of a combo box's current entry; empty if it has none."""
    return box.itemData(box.property("currentIndex")) or ""


def row(*widgets: Widget, stretch_first: bool = False) -> Widget:
    """A container with these widgets side by side."""
    container = qt.QWidget()
    layout = qt.QHBoxLayout(container)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget, int(widget is widgets[0] and stretch_first))
    return container


def form() -> tuple[Widget, Widget]:
    """A plain container and its form layout."""
    container = qt.QWidget()
    layout = qt.QFormLayout(container)
    layout.setContentsMargins(0, 0, 0, 0)
    return container, layout


def section(title: str, content: Widget, *, collapsed: bool = False) -> Widget:
    """A collapsible frame around `content`."""
    frame = ctk.ctkCollapsibleButton()
    frame.setText(title)
    qt.QVBoxLayout(frame).addWidget(content)
    frame.setProperty("collapsed", collapsed)
    return frame


def timer(interval_ms: int, on_timeout: Callable[[], None], *, once: bool = False) -> Widget:
    """A timer that is not yet started. The caller has to keep a reference to it."""
    clock = qt.QTimer()
    clock.setInterval(interval_ms)
    clock.setSingleShot(once)
    clock.timeout.connect(on_timeout)
    return clock


def ask_for_folder(parent: Widget, title: str, start: Path) -> Path | None:
    """Show a dialog for choosing a folder; `None` if the user cancels it."""
    chosen = qt.QFileDialog.getExistingDirectory(parent, title, str(start))
    return Path(chosen) if chosen else None


def ask_for_file(
    parent: Widget, title: str, kind: str, suffixes: Iterable[str], *, to_save: bool = False
) -> Path | None:
    """Show a dialog for choosing a file with one of these suffixes; `None` if the user cancels it."""
    ask = qt.QFileDialog.getSaveFileName if to_save else qt.QFileDialog.getOpenFileName
    chosen = ask(parent, title, str(Path.home()), f"{kind} ({' '.join(f'*{suffix}' for suffix in suffixes)})")
    return Path(chosen) if chosen else None


def column(*widgets: Widget) -> Widget:
    """A container with these widgets one under another."""
    container = qt.QWidget()
    layout = qt.QVBoxLayout(container)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget)
    return container


def page(*widgets: Widget) -> Widget:
    """A column whose widgets stay at the top, however tall it is made."""
    container = column(*widgets)
    container.layout().addStretch(1)
    return container


def scrolling(content: Widget, height: int = 0) -> Widget:
    """A frame of this height, or else of the room that it is given, which scrolls if `content` is taller."""
    area = qt.QScrollArea()
    area.setProperty("frameShape", "NoFrame")
    area.setProperty("widgetResizable", True)
    if height:
        area.setFixedHeight(height)
    else:
        area.setSizePolicy(qt.QSizePolicy.Preferred, qt.QSizePolicy.Ignored)
    area.setWidget(content)
    return area


def check_box(text: str, name: str, tool_tip: str, *, checked: bool = False) -> Widget:
    """A check box with an object name and a tool tip."""
    box = described(qt.QCheckBox(text), name, tool_tip)
    box.setChecked(checked)
    return box


def text_box(name: str, tool_tip: str, hint: str) -> Widget:
    """A line of text to edit, which shows `hint` while it is empty."""
    box = described(qt.QLineEdit(), name, tool_tip)
    box.setPlaceholderText(hint)
    return box


def shortcut(owner: Widget, key: str) -> Widget:
    """A key that works anywhere in Slicer while `owner` is shown and enabled, and only once if it is held down."""
    made = qt.QShortcut(owner)
    made.setKey(qt.QKeySequence(key))
    made.setContext(qt.Qt.ApplicationShortcut)
    made.setAutoRepeat(False)
    return made


def number_box(name: str, tool_tip: str, value: float, limits: tuple[float, float], decimals: int) -> Widget:
    """A spin box for a number between two limits."""
    box = described(qt.QDoubleSpinBox(), name, tool_tip)
    box.setDecimals(decimals)
    box.setRange(*limits)
    box.setValue(value)
    return box


def table(name: str, tool_tip: str) -> Widget:
    """A table to read and to pick rows from."""
    view = described(qt.QTableWidget(), name, tool_tip)
    view.setEditTriggers(qt.QAbstractItemView.NoEditTriggers)
    view.setSelectionBehavior(qt.QAbstractItemView.SelectRows)
    view.setProperty("minimumHeight", 220)
    view.verticalHeader().setVisible(False)
    return view


def short_table(name: str, tool_tip: str, height: int) -> Widget:
    """A table of this height, with rows that lie close together."""
    view = table(name, tool_tip)
    view.setFixedHeight(height)
    view.verticalHeader().setProperty("defaultSectionSize", 21)
    return view


def fill_table(view: Widget, headers: list[str], rows: list[list[str]]) -> None:
    """Replace a table's content."""
    view.setColumnCount(len(headers))
    view.setRowCount(len(rows))
    view.setHorizontalHeaderLabels(headers)
    for number, cells in enumerate(rows):
        for position, text in enumerate(cells):
            view.setItem(number, position, qt.QTableWidgetItem(text))
    view.resizeColumnsToContents()


def open_file(path: Path) -> None:
    """Open a file in the system's program for it, which must not inherit Slicer's library paths."""
    opener = {"win32": "explorer", "darwin": "open"}.get(sys.platform, "xdg-open")
    try:
        subprocess.Popen([opener, str(path.absolute())], env=slicer.util.startupEnvironment(), start_new_session=True)
    except OSError as error:
        raise InputError(_("No program could be started for it. Open {path} yourself.").format(path=path)) from error
