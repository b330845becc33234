"""Voxel grids in patient space. Positions are LPS millimetres and arrays are indexed [k, j, i]."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

SAME_POSITION_MM = 0.01

Box = tuple[slice, ...]


@dataclass(frozen=True)
class Grid:
    """Where an image's voxels lie. `size` and `spacing_mm` are in (i, j, k) order."""

    size: tuple[int, ...]
    spacing_mm: tuple[float, ...]
    origin_mm: tuple[float, ...]
    direction: tuple[float, ...]

    @classmethod
    def of(cls, image: sitk.Image | sitk.ImageFileReader) -> Grid:
        """The grid of an image or header; any axis past the third is left out."""
        axes = image.GetDimension()
        direction = np.reshape(image.GetDirection(), (axes, axes))[:3, :3]
        return cls(image.GetSize()[:3], image.GetSpacing()[:3], image.GetOrigin()[:3], _floats(direction))

    @classmethod
    def from_affine(cls, size: tuple[int, ...], ijk_to_lps: np.ndarray) -> Grid:
        """Make a grid from its (i, j, k) size and the 4 x 4 matrix that takes voxel indices to LPS positions."""
        spacing = np.linalg.norm(ijk_to_lps[:3, :3], axis=0)
        return cls(size, _floats(spacing), _floats(ijk_to_lps[:3, 3]), _floats(ijk_to_lps[:3, :3] / spacing))

    @property
    def shape(self) -> tuple[int, ...]:
        """The size in the (k, j, i) order of arrays."""
        return self.size[::-1]

    @property
    def extent_mm(self) -> np.ndarray:
        return np.multiply(self.size, self.spacing_mm)

    @property
    def voxel_ml(self) -> float:
        return float(np.prod(self.spacing_mm)) / 1000

    @property
    def axes(self) -> np.ndarray:
        """The direction as a matrix, whose columns are the unit vectors along i, j and k."""
        return np.reshape(self.direction, (3, 3))

    @property
    def ijk_to_lps(self) -> np.ndarray:
        affine = np.eye(4)
        affine[:3, :3] = self.axes * self.spacing_mm
        affine[:3, 3] = self.origin_mm
        return affine

    @property
    def ijk_to_ras(self) -> np.ndarray:
        return np.diag([-1.0, -1.0, 1.0, 1.0]) @ self.ijk_to_lps

    def positions_mm(self, ijk: ArrayLike) -> np.ndarray:
        """Patient positions of voxel indices, which lie along the last axis."""
        return np.asarray(ijk) @ self.ijk_to_lps[:3, :3].T + self.origin_mm

    def corners_mm(self, margin: int = 0) -> np.ndarray:
        """The positions of the eight corner voxels, or of those that lie `margin` voxels beyond them."""
        return self.positions_mm(list(itertools.product(*((-margin, n - 1 + margin) for n in self.size))))

    def indices(self, positions_mm: ArrayLike) -> np.ndarray:
        """Continuous (i, j, k) indices of patient positions."""
        return (np.asarray(positions_mm) - self.origin_mm) @ np.linalg.inv(self.ijk_to_lps[:3, :3]).T

    def contains(self, positions_mm: ArrayLike) -> np.ndarray:
        """Whether each of the patient positions lies in one of the grid's voxels."""
        ijk = self.indices(positions_mm)
        return np.all((ijk >= -0.5) & (ijk <= np.subtract(self.size, 0.5)), axis=-1)

    def matches(self, other: Grid) -> bool:
        """Whether the same index means the same place in both grids."""
        gap_mm = np.abs(self.corners_mm(1) - other.corners_mm(1)).max()
        return self.size == other.size and bool(gap_mm <= SAME_POSITION_MM)

    def coincides_with(self, other: Grid) -> bool:
        """Whether both grids have the same voxels to within half of one, in whatever order they store them."""
        gap_mm = np.linalg.norm(self.corners_mm()[:, None] - other.corners_mm(), axis=2).min(axis=1).max()
        return sorted(self.size) == sorted(other.size) and bool(gap_mm <= min(self.spacing_mm) / 2)

    def with_spacing(self, spacing_mm: ArrayLike) -> Grid:
        """A grid with the same axes and first corner that covers the same space with other voxels."""
        spacing = np.broadcast_to(np.asarray(spacing_mm, float), 3)
        size = np.maximum(np.ceil((self.extent_mm - SAME_POSITION_MM) / spacing), 1).astype(int)
        origin = self.positions_mm((spacing / self.spacing_mm - 1) / 2)
        return Grid(tuple(size.tolist()), _floats(spacing), _floats(origin), self.direction)

    def cropped(self, box: Box) -> Grid:
        """The part of the grid that `array[box]` lies on."""
        size = tuple(int(side.stop - side.start) for side in box[::-1])
        return replace(self, size=size, origin_mm=_floats(self.positions_mm([side.start for side in box[::-1]])))

    def box_holding(self, other: Grid) -> Box:
        """A box of this grid that holds all of its voxels that lie in `other`. It is never empty."""
        kji = self.indices(other.corners_mm(1))[:, ::-1]
        low = np.floor(kji.min(axis=0)).clip(0, np.subtract(self.shape, 1))
        high = np.ceil(kji.max(axis=0) + 1).clip(low + 1, self.shape)
        return tuple(slice(int(start), int(stop)) for start, stop in zip(low, high, strict=True))

    def moved(self, transform: sitk.Transform) -> Grid:
        """The grid after a rigid transform has moved its voxels."""
        origin, *ends = (np.array(transform.TransformPoint(p)) for p in self.positions_mm(np.eye(4, 3, -1)).tolist())
        affine = np.vstack([np.column_stack([*(end - origin for end in ends), origin]), (0, 0, 0, 1)])
        return Grid.from_affine(self.size, affine)

    def image(self, array: np.ndarray) -> sitk.Image:
        """Copy a [k, j, i] array into an image on this grid."""
        voxels = np.ascontiguousarray(array)  # SimpleITK's own copy of a view is slow.
        image = sitk.GetImageFromArray(voxels.view(np.uint8) if voxels.dtype == bool else voxels, isVector=False)
        image.SetSpacing(self.spacing_mm)
        image.SetOrigin(self.origin_mm)
        image.SetDirection(self.direction)
        return image

    def sample(
        self, image: sitk.Image, transform: sitk.Transform | None = None, *, nearest: bool = False, outside: float = 0.0
    ) -> np.ndarray:
        """Resample `image` at this grid's voxels. `transform` takes positions on the grid to positions in the image."""
        if transform is None and (box := self._box_in(Grid.of(image))):
            return sitk.GetArrayViewFromImage(image)[box].copy()
        resampled = sitk.Resample(
            image,
            self.size,
            transform or sitk.Transform(),
            sitk.sitkNearestNeighbor if nearest else sitk.sitkLinear,
            self.origin_mm,
            self.spacing_mm,
            self.direction,
            outside,
        )
        return sitk.GetArrayFromImage(resampled)

    def _box_in(self, other: Grid) -> Box | None:
        """The box that crops `other` to this grid, or `None` if no box does."""
        start = other.indices(self.origin_mm).round().astype(int)[::-1]
        box = tuple(map(slice, start, start + self.shape))
        is_inside = (start >= 0).all() and (start + self.shape <= other.shape).all()
        return box if is_inside and self.matches(other.cropped(box)) else None


