"""Correcting by clicks with the real mouse: in the Segment panel, and in Slicer's Segment Editor module."""

import numpy as np

RESULT = "slicer.util.getModuleWidget('PrepAblationSegment').panel._reviewing.result"
CLICKS = f"[one.segment for one in sys.modules['PrepAblationSegmentLib.click_history'].clicks_of({RESULT}.node)]"


def counts(app):
    """The voxels of each label."""
    return np.array(app.ask(f"np.bincount({RESULT}.mask().labels.ravel(), minlength=4).tolist()"))


def answered(app):
    app.settle()
    app.until("not sys.modules['PrepAblationSegmentLib.clicking']._running")
    app.settle()


def inside(app, value, view):
    """Bring the middle of a label into the views, and return where it is on the screen."""
    place = app.ask(f"""
        from SlicerPrepAblation.bridge import nodes, views
        from SlicerPrepAblation.core.shapes import deepest_voxel
        mask = {RESULT}.mask()
        place = nodes.world_position({RESULT}.reference, deepest_voxel(mask.labels == {value}, mask.grid.spacing_mm))
        views.go_to(place)
        place
    """)
    app.settle()
    return app.ask(f"in_slice({view!r}, {place})")


def test_clicks_and_strokes_correct_the_mask_one_undo_step_each(app):
    app.open_module("PrepAblationSegment")
    app.ask("slicer.util.getModuleLogic('PrepAblationSegment').load_sample() and None")
    app.wait()
    app.click("segment")
    app.until("widget('correct')")
    app.wait()
    automatic = counts(app)

    app.pick("click_segment", "Background")
    answered(app)
    app.desktop.click(inside(app, 2, "Green"))
    answered(app)
    removed = counts(app)
    assert removed[2] < automatic[2] - 20

    app.pick("click_segment", "Enhancing")
    x, y = inside(app, 1, "Red")
    app.desktop.drag((x - 15, y), (x + 15, y))
    answered(app)
    assert counts(app)[3] > removed[3] + 20
    assert app.ask(CLICKS)[:3] == ["background", "enhancing", "enhancing"]
    app.click("UndoButton")
    assert (counts(app).tolist(), app.ask(CLICKS)) == (removed.tolist(), ["background"])

    app.open_module("SegmentEditor")
    app.click("PrepAblation clicks")
    answered(app)
    app.desktop.do("keydown", "ctrl")
    app.desktop.click(inside(app, 2, "Yellow"))
    app.desktop.do("keyup", "ctrl")
    answered(app)
    assert counts(app)[2] < removed[2] - 20

    app.open_module("PrepAblationSegment")
    app.click("save")
    record = f"json.loads(({RESULT}.saved_folder / 'result.json').read_text())['correction']['clicks']"
    assert [click["segment"] for click in app.ask(record)] == ["background", "background"]
