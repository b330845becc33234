"""Volumes and diameters of a mask."""

from collections.abc import Collection

import numpy as np
from scipy import ndimage

from SlicerPrepAblation.core.grid import Grid, bounding_box
from SlicerPrepAblation.core.label_schemes import ET, GLIOMA, TC
from SlicerPrepAblation.core.labels import RegionKey
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.core.shapes import connected_components
from SlicerPrepAblation.datasets.coverage import Coverage
from SlicerPrepAblation.evaluation.calipers import MEASURABLE_MM, Calipers, calipers_of, ras_of
from SlicerPrepAblation.evaluation.place import Anatomy, Place
from SlicerPrepAblation.storage.schema import ExtensibleSchema, Schema

# A speck of enhancement below this, about 3 mm across, counts in its lesion's volume but is not measured on its own.
MIN_ENHANCING_PART_ML = 0.02
_MAX_PAIRED_POINTS = 700
_WIDEST_SLICES = 3


class Diameters(Schema):
    """The diameters of a region's largest connected part, between voxel centres.

    `axial_mm` is the longest line within one axial slice, and `perpendicular_mm` that section's width across it.
    """

    largest_mm: float = 0
    axial_mm: float = 0
    perpendicular_mm: float = 0


class EnhancingPart(Schema):
    """One of RANO's lesions: a connected piece of enhancing tumour.

    Its calipers end in it. They may cross the rest of the tumour core, but no cavity, oedema or normal tissue.
    """

    volume_ml: float
    centre_ras_mm: tuple[float, ...]
    calipers: Calipers
    place: Place | None = None


class Lesion(ExtensibleSchema):
    """One connected part of the main region. `centre_ras_mm` is its centre of mass, in Slicer's coordinates.

    Attributes:
        volumes_ml: Its share of each assessable region. Records of release 0.1.0 have none.
        calipers: The diameters of the whole of it, on one of its three largest sections, if it is at least 10 mm long.
        enhancing: A glioma's enhancing parts, the one with the largest product of diameters first.
        place: Where it lies, if that can be told.
    """

    ADDED = ("volumes_ml", "calipers", "enhancing", "place")

    volume_ml: float
    largest_mm: float
    centre_ras_mm: tuple[float, ...]
    is_lower_bound: bool = False
    volumes_ml: dict[RegionKey, float] = {}  # noqa: RUF012 (pydantic copies a default)
    calipers: Calipers | None = None
    enhancing: tuple[EnhancingPart, ...] = ()
    place: Place | None = None


class Measurements(Schema):
    """A mask's volumes and sizes. What is not assessable has the volume `None`, and no diameters or parts.

    `lesions` are numbered from 1 in their order, the largest first. Release 0.1.0 listed them only for MS.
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
    mask: Mask,
    sequences: Collection[Sequence] = tuple(Sequence),
    coverage: Coverage | None = None,
    anatomy: Anatomy | None = None,
) -> Measurements:
    """Measure a mask that was made from `sequences`.

    `coverage` says where the scans end inside the brain. Without `anatomy`, no lesion has a place.
    """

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
        lesions=_lesions(mask, {region: regions[region] for region in shapes}, coverage, anatomy),
        lower_bounds=tuple(shapes) if is_lower_bound else (),
    )


def numbered_lesions(mask: Mask) -> np.ndarray:
    """Give each voxel of a mask's grid the number of its lesion, or 0. The largest lesion is number 1."""
    numbered, inside = np.zeros(mask.grid.shape, np.int32), mask.main_region()
    if inside.any():
        parts, sizes = connected_components(inside[box := bounding_box(inside)])
        numbers = np.zeros(len(sizes), np.int32)
        numbers[np.argsort(-sizes[1:], kind="stable") + 1] = np.arange(1, len(sizes))
        numbered[box] = numbers[parts]
    return numbered


def _lesions(
    mask: Mask, regions: dict[RegionKey, np.ndarray], coverage: Coverage, anatomy: Anatomy | None
) -> tuple[Lesion, ...]:
    """Measure each connected part of the main region, the largest first. `regions` are the assessable ones."""
    lesions, numbered = [], numbered_lesions(mask)
    for number, box in enumerate(ndimage.find_objects(numbered), 1):
        inside, grid = numbered[box] == number, mask.grid.cropped(box)
        own = {key: region[box] & inside for key, region in regions.items()}
        corners = grid.positions_mm(_corners(inside))
        largest_mm = round(float(np.linalg.norm(_longest_line(corners))), 1)
        enhances = mask.scheme.includes(GLIOMA) and ET in own
        place = anatomy.place_of(inside, grid, with_zone=mask.scheme.lists_lesions) if anatomy else None
        lesions.append(
            Lesion(
                volume_ml=_volume_ml(inside, grid),
                largest_mm=largest_mm,
                centre_ras_mm=_centre_ras_mm(inside, grid),
                is_lower_bound=coverage.cuts_through(corners),
                volumes_ml={key: _volume_ml(region, grid) for key, region in own.items()},
                calipers=calipers_of(inside, grid, slices=_WIDEST_SLICES)
                if round(largest_mm) >= MEASURABLE_MM
                else None,
                enhancing=_enhancing_parts(own[ET], own[TC], grid, anatomy, place) if enhances else (),
                place=place,
            )
        )
    return tuple(lesions)


def _enhancing_parts(
    enhancing: np.ndarray, core: np.ndarray, grid: Grid, anatomy: Anatomy | None, whole: Place | None
) -> tuple[EnhancingPart, ...]:
    if not enhancing.any():
        return ()
    around = bounding_box(enhancing)
    (numbered, sizes), core, grid, parts = (
        connected_components(enhancing[around]),
        core[around],
        grid.cropped(around),
        [],
    )
    for number, box in enumerate(ndimage.find_objects(numbered), 1):
        if (volume_ml := round(int(sizes[number]) * grid.voxel_ml, 4)) >= MIN_ENHANCING_PART_ML:
            inside, within, own_grid = numbered[box] == number, core[box], grid.cropped(box)
            centre, calipers = _centre_ras_mm(inside, own_grid), calipers_of(inside, own_grid, within)
            place = anatomy.place_of(inside, own_grid, part_of=whole) if anatomy and whole else None
            parts.append(EnhancingPart(volume_ml=volume_ml, centre_ras_mm=centre, calipers=calipers, place=place))
    return tuple(sorted(parts, key=lambda part: -part.calipers.product_mm2))


def _volume_ml(inside: np.ndarray, grid: Grid) -> float:
    return round(int(np.count_nonzero(inside)) * grid.voxel_ml, 4)


def _centre_ras_mm(inside: np.ndarray, grid: Grid) -> tuple[float, ...]:
    counts = [inside.sum(axis=others) for others in ((0, 1), (0, 2), (1, 2))]
    return ras_of(grid.positions_mm([np.average(np.arange(len(one)), weights=one) for one in counts]))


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
