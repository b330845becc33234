"""Limits on the size of inputs. They are far above clinical use, and are checked before memory is taken."""

import math

import numpy as np

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid

MAX_VOXELS = 2**29
MAX_EXTENT_MM = 1000
MAX_FILES = 500_000
MAX_TABLE_BYTES = 20 * 2**20
MAX_TABLE_CELLS = 5_000_000
NO_ORIENTATION = (
    "its header has no orientation, so left and right are unknown. "
    "Convert it again from DICOM, or check its orientation in Slicer and save it from there."
)


def check_voxel_count(size: tuple[int, ...]) -> None:
    """Refuse an image whose header claims more than `MAX_VOXELS` voxels."""
    if math.prod(size) > MAX_VOXELS:
        raise InputError(
            f"its header claims {' x '.join(map(str, size))} voxels, past the limit of {MAX_VOXELS:,}. "
            "If the header is right, crop or resample the image; otherwise export it again."
        )


def check_extent(grid: Grid) -> None:
    """Refuse a grid that is empty, not finite, or far larger than a head."""
    if not np.isfinite(grid.ijk_to_lps).all() or min(grid.size) < 1 or min(grid.spacing_mm) <= 0:
        raise InputError("its header has no usable size, voxel size or position. Export the image again.")
    if grid.extent_mm.max() > MAX_EXTENT_MM:
        raise InputError(
            f"its header says it spans {grid.extent_mm.max():,.0f} mm, past the limit of {MAX_EXTENT_MM:,} mm. "
            "Check the voxel size and its unit, or crop the image to the head."
        )
