"""Two perpendicular diameters on one slice, as RANO measures a lesion."""

from typing import Literal

import numpy as np
from scipy import ndimage

from SlicerPrepAblation.core.grid import Grid, bounding_box
from SlicerPrepAblation.core.shapes import outline
from SlicerPrepAblation.storage.schema import Schema

MEASURABLE_MM = 10
# Slices are thick if they lie this many times farther apart than their pixels.
THICK_RATIO = 1.5
_MAX_END_POINTS = 64
# Directions within a slice, every 5 degrees, as [axis, direction].
_COMPASS = np.array([np.cos(_ANGLES := np.radians(np.arange(0, 360, 5))), np.sin(_ANGLES)])
_LINES_AT_ONCE = 16
# Lines are followed in steps of this share of a pixel.
_STEP_PIXELS = 0.5

Plane = Literal["sagittal", "coronal", "axial"]
PLANES: tuple[Plane, ...] = ("sagittal", "coronal", "axial")
Point = tuple[float, ...]


class Calipers(Schema):
    """The longest diameter of a section and the longest that crosses it at a right angle, with their ends in RAS."""

    long_mm: float
    short_mm: float
    plane: Plane
    long_ras_mm: tuple[Point, Point]
    short_ras_mm: tuple[Point, Point]

    @property
    def product_mm2(self) -> float:
        return self.long_mm * self.short_mm

    @property
    def is_measurable(self) -> bool:
        """Whether both diameters reach RANO's 10 mm, in the whole millimetres that a report shows."""
        return round(min(self.long_mm, self.short_mm)) >= MEASURABLE_MM

    def __str__(self) -> str:
        return f"{self.long_mm:.0f} × {self.short_mm:.0f} mm"  # noqa: RUF001


def slicing(grid: Grid) -> tuple[int, Plane]:
    """The (i, j, k) axis across the slices to measure on, and their plane: axial, unless other slices are thick."""
    _, middle, largest = sorted(grid.spacing_mm)
    axis = int(np.argmax(grid.spacing_mm if largest >= THICK_RATIO * middle else np.abs(grid.axes[2])))
    return axis, PLANES[np.abs(grid.axes[:, axis]).argmax()]


def ras_of(position_mm: np.ndarray, decimals: int = 1) -> Point:
    """Turn an LPS position into the RAS coordinates that records hold."""
    return tuple(((position_mm * (-1, -1, 1)).round(decimals) + 0.0).tolist())


def lps_of(ras_mm: Point | tuple[Point, ...]) -> np.ndarray:
    """Turn the RAS coordinates of a record into LPS positions."""
    return np.multiply(ras_mm, (-1, -1, 1))


def calipers_of(ends: np.ndarray, grid: Grid, within: np.ndarray | None = None, slices: int | None = None) -> Calipers:
    """Measure a non-empty mask on the slice where the product of its two diameters is largest.

    Both lines end at the centres of voxels of `ends`, and never leave `within`, which is `ends` unless it is given.
    With `slices`, only so many are tried: those on which the mask's area is largest.
    """
    box = bounding_box(ends if within is None else within)
    axis, plane = slicing(grid := grid.cropped(box))
    ends, within = (np.moveaxis(one[box].T, axis, 0) for one in (ends, ends if within is None else within))
    pixel_mm = np.delete(grid.spacing_mm, axis)
    areas = np.count_nonzero(ends, axis=(1, 2))
    tried = np.argsort(-areas, kind="stable")[:slices].tolist()
    rims = {at: np.argwhere(outline(ends[at])) * pixel_mm for at in tried if areas[at]}
    best, found = (-1.0, -1.0), None
    for limit, at in sorted(((_limit_mm2(rim), at) for at, rim in rims.items()), reverse=True):
        if limit < best[0]:
            break
        lines = _Section(ends[at], within[at], pixel_mm).diameters(rims[at])
        long, short = np.linalg.norm(lines[:, 1] - lines[:, 0], axis=1).tolist()
        if (long * short, long) > best:
            best, found = (long * short, long), (at, lines, long, short)
    assert found
    at, lines, long, short = found
    a, b, c, d = (ras_of(p, 2) for p in grid.positions_mm(np.insert(lines.reshape(4, 2) / pixel_mm, axis, at, axis=1)))
    return Calipers(
        long_mm=round(long, 1), short_mm=round(short, 1), plane=plane, long_ras_mm=(a, b), short_ras_mm=(c, d)
    )