def in_lps_order(image: sitk.Image) -> sitk.Image:
    """Reorder an image's voxels, without resampling, so that its axes point left, back and up as nearly as they can."""
    voxels, grid = lps_view(image)
    return image if grid.direction == image.GetDirection() else grid.image(voxels)


def lps_view(image: sitk.Image) -> tuple[np.ndarray, Grid]:
    """The voxels and grid of `in_lps_order`, without a copy: the array lasts only as long as the image."""
    voxels, grid = sitk.GetArrayViewFromImage(image), Grid.of(image)
    letters = sitk.DICOMOrientImageFilter.GetOrientationFromDirectionCosines(grid.direction)
    order = np.argsort(["LRPASI".index(letter) for letter in letters])
    is_flipped = np.array([letter in "RAI" for letter in letters])
    turned = Grid(
        tuple(np.take(grid.size, order).tolist()),
        _floats(np.take(grid.spacing_mm, order)),
        _floats(grid.positions_mm(is_flipped * np.subtract(grid.size, 1))),
        _floats((grid.axes * np.where(is_flipped, -1, 1))[:, order]),
    )
    return np.flip(voxels.T, tuple(np.flatnonzero(is_flipped))).transpose(order).T, turned


def bounding_box(mask: np.ndarray, margin: int = 0) -> Box:
    """The smallest box around a non-empty mask, widened by `margin` voxels where the array allows."""
    box = []
    for axis, length in enumerate(mask.shape):
        hit = np.flatnonzero(mask.any(axis=tuple(other for other in range(mask.ndim) if other != axis)))
        first, last = int(hit[0]), int(hit[-1])
        box.append(slice(max(first - margin, 0), min(last + 1 + margin, length)))
        mask = mask[(slice(None),) * axis + (slice(first, last + 1),)]
    return tuple(box)


def _floats(values: np.ndarray) -> tuple[float, ...]:
    return tuple(values.ravel().tolist())
