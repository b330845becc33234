"""Polygons around the pixels of a slice, from which any planning system gets the same pixels back.

Readers differ in two ways. Some take the pixels whose centres lie in a polygon, and others round its corners to pixels
and fill it with its boundary. So a polygon runs just inside its pixels' edges, where both agree. And some take a
polygon within another for a hole, while others fill it. So each hole is joined to the outside by a thin channel, which
is DICOM's keyhole technique.
"""

import numpy as np
from scipy import ndimage

from SlicerPrepAblation.core.grid import bounding_box

# How far a polygon runs from the centres of its outermost pixels.
_REACH = 0.495
# The step in (row, column) through each side of a pixel, clockwise from the top.
_OUTWARDS = ((-1, 0), (0, 1), (1, 0), (0, -1))
_RIGHT, _LEFT = 1, 3


def contours(inside: np.ndarray) -> list[np.ndarray]:
    """Outline a non-empty 2D mask with simple polygons that don't overlap. Each is [n, 2], as (column, row)."""
    box = bounding_box(inside)
    inside = np.pad(inside[box], 1)
    walls = np.stack([inside & ~np.roll(inside, np.negative(step), (0, 1)) for step in _OUTWARDS], axis=-1)
    _cut_channels(inside, walls)
    every = list(map(tuple, np.argwhere(walls).tolist()))
    unvisited, polygons = set(every), []
    for start in every:
        if start in unvisited:
            polygons.append(np.array(_follow(start, walls, unvisited))[:, ::-1] + (box[1].start - 1, box[0].start - 1))
    return polygons


def _cut_channels(inside: np.ndarray, walls: np.ndarray) -> None:
    """Put walls between two columns of pixels, from the top of each hole up to the next background."""
    background, _ = ndimage.label(~inside, np.ones((3, 3)))
    for number, (rows, _columns) in enumerate(ndimage.find_objects(background)[1:], 2):
        row, column = rows.start - 1, int(np.argmax(background[rows.start] == number))
        while inside[row, column - 1] and inside[row, column]:
            walls[row, column - 1, _RIGHT] = walls[row, column, _LEFT] = True
            row -= 1


def _follow(start: tuple[int, ...], walls: np.ndarray, unvisited: set[tuple[int, ...]]) -> list[tuple[float, float]]:
    """Walk clockwise along the walls, from one (row, column, side) round to itself, and list the corners."""
    corners, (row, column, side) = [], start
    while (row, column, side) in unvisited:
        unvisited.remove((row, column, side))
        (out_row, out_column), (on_row, on_column) = _OUTWARDS[side], _OUTWARDS[(side + 1) % 4]
        if walls[row, column, (side + 1) % 4]:
            corners.append((row + _REACH * (out_row + on_row), column + _REACH * (out_column + on_column)))
            side = (side + 1) % 4
            continue
        row, column = row + on_row, column + on_column
        if not walls[row, column, side]:
            corners.append((row + _REACH * (out_row - on_row), column + _REACH * (out_column - on_column)))
            row, column, side = row + out_row, column + out_column, (side - 1) % 4
    return corners
