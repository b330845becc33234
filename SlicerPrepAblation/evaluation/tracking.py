"""Giving each lesion one number over all of a patient's visits."""

from collections import Counter

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from SlicerPrepAblation.core.grid import Grid

# Two visits' voxels touch if their centres are this close, or closer than this share of the thicker slices.
MIN_REACH_MM, REACH_IN_SLICES = 1.8, 0.75
MAX_POINTS = 3000


def reach_mm(*grids: Grid) -> float:
    """How far apart the centres of voxels on these grids can lie and still be one place."""
    return max(MIN_REACH_MM, REACH_IN_SLICES * max(max(grid.spacing_mm) for grid in grids))


def points_by_number(numbered: np.ndarray, grid: Grid) -> dict[int, np.ndarray]:
    """The positions [n, 3] of the voxels that have each number but 0."""
    indices = ndimage.value_indices(numbered, ignore_value=0)
    return {int(number): grid.positions_mm(np.transpose(kji[::-1])) for number, kji in indices.items()}


class Shapes:
    """Numbered sets of positions, which can be asked what lies near them."""

    def __init__(self, points: dict[int, np.ndarray]) -> None:
        self.points = points
        # The tree answers a search that finds nothing with the index past its last point.
        self._numbers = np.append(np.repeat(list(points), [len(own) for own in points.values()]), 0).astype(int)
        self._tree = KDTree(np.vstack([np.zeros((0, 3)), *points.values()]), balanced_tree=False)

    def nearest(self, positions_mm: np.ndarray, within_mm: float) -> np.ndarray:
        """The number of the shape that is nearest to each position, or 0 if none is within reach."""
        return self._numbers[self._tree.query(positions_mm, distance_upper_bound=within_mm)[1]]

    def contacts(self, positions_mm: np.ndarray, within_mm: float) -> Counter[int]:
        """Count about how many of the positions each shape is nearest to."""
        step = len(positions_mm) // MAX_POINTS + 1
        found = self.nearest(positions_mm[::step], within_mm)
        return Counter({number: count * step for number, count in Counter(found[found > 0].tolist()).items()})

    def touched(self, positions_mm: np.ndarray, within_mm: float) -> int | None:
        """The number of the shape that most of the positions are near, if any is near one."""
        return next((number for number, _ in self.contacts(positions_mm, within_mm).most_common(1)), None)


class Tracker:
    """Remembers where each lesion was last seen, so that one that a mask misses gets its number back later.

    Attributes:
        known: The positions of every lesion so far by its number, in the space of the latest visit.
        present: The numbers of the lesions at the latest visit.
        gone: Those of the lesions that the scans have shown to be gone. Any other may only have been missed.
    """

    def __init__(self) -> None:
        self.known: dict[int, np.ndarray] = {}
        self.present: set[int] = set()
        self.gone: set[int] = set()

    def move(self, matrix: np.ndarray) -> None:
        """Take the lesions into the space of the next visit, by a 4 x 4 matrix."""
        self.known = {number: points @ matrix[:3, :3].T + matrix[:3, 3] for number, points in self.known.items()}

    def visit(self, lesions: Shapes, within_mm: float) -> dict[int, int]:
        """Give the next visit's lesions their numbers over time, by their own numbers.

        Where lesions have merged or split, the two that overlap most share a number.
        """
        overlaps = [
            (old in self.present, count, -old, own)
            for old, points in self.known.items()
            for own, count in lesions.contacts(points, within_mm).items()
        ]
        numbers: dict[int, int] = {}
        for _, _, old, own in sorted(overlaps, reverse=True):
            if own not in numbers and -old not in numbers.values():
                numbers[own] = -old
        self.present = set()
        return {own: self.note(points, numbers.get(own)) for own, points in sorted(lesions.points.items())}

    def note(self, points: np.ndarray, number: int | None = None) -> int:
        """Remember a lesion of the latest visit, under a new number unless it has one."""
        number = number or len(self.known) + 1
        self.known[number] = points
        self.present.add(number)
        self.gone.discard(number)
        return number
