"""The lesion-wise Dice and HD95 of the BraTS 2023 challenges, with the settings for adult glioma."""

import itertools

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from SlicerPrepAblation.core.grid import Grid, bounding_box
from SlicerPrepAblation.core.shapes import connected_components, dice

# The diagonal of a BraTS image, which is the HD95 of whatever has no counterpart.
EMPTY_HD95_MM = 374.0
GROUPING_VOXELS = 3
MAX_IGNORED_ML = 0.05


def lesionwise_scores(predicted: np.ndarray, reference: np.ndarray, grid: Grid) -> tuple[float, float]:
    """The mean Dice and HD95 in mm over the lesions of two boolean masks, or (1, 0) if no lesion counts.

    Parts of the reference are one lesion if they touch once dilated. Each is compared with all the predicted parts that
    reach into its dilation, unless it is too small to count. A missed lesion, and a predicted part that reaches no
    lesion, score Dice 0 and `EMPTY_HD95_MM`.
    """
    dilated = ndimage.binary_dilation(reference, ndimage.generate_binary_structure(3, 2), GROUPING_VOXELS)
    (zones, _), (parts, sizes) = connected_components(dilated), connected_components(predicted)
    unmatched, scores = set(range(1, len(sizes))), []
    part_boxes = ndimage.find_objects(parts)
    for number, zone_box in enumerate(ndimage.find_objects(zones), 1):
        zone = zones[zone_box] == number
        matches = np.unique(parts[zone_box][zone & predicted[zone_box]]).tolist()
        unmatched -= set(matches)
        if round(np.count_nonzero(zone & reference[zone_box]) * grid.voxel_ml, 6) <= MAX_IGNORED_ML:
            continue
        sides = zip(zone_box, *(part_boxes[part - 1] for part in matches), strict=True)
        box = tuple(slice(min(one.start for one in side), max(one.stop for one in side)) for side in sides)
        found, lesion = np.isin(parts[box], matches), (zones[box] == number) & reference[box]
        scores.append((dice(found, lesion), _hd95_mm(found, lesion, grid) if matches else EMPTY_HD95_MM))
    scores += [(0.0, EMPTY_HD95_MM)] * len(unmatched)
    mean_dice, mean_hd95_mm = np.mean(scores or [(1.0, 0.0)], axis=0).tolist()
    return mean_dice, mean_hd95_mm


def distances_both_ways(first: np.ndarray, second: np.ndarray) -> list[np.ndarray]:
    """For each of two sets of points, the distance from each of its points to the nearest of the other set."""
    trees = (KDTree(points, balanced_tree=False) for points in (second, first))
    return [tree.query(points)[0] for tree, points in zip(trees, (first, second), strict=True)]


def _hd95_mm(first: np.ndarray, second: np.ndarray, grid: Grid) -> float:
    """The 95th percentile by area of the distances between two surfaces, in the direction in which it is larger."""
    points, areas = zip(*(_surface(mask, np.array(grid.spacing_mm[::-1])) for mask in (first, second)), strict=True)
    percentiles = []
    for distances, area in zip(distances_both_ways(*points), areas, strict=True):
        order = distances.argsort()
        percentiles.append(distances[order[np.searchsorted(area[order].cumsum(), 0.95 * area.sum())]])
    return float(max(percentiles))


def _surface(mask: np.ndarray, spacing_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions in mm of the voxel corners that the mask's surface passes, and its area around each.

    The area is that of the marching-cubes patch between the eight voxels at a corner, taken as flat: along each axis,
    its projection is the difference between what the mask covers of the cube's two faces.
    """
    box = bounding_box(mask)
    counts = padded = np.pad(mask[box], 1).view(np.uint8)
    for axis in range(3):
        along = counts.swapaxes(0, axis)
        counts = (along[1:] + along[:-1]).swapaxes(0, axis)
    corners = np.argwhere((counts > 0) & (counts < 8))
    cubes = np.reshape([padded[*(corners + step).T] for step in itertools.product((0, 1), repeat=3)], (2, 2, 2, -1))
    covered = np.array([0, 1 / 8, 1 / 2, 7 / 8, 1])  # The share of a face, by how many of its corners are inside.
    faces = (covered[cubes.sum(axis=tuple({0, 1, 2} - {axis}))] for axis in range(3))
    projections = np.transpose([back - front for front, back in faces]) * spacing_mm.prod() / spacing_mm
    one_corner = np.linalg.norm(spacing_mm.prod() / spacing_mm) / 8  # The projections of two patches can cancel.
    areas = np.maximum(np.linalg.norm(projections, axis=1), one_corner)
    return (corners + [side.start for side in box]) * spacing_mm, areas
