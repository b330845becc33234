"""Volumes and diameters of a mask."""

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist

from SlicerPrepAblation.data.grid import Grid, bounding_box
from SlicerPrepAblation.data.labels import Region
from SlicerPrepAblation.data.masks import Mask
from SlicerPrepAblation.data.shapes import outline, parts_of
from SlicerPrepAblation.schema import Schema


class Diameters(Schema):
    """Of a region's largest connected part, between voxel centres.

    `axial_mm` is the longest line within one axial slice, and `perpendicular_mm` that section's width across it.
    """

    largest_mm: float = 0
    axial_mm: float = 0
    perpendicular_mm: float = 0


class Measurements(Schema):
    volumes_ml: dict[Region, float]
    segment_volumes_ml: dict[str, float]
    diameters: dict[Region, Diameters]
    parts: dict[Region, int]


def measure(mask: Mask) -> Measurements:
    def volume_ml(inside: np.ndarray) -> float:
        return round(int(np.count_nonzero(inside)) * mask.grid.voxel_ml, 3)

    regions = mask.regions()
    shapes = {region: _shape(inside, mask.grid) for region, inside in regions.items()}
    return Measurements(
        volumes_ml={region: volume_ml(inside) for region, inside in regions.items()},
        segment_volumes_ml={s.key: volume_ml(mask.labels == s.value) for s in mask.target.segments},
        diameters={region: diameters for region, (diameters, _) in shapes.items()},
        parts={region: parts for region, (_, parts) in shapes.items()},
    )


def _shape(inside: np.ndarray, grid: Grid) -> tuple[Diameters, int]:
    if not inside.any():
        return Diameters(), 0
    inside = inside[bounding_box(inside)]
    parts, sizes = parts_of(inside)
    points = np.argwhere(outline(parts == sizes.argmax()))[:, ::-1] * grid.spacing_mm
    up = int(np.abs(grid.direction[6:]).argmax())
    sections = (np.delete(points[points[:, up] == level], up, axis=1) for level in np.unique(points[:, up]))
    axial, across = max(map(_length_and_width, sections))
    longest = float(np.linalg.norm(_longest_line(points)))
    return Diameters(largest_mm=round(longest, 1), axial_mm=round(axial, 1), perpendicular_mm=round(across, 1)), len(
        sizes
    ) - 1


def _length_and_width(section: np.ndarray) -> tuple[float, float]:
    x, y = _longest_line(section)
    length = float(np.hypot(x, y))
    return length, float(np.ptp(section @ [-y, x]) / length) if length else 0.0


def _longest_line(points: np.ndarray) -> np.ndarray:
    if len(points) > 200:
        points = points[ConvexHull(points, qhull_options="QJ").vertices]
    start, end = np.unravel_index(cdist(points, points).argmax(), (len(points),) * 2)
    return points[end] - points[start]
