"""The time from a click of the mouse to the redrawn views, in the Slicer that `PREPABLATION_SLICER` names.

python -m benchmarks.click_speed [CASE_FOLDER]

The clicks add and remove oedema, in turn, along the edge of the mask of the raw study or of another case.
"""

import sys
import time
from pathlib import Path

import numpy as np
from slicer_application.driver import started

from benchmarks.panel import RAW, SEQUENCES, segment

CLICKS = 8
TIME_THE_CLICKS = """
    from PrepAblationSegmentLib import clicking
    from SlicerPrepAblation.bridge import nodes, views
    from SlicerPrepAblation.core.shapes import dilated, outline
    result, start = slicer.util.getModuleWidget("PrepAblationSegment").panel._reviewing.result, clicking.start
    now = lambda: marks.append((time.monotonic(), time.thread_time()))
    clicking.start = lambda task: (now(), start(task))
    clicking.listeners.append(lambda *_: (slicer.util.forceRenderAllViews(), now()))
"""
NEXT_PLACE = """
    inside = result.mask().labels > 0
    edge = np.argwhere(outline(dilated(inside, 3)) if {adds} else outline(inside, 3) & ~outline(inside, 2))
    place = nodes.world_position(result.reference, edge[np.random.default_rng({seed}).integers(len(edge))].tolist())
    views.go_to(place)
    place
"""


def main(app, folder):
    app.open_module("PrepAblationSegment")
    app.ask("marks = []\nNone")
    segment(app, {sequence: path for sequence in SEQUENCES if (path := folder / f"{sequence}.nii.gz").exists()})
    app.ask(TIME_THE_CLICKS)
    seconds = []
    for number in range(CLICKS):
        app.pick("click_segment", "Background" if number % 2 else "edema")
        place = app.ask(NEXT_PLACE.format(adds=not number % 2, seed=number))
        app.until("not clicking._running")
        time.sleep(1)
        app.desktop.click(app.ask(f"marks.clear()\nin_slice('Red', {place})"))
        app.until("len(marks) > 1")
        seconds.append(np.ptp(app.ask("marks"), axis=0))
    elapsed, in_window = np.transpose(seconds)
    print(f"From the click to the redrawn views: median {np.median(elapsed):.2f} s, longest {elapsed.max():.2f} s")
    print(f"Processor time of Slicer's own thread in that: median {np.median(in_window):.2f} s")


if __name__ == "__main__":
    with started() as application:
        main(application, Path(sys.argv[1]).resolve() if sys.argv[1:] else RAW)
