"""Volumes and diameters of a mask."""

from collections.abc import Collection

import numpy as np
from scipy import ndimage

from SlicerPrepAblation.core.grid import Grid, bounding_box
from SlicerPrepAblation.core.labels import RegionKey
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.core.shapes import connected_components
from SlicerPrepAblation.datasets.coverage import Coverage
from SlicerPrepAblation.storage.schema import Schema

_MAX_PAIRED_POINTS = 700


class Diameters(Schema):
    """The diameters of a region's largest connected part, between voxel centres.

    `axial_mm` is the longest line within one axial slice, and `perpendicular_mm` that section's width across it.
    """

    largest_mm: float = 0
    axial_mm: float = 0
    perpendicular_mm: float = 0


class Lesion(Schema):
    """One connected lesion. `centre_ras_mm` is its centre of mass, in the coordinates that Slicer shows."""

    volume_ml: float
    largest_mm: float
    centre_ras_mm: tuple[float, ...]
    is_lower_bound: bool = False


class Measurements(Schema):
    """A mask's volumes and sizes. What is not assessable has the volume `None`, and no diameters or parts.

    There are `lesions` if the label scheme lists them.
    `lower_bounds` are the regions that may go on where the scans show nothing.
    """

    volumes_ml: dict[RegionKey, float | None]
    segment_volumes_ml: dict[str, float | None]
    diameters: dict[RegionKey, Diameters]
    parts: dict[RegionKey, int]
    lesions: tuple[Lesion, ...] | None = None
    lower_bounds: tuple[RegionKey, ...] = ()

    @property
    def not_assessable(self) -> tuple[RegionKey, ...]:
        """The regions that the scans could not show."""
        return tuple(region for region, volume in self.volumes_ml.items() if volume is None)


def measure(
    mask: Mask, sequences: Collection[Sequence] = tuple(Sequence), coverage: Coverage | None = None
) -> Measurements:
    """Measure a mask that was made from `sequences`. `coverage` says where the scans end inside the brain."""

    def volume_ml(inside: np.ndarray) -> float:
        return round(int(np.count_nonzero(inside)) * mask.grid.voxel_ml, 3)

    coverage, mask = (coverage or Coverage()).within(mask.grid), mask.cropped()
    # Any region may lie in the part of a lesion that is cut off, whether or not it reaches the cut itself.
    is_lower_bound = coverage.is_partial or coverage.cuts_through(mask.grid.positions_mm(_corners(mask.labels > 0)))
    regions, unseen = mask.regions(), mask.not_assessable(sequences)
    unknown = mask.scheme.indistinct_without(unseen)
    shapes = {region: _shape(inside, mask.grid) for region, inside in regions.items() if region not in unseen}
    return Measurements(
        volumes_ml={region: None if region in unseen else volume_ml(inside) for region, inside in regions.items()},
        segment_volumes_ml={
            s.key: None if s in unknown else volume_ml(mask.labels == s.value) for s in mask.scheme.segments
        },
        diameters={region: diameters for region, (diameters, _) in shapes.items()},
        parts={region: parts for region, (_, parts) in shapes.items()},
        lesions=_lesions(mask, coverage) if mask.scheme.lists_lesions else None,
        lower_bounds=tuple(shapes) if is_lower_bound else (),
    )


def _lesions(mask: Mask, coverage: Coverage) -> tuple[Lesion, ...]:
    """Measure each connected part of the main region, the largest first."""
    lesions = []
    for indices in ndimage.value_indices(connected_components(mask.main_region())[0], ignore_value=0).values():
        points = mask.grid.positions_mm(np.transpose(indices[::-1]))
        lesions.append(
            Lesion(
                volume_ml=round(len(points) * mask.grid.voxel_ml, 4),
                largest_mm=round(float(np.linalg.norm(_longest_line(points))), 1),
                centre_ras_mm=(points.mean(axis=0) * (-1, -1, 1)).round(1).tolist(),
                is_lower_bound=coverage.cuts_through(points),
            )
        )
    return tuple(sorted(lesions, key=lambda lesion: -lesion.volume_ml))


def _shape(inside: np.ndarray, grid: Grid) -> tuple[Diameters, int]:
    """The diameters of a region's largest part, and the number of its parts."""
    if not inside.any():
        return Diameters(), 0
    parts, sizes = connected_components(inside[bounding_box(inside)])
    largest = parts == sizes.argmax()
    up = int(np.abs(grid.direction[6:]).argmax())
    in_plane_mm = np.delete(grid.spacing_mm, up)
    sections = (_corners(section) * in_plane_mm for section in np.moveaxis(largest, 2 - up, 0) if section.any())
    axial, across = max(map(_length_and_width, sections))
    longest = float(np.linalg.norm(_longest_line(_corners(largest) * grid.spacing_mm)))
    diameters = Diameters(largest_mm=round(longest, 1), axial_mm=round(axial, 1), perpendicular_mm=round(across, 1))
    return diameters, len(sizes) - 1


def _corners(mask: np.ndarray) -> np.ndarray:
    """The (i, j, ...) indices of the voxels that lie between no two neighbours. They include the convex hull's."""
    corners = mask.copy()
    for axis in range(mask.ndim):
        along = mask.swapaxes(0, axis)
        corners.swapaxes(0, axis)[1:-1] &= ~(along[2:] & along[:-2])
    return np.argwhere(corners)[:, ::-1]


def _length_and_width(section: np.ndarray) -> tuple[float, float]:
    x, y = _longest_line(section)
    length = float(np.hypot(x, y))
    return length, float(np.ptp(section @ [-y, x]) / length) if length else 0.0


def _longest_line(points: np.ndarray) -> np.ndarray:
    """The vector between the two points that lie farthest apart."""
    radii = np.linalg.norm(points - (points.min(axis=0) + points.max(axis=0)) / 2, axis=1)
    at_least = np.linalg.norm(points - points[radii.argmax()], axis=1).max()
    points = points[radii + radii.max() >= at_least - 1e-6]  # By the triangle inequality, no other can be an end.
    if len(points) > _MAX_PAIRED_POINTS:
        from scipy.spatial import ConvexHull  # noqa: PLC0415 (slow to import, and seldom needed)

        points = points[ConvexHull(points, qhull_options="QJ").vertices]
    squares = np.sum([np.subtract.outer(along, along) ** 2 for along in points.T], axis=0)
    start, end = np.unravel_index(squares.argmax(), squares.shape)
    return points[end] - points[start]
