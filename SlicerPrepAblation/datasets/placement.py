"""Whether a reference mask's header can be that of a mask of its case's scans."""

from collections.abc import Iterable

import numpy as np

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.io.volumes import Source


def check_placed(mask: Mask, scans: Iterable[Source]) -> None:
    """It may have any grid, unless that puts it off every scan, or is what a script leaves when given no header."""
    grids = []
    for scan in scans:
        try:
            grids.append(scan.grid())
        except InputError:  # It may have been drawn on that one.
            return
        if mask.grid.coincides_with(grids[-1]):
            return
    if _is_blank(mask.grid) and any(sorted(grid.size) == sorted(mask.grid.size) for grid in grids):
        raise InputError(
            "the reference mask has a scan's number of voxels, but has lost its position and voxel size. "
            "Save it with the header of the scan that it was drawn on."
        )
    if grids and len(positions := mask.positions_mm()) and not any(grid.contains(positions).any() for grid in grids):
        raise InputError("the reference mask lies outside the scans. Check that it is this case's, in their space.")


def _is_blank(grid: Grid) -> bool:
    return np.allclose(np.abs(grid.ijk_to_lps), np.eye(4))
