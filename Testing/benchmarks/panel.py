"""How long the Segment panel keeps a user waiting, in the Slicer that `PREPABLATION_SLICER` names.

python -m benchmarks.panel [CASE_FOLDER]

The case, by default the raw study, is segmented twice from loaded volumes, and by the command in Slicer's own Python.
"""

import subprocess
import sys
import time
from pathlib import Path

from slicer_application.driver import started
from support.real_data import DATA, REPOSITORY
from tabulate import tabulate

RAW = DATA / "heads" / "glioma_tcga_fg_6692"
SEQUENCES = ("t1", "t1ce", "t2", "flair")
# The time that a user takes to choose a study, in which the worker starts or finishes the last report.
CHOOSING_SECONDS = 5
# Notes each click, and the end of each task, as the driver's own waiting is too coarse. A task that shows a mask ends
# only once the views have been drawn with it.
TIME_THE_TASKS = """
    runner = slicer.util.getModuleWidget("PrepAblationSegment").panel.runner
    marks = []
    for name in ("segment", "save", "report"):
        button = slicer.util.mainWindow().findChild(qt.QPushButton, name)
        button.released.connect(lambda: marks.append(time.monotonic()))
    runner.after_each_task.append(lambda: (slicer.util.forceRenderAllViews(), marks.append(time.monotonic())))
"""


def paint(app):
    app.press("1")
    x, y = app.ask("on_screen(slicer.app.layoutManager().sliceWidget('Red').sliceView(), qt.QPoint(280, 200))")
    app.desktop.drag((x, y), (x + 40, y))
    app.wait()


def segment(app, scans):
    """Load the scans into an empty scene, and click Segment."""
    app.close_scene()
    app.ask(f"[slicer.util.loadVolume(path) for path in {list(map(str, scans.values()))!r}]")
    time.sleep(CHOOSING_SECONDS)
    app.ask("marks.clear()\nlongest_freeze()")
    app.click("segment")
    assert app.ask("masks_in_views()"), app.text("status")


def command_seconds(app, scans):
    """The time of the whole command, with its start-up and report."""
    python = app.ask("__import__('shutil').which('PythonSlicer')")
    named = [f"--{sequence}={path}" for sequence, path in scans.items()]
    command = [python, "-m", "SlicerPrepAblation", "segment", *named, "--case=case", f"--output={app.home / 'out'}"]
    time.sleep(CHOOSING_SECONDS)
    started_at = time.perf_counter()
    subprocess.run(command, cwd=REPOSITORY, env=app.desktop.environment, capture_output=True, check=True)
    return time.perf_counter() - started_at


def main(app, folder):
    scans = {sequence: path for sequence in SEQUENCES if (path := folder / f"{sequence}.nii.gz").exists()}
    app.open_module("PrepAblationSegment")
    app.ask(TIME_THE_TASKS)
    actions = {
        "From the click to the mask, first study": lambda: segment(app, scans),
        "From the click to the mask, second study": lambda: segment(app, scans),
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
    rows.insert(0, ["The segment command", command_seconds(app, scans), None])
    print(tabulate(rows, ["", "seconds until done", "longest freeze"], floatfmt=".2f"))


if __name__ == "__main__":
    with started() as application:
        main(application, Path(sys.argv[1]).resolve() if sys.argv[1:] else RAW)