def _limit_mm2(rim: np.ndarray) -> float:
    """The most that the product of two perpendicular diameters can be, from the section's widths every 5 degrees."""
    widths = np.ptp(rim @ _COMPASS, axis=0)
    return 1.05 * float((widths * np.roll(widths, len(widths) // 4)).max())


def _as_pairs(points: np.ndarray) -> np.ndarray:
    return np.stack([points.real, points.imag], axis=-1)


class _Section:
    """One slice of a lesion. Points are millimetres along its two axes."""

    def __init__(self, ends: np.ndarray, within: np.ndarray, pixel_mm: np.ndarray) -> None:
        self.ends, self.within, self.pixel_mm = ends, within.astype(np.float32), pixel_mm
        self.step_mm = _STEP_PIXELS * float(pixel_mm.min())

    def diameters(self, rim: np.ndarray) -> np.ndarray:
        """The two lines, as [line, end, axis]."""
        evenly = np.arange(0, len(rim), -(-len(rim) // _MAX_END_POINTS))
        long = self._longest(rim[np.union1d(evenly, (rim @ _COMPASS).argmax(axis=0))])
        return np.array([long, self._across(long, rim) if np.ptp(long, axis=0).any() else long])

    def _holds(self, points: np.ndarray) -> np.ndarray:
        """Whether points lie in the lesion. One that grazes a corner of its stepped outline still does."""
        indices = np.moveaxis(points / self.pixel_mm, -1, 0)
        return ndimage.map_coordinates(self.within, indices, order=1, mode="grid-constant") > 0.25

    def _longest(self, rim: np.ndarray) -> np.ndarray:
        points = rim @ (1, 1j)  # As complex numbers, all pairs of them are quick to make.
        starts, stops = (points[one] for one in np.triu_indices(len(rim)))
        lengths, shortest = np.abs(stops - starts), np.inf
        # Most lesions are nearly convex, so the longest lines are tried first. The last have no length, and always fit.
        for share in (0.97, 0.85, 0.6, 0):
            tried = np.flatnonzero((lengths < shortest) & (lengths >= (shortest := share * lengths.max())))
            for way in (0.5, 0.25, 0.75, 0.375, 0.625, 0.125, 0.875):
                tried = tried[self._holds(_as_pairs(starts[tried] * (1 - way) + stops[tried] * way))]
            tried = tried[np.argsort(-lengths[tried], kind="stable")]
            for batch in (tried[at : at + _LINES_AT_ONCE] for at in range(0, len(tried), _LINES_AT_ONCE)):
                lines = np.linspace(starts[batch], stops[batch], int(lengths[batch[0]] / self.step_mm) + 2, axis=1)
                if (fits := self._holds(_as_pairs(lines)).all(axis=1)).any():
                    return _as_pairs(lines[fits.argmax(), [0, -1]])
        raise AssertionError("a lesion holds its own outline")

    def _across(self, long: np.ndarray, rim: np.ndarray) -> np.ndarray:
        """The longest line that crosses `long` at a right angle. It ends abreast of voxel centres, as `long` does."""
        length = np.linalg.norm(long[1] - long[0])
        along = (long[1] - long[0]) / length
        across = np.array([-along[1], along[0]])
        reach = int(np.abs((rim - long[0]) @ across).max() / self.step_mm) + 2
        feet = long[0] + np.arange(0, length, 2 * self.step_mm)[:, None] * along
        steps = np.multiply.outer([-1, 1], np.arange(reach) * self.step_mm)
        points = feet[:, None, None] + steps[..., None] * across
        pixels = (points / self.pixel_mm).round().astype(int).clip(0, np.subtract(self.ends.shape, 1))
        can_end = np.logical_and.accumulate(self._holds(points), axis=2) & self.ends[pixels[..., 0], pixels[..., 1]]
        outwards = ((pixels * self.pixel_mm - feet[:, None, None]) @ across) * [[-1], [1]]
        arms = np.where(can_end, outwards, -np.inf).max(axis=2)
        if not np.isfinite(widths := arms.sum(axis=1)).any():
            return long[[0, 0]]
        widest = np.flatnonzero(widths >= widths.max() - 1e-6)
        at = widest[len(widest) // 2]
        return feet[at] + np.outer(arms[at] * (-1, 1), across)
