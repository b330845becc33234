"""What is accepted of a header. The limits are far above clinical use, and are checked before memory is taken."""

import math
from dataclasses import replace

import numpy as np

from SlicerPrepAblation.data.grid import Grid
from SlicerPrepAblation.errors import InputError

MAX_VOXELS = 2**29
MAX_EXTENT_MM = 1000
MAX_FILES = 500_000
MAX_TABLE_BYTES = 20 * 2**20
MAX_TABLE_CELLS = 5_000_000
MAX_SHEAR = 0.01
NO_ORIENTATION = (
    "its header has no orientation, so left and right are unknown. "
    "Convert it again from DICOM, or check its orientation in Slicer and save it from there."
)


def check_voxel_count(size: tuple[int, ...]) -> None:
    if math.prod(size) > MAX_VOXELS:
        raise InputError(
            f"its header claims {' x '.join(map(str, size))} voxels, past the limit of {MAX_VOXELS:,}. "
            "If the header is right, crop or resample the image; otherwise export it again."
        )


def check_extent(grid: Grid) -> None:
    if not np.isfinite(grid.ijk_to_lps).all() or min(grid.size) < 1 or min(grid.spacing_mm) <= 0:
        raise InputError("its header has no usable size, voxel size or position. Export the image again.")
    if grid.extent_mm.max() > MAX_EXTENT_MM:
        raise InputError(
            f"its header says it spans {grid.extent_mm.max():,.0f} mm, past the limit of {MAX_EXTENT_MM:,} mm. "
            "Check the voxel size and its unit, or crop the image to the head."
        )


def shear_of(axes: np.ndarray) -> float:
    """How far the columns, of unit length, are from right angles."""
    return float(np.abs(axes.T @ axes - np.eye(3)).max())


def squared(grid: Grid) -> Grid:
    """The grid with its axes at right angles, if they nearly are."""
    axes = np.reshape(grid.direction, (3, 3))
    if (shear := shear_of(axes)) > MAX_SHEAR:
        raise InputError(
            f"its axes are not at right angles (the shear is {shear:.2f}; the limit is {MAX_SHEAR}). "
            "Use the image as the scanner made it, or resample it to a rectangular grid."
        )
    left, _, right = np.linalg.svd(axes)
    return grid if shear < 1e-12 else replace(grid, direction=tuple((left @ right).ravel().tolist()))
