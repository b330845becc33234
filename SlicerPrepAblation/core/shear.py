"""Grids whose axes are not at right angles, as when each slice of a stack is shifted against the last."""

from dataclasses import replace

import numpy as np

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.limits import check_voxel_count

# Up to this, a shear is taken for rounding in the header.
SLIGHT_SHEAR = 0.01
# Gantries tilt by up to 30 degrees, which is a shear of 0.5.
MAX_SHEAR = 0.6


def shear_of(axes: np.ndarray) -> float:
    """The largest cosine of an angle between the unit columns of a matrix. It is 0 if they are at right angles."""
    return float(np.abs(axes.T @ axes - np.eye(3)).max())


def is_sheared(grid: Grid, tolerance: float = SLIGHT_SHEAR) -> bool:
    """Whether a grid's axes are further from right angles than rounding explains."""
    return shear_of(grid.axes) > tolerance


def squared(grid: Grid) -> Grid:
    """Turn a grid's axes to the nearest exact right angles. This is for grids that are only slightly sheared."""
    left, _, right = np.linalg.svd(grid.axes)
    return replace(grid, direction=tuple((left @ right).ravel().tolist())) if is_sheared(grid, 1e-12) else grid


def rectangular(grid: Grid) -> Grid:
    """A grid at right angles that holds a sheared one. It keeps the planes of the slices, and the voxels' volume."""
    if (shear := shear_of(grid.axes)) > MAX_SHEAR:
        raise InputError(
            f"its axes are far from right angles (the shear is {shear:.2f}; the limit is {MAX_SHEAR}). "
            "Use the image as the scanner made it."
        )
    thickest_last = np.argsort(np.round(grid.spacing_mm, 1), kind="stable")
    turn, steps = np.linalg.qr(grid.ijk_to_lps[:3, thickest_last])
    affine = grid.ijk_to_lps
    affine[:3, thickest_last] = turn * steps.diagonal()
    upright = Grid.from_affine(grid.size, affine)
    corners = upright.indices(grid.corners_mm()).round(3)
    low, high = np.floor(corners.min(axis=0)).astype(int), np.ceil(corners.max(axis=0)).astype(int)
    holding = upright.cropped(tuple(map(slice, low[::-1], high[::-1] + 1)))
    check_voxel_count(holding.size)
    return holding


def unsheared(voxels: np.ndarray, stored: Grid, *, nearest: bool) -> np.ndarray:
    """Resample the voxels [k, j, i] of a sheared grid onto its `rectangular` one, padded with their background."""
    background = float(np.quantile(voxels[np.ix_(*[(0, -1)] * 3)], 0.5, method="lower"))
    image = stored.image(voxels if nearest else voxels.astype(np.float32))
    return rectangular(stored).sample(image, nearest=nearest, outside=background)
