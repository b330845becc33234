"""The pictures of one change: where it lies, and close-ups of the earlier scan, the later one and their difference."""

import numpy as np

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.core.shapes import dilated
from SlicerPrepAblation.evaluation.calipers import slicing
from SlicerPrepAblation.preprocessing.visit_pair import VisitPair
from SlicerPrepAblation.reports.slices import Canvas, Picture, slice_grid
from SlicerPrepAblation.results.follow_up import Kind

COLOURS: dict[Kind, tuple[int, int, int]] = {
    "new": (230, 75, 53),
    "grown": (230, 159, 0),
    "shrunk": (86, 180, 233),
    "gone": (86, 180, 233),
}
# A close-up has about three pixels to the millimetre, up to this many.
MAX_PIXELS = 240
CLOSE_UP_MM, HEAD_MM = 50, 200
# In multiples of normal tissue's signal.
WINDOW, DIFFERENCE_WINDOW = (0.15, 1.9), 0.5


def change_pictures(
    scans: VisitPair, sequence: Sequence, inside: np.ndarray, grid: Grid, point_mm: np.ndarray, kind: Kind
) -> list[Picture]:
    """Draw the slice through a point of the change `inside`. The two close-ups have one window, and no outline."""
    own = scans.later.scans[sequence]
    axes, plane, shape = own.grid.axes, slicing(own.grid)[1], grid.image(inside.astype(np.float32))

    def in_slice(position_mm: np.ndarray) -> np.ndarray:
        across = axes[:, slicing(own.grid)[0]]
        return position_mm + across * (across @ (point_mm - position_mm))

    side_mm = max(CLOSE_UP_MM, 1.4 * grid.extent_mm.max())
    pixels = min(round(3 * side_mm), MAX_PIXELS)
    whole = slice_grid(axes, plane, in_slice(own.brain_points_mm[::20].mean(axis=0)), HEAD_MM, pixels)
    close = slice_grid(axes, plane, in_slice(grid.corners_mm().mean(axis=0)), side_mm, pixels)
    before, after = (np.nan_to_num(scan[0]) for scan in scans.matched(sequence, close))
    outlined = close.sample(shape)[0] > 0.5
    window = WINDOW[0], float(np.percentile([before[outlined], after[outlined]], 98) if outlined.any() else 0)
    window, reach = (window[0], max(window[1], WINDOW[1])), DIFFERENCE_WINDOW * max(window[1] / WINDOW[1], 1)

    is_small = int(grid.extent_mm.max() < CLOSE_UP_MM / 2)  # An outline right around it would hide it.
    overview = Canvas(whole, scans.unshaded(sequence, whole, is_later=True)[0], window=window)
    overview.outline(dilated(whole.sample(shape)[0] > 0.2, 2 * is_small), COLOURS[kind])
    difference = Canvas(close, after - before, window=(-reach, reach))
    difference.outline(dilated(outlined, 2 * is_small), COLOURS[kind])
    canvases = {
        sequence.name: overview,
        "Before": Canvas(close, before, window=window),
        "After": Canvas(close, after, window=window),
        "Difference": difference,
    }
    return [canvas.picture(caption, plane) for caption, canvas in canvases.items()]
