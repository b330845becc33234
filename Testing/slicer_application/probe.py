"""Runs inside Slicer. It answers the tests' questions, which come as files, and notes how long the window freezes."""

import json
import os
import sys
import time
import traceback
from pathlib import Path

import numpy as np
import qt
import slicer
import vtk

MAILBOX = Path(os.environ["PREPABLATION_MAILBOX"])
watch = {"last": time.thread_time(), "longest": 0.0}
errors = []


def widget(name):
    """The visible widget with this object name or text, in the topmost window."""
    top = qt.QApplication.activePopupWidget() or qt.QApplication.activeModalWidget() or slicer.util.mainWindow()
    found = top.findChildren(qt.QWidget, name) or [
        b for b in top.findChildren(qt.QAbstractButton) if name in b.text.replace("&", "")
    ]
    return next((one for one in found if one.isVisible()), None)


def on_screen(owner, point):
    place = owner.mapToGlobal(point)
    return [place.x(), place.y()]


def where(name):
    """A point to click. A check box takes clicks only over its text."""
    one = widget(name)
    return on_screen(one, qt.QPoint(10 if one.inherits("QCheckBox") else one.width // 2, one.height // 2))


def is_in_view(name):
    """Whether all of a widget can be seen without scrolling."""
    one = widget(name)
    return one is not None and one.visibleRegion().boundingRect() == one.rect


def text(name):
    one = widget(name)
    if one is not None and one.inherits("qMRMLNodeComboBox"):
        return one.currentNode().GetName() if one.currentNode() else "None"
    return None if one is None else one.currentText if one.inherits("QComboBox") else one.text


def entry(wanted):
    """Where an entry of the open menu or list is."""
    popup = qt.QApplication.activePopupWidget()
    if popup.inherits("QMenu"):
        action = next(one for one in popup.actions() if wanted in one.text and one.visible)
        return on_screen(popup, popup.actionGeometry(action).center())
    return row(popup.findChild(qt.QAbstractItemView), wanted)


def row(view, wanted):
    """Where the first cell with this text is, in a list, table or tree."""
    model, parents = view.selectionModel().model, [view.rootIndex()]
    while parents:
        parent = parents.pop(0)
        for index in (
            model.index(number, column, parent)
            for number in range(model.rowCount(parent))
            for column in range(model.columnCount(parent))
        ):
            if wanted in str(index.data() or "") and not view.visualRect(index).isEmpty():
                view.scrollTo(index)
                return on_screen(view.viewport(), view.visualRect(index).intersected(view.viewport().rect).center())
            parents += [index] * (index.column() == 0)
    raise LookupError(wanted)


def in_slice(name, ras):
    """Where a point of the patient is in a slice view."""
    view = slicer.app.layoutManager().sliceWidget(name)
    x, y = np.linalg.solve(slicer.util.arrayFromVTKMatrix(view.mrmlSliceNode().GetXYToRAS()), [*ras, 1])[:2]
    return on_screen(view.sliceView(), qt.QPoint(round(x), view.sliceView().height - round(y)))


def scans_in_views():
    layout = slicer.app.layoutManager()
    views = [view for view in map(layout.sliceWidget, layout.sliceViewNames()) if view.isVisible()]
    shown = (view.sliceLogic().GetBackgroundLayer().GetVolumeNode() for view in views)
    return [volume and volume.GetName() for volume in shown]


def masks_in_views():
    return [
        one.GetName() for one in slicer.util.getNodesByClass("vtkMRMLSegmentationNode") if one.GetDisplayVisibility()
    ]


def coloured_pixels(name):
    """How many pixels of a slice view, or of the 3D view for no name, are far from grey and from its blue backdrop."""
    layout = slicer.app.layoutManager()
    view = layout.sliceWidget(name).sliceView() if name else layout.threeDWidget(0).threeDView()
    grab = vtk.vtkWindowToImageFilter()
    grab.SetInput(view.renderWindow())
    grab.ShouldRerenderOff()
    grab.Update()
    red, _, blue = vtk.util.numpy_support.vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars()).T[:3].astype(int)
    return int(np.count_nonzero(red > blue + 20))


def longest_freeze():
    """The most processor time that the window has spent at one go since this was last asked, in seconds."""
    longest, watch["longest"] = watch["longest"], 0.0
    return longest


def answer():
    watch["longest"] = max(watch["longest"], time.thread_time() - watch["last"])
    if (request := MAILBOX / "request").exists():
        code = request.read_text(encoding="utf-8")
        request.unlink()
        try:
            *statements, last = code.splitlines()
            exec("\n".join(statements), globals())
            reply = {"value": eval(last, globals())}
        except Exception:
            reply = {"error": traceback.format_exc()}
        (MAILBOX / "draft").write_text(json.dumps(reply, default=str))
        (MAILBOX / "draft").replace(MAILBOX / "reply")
    watch["last"] = time.thread_time()


def note_error(*error):
    errors.append("".join(traceback.format_exception(*error)))
    sys.__excepthook__(*error)


sys.excepthook = note_error
probe_timer = qt.QTimer()
probe_timer.timeout.connect(answer)
probe_timer.start(20)
