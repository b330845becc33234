"""How long the Segment panel keeps a user waiting, on a 1 mm case, in the Slicer that `PREPABLATION_SLICER` names.

python -m benchmarks.panel [CASE_FOLDER]
"""

import sys
from pathlib import Path

from slicer_application.driver import started
from support.real_data import DATA
from tabulate import tabulate

# Notes when the panel's task starts and ends, as the driver's own waiting is too coarse.
TIME_THE_TASKS = """
    runner = slicer.util.getModuleWidget("PrepAblationSegment").panel.runner
    marks = []
    for name in ("segment", "save", "report"):
        button = slicer.util.mainWindow().findChild(qt.QPushButton, name)
        button.pressed.connect(lambda: marks.append(time.monotonic()))
    runner.after_each_task.append(lambda: marks.append(time.monotonic()))
"""


def paint(app):
    app.press("1")
    x, y = app.ask("on_screen(slicer.app.layoutManager().sliceWidget('Red').sliceView(), qt.QPoint(280, 200))")
    app.desktop.drag((x, y), (x + 40, y))
    app.wait()


def main(app, folder):
    scans = [str(path) for path in sorted(folder.glob("*.nii.gz")) if "seg" not in path.name]
    app.ask(f"[slicer.util.loadVolume(path) for path in {scans!r}]")
    app.open_module("PrepAblationSegment")
    app.ask(TIME_THE_TASKS)
    actions = {
        "Segment, and show the result": lambda: app.click("segment"),
        "Flip the sequence": lambda: app.press("s"),
        "Open the editor": lambda: app.click("correct"),
        "A stroke of the brush": lambda: paint(app),
        "Drop": lambda: app.click("drop_lesion"),
        "Undo": lambda: app.click("UndoButton"),
        "Save": lambda: app.click("save"),
        "Report, straight after that": lambda: app.click("report"),
    }
    rows = []
    for name, action in actions.items():
        app.ask("marks.clear()\nlongest_freeze()")
        action()
        rows.append([name, app.ask("marks[-1] - marks[0] if marks else None"), app.ask("longest_freeze()")])
    print(tabulate(rows, ["", "seconds until done", "longest freeze"], floatfmt=".2f"))


if __name__ == "__main__":
    with started() as application:
        main(application, Path(sys.argv[1]) if sys.argv[1:] else min((DATA / "glioma_1mm").glob("*/")))
