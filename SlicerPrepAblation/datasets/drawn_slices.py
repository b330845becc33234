"""Reference masks that were drawn on only some slices, and say nothing of the others."""

import math
from dataclasses import replace

import numpy as np
from scipy import ndimage

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.patients import NO_VALUE

COLUMN, WHOLE = "drawn_slices", "all"
# The planes, in the order of the LPS axes that cross them.
_PLANES = ("sagittal", "coronal", "axial")
# No real lesion is this wide and only one such slice thick.
MIN_SECTION_MM2, MAX_SLICE_MM = 200, 3
MIN_FLAT_SHARE = 0.8
# A mask's file may be cropped to what was drawn, but its slices are known across the whole head.
_HEAD_MM = 250


def drawn_plane(case: Case) -> str | None:
    """Return the plane in which only some slices of a case's mask were drawn, or `None` if the mask is whole."""
    stated = case.columns.get(COLUMN, "")
    if stated.casefold() not in (*NO_VALUE, WHOLE, *_PLANES):
        raise InputError(f"its {COLUMN} is '{stated}'. Write {', '.join(_PLANES[::-1])} or {WHOLE}.")
    return stated.casefold() if stated.casefold() in _PLANES else None


def check_is_whole(case: Case) -> None:
    """Refuse a case whose mask was drawn on only some slices."""
    if plane := drawn_plane(case):
        raise InputError(
            f"its mask has only some {plane} slices, which only 'train' can use, and only in a training case. "
            "Give a whole mask, or leave the case out here."
        )


def check_drawn_as_stated(case: Case, mask: Mask) -> None:
    """Refuse a mask that evidently has only single slices if its case does not say so, or has others than it says."""
    if plane := drawn_plane(case):
        _check_slices(mask, plane)
    elif case.columns.get(COLUMN, "").casefold() != WHOLE and (plane := _plane_of_single_slices(mask)):
        raise InputError(
            f"its mask has only single {plane} slices. In the cohort table's column {COLUMN}, write {plane} if "
            f"the other slices were left undrawn, or {WHOLE} if they have no lesion."
        )


def _check_slices(mask: Mask, plane: str) -> None:
    """Refuse a slice with only a speck or a line, since all the rest of it would be learnt as background."""
    if not mask.labels.any():
        raise InputError(f"its mask is empty, so no slice of it is drawn. Write {WHOLE} as its {COLUMN}.")
    slices = np.moveaxis(mask.cropped().labels > 0, _axis_across(mask.grid, plane), 0)
    has_area = ndimage.binary_erosion(slices, np.ones((1, 2, 2))).any(axis=(1, 2))
    if count := np.count_nonzero(slices.any(axis=(1, 2)) & ~has_area):
        raise InputError(
            f"its mask has only a speck or a line in {count} of its {plane} slices, as when it is drawn in another "
            f"plane too. Erase those, or correct its {COLUMN}."
        )


def _plane_of_single_slices(mask: Mask) -> str | None:
    """The plane of a wide section that is one thin slice thick, if most of the mask consists of such sections."""
    inside, flat = np.pad(mask.cropped().labels > 0, 1), {}
    for plane in _PLANES:
        if mask.grid.spacing_mm[2 - (axis := _axis_across(mask.grid, plane))] <= MAX_SLICE_MM:
            flat[plane] = inside & ~np.roll(inside, 1, axis) & ~np.roll(inside, -1, axis)
    if np.count_nonzero(np.logical_or.reduce(list(flat.values()))) <= MIN_FLAT_SHARE * np.count_nonzero(inside):
        return None
    for plane, voxels in flat.items():
        axis = _axis_across(mask.grid, plane)
        sections = ndimage.label(voxels)[0]  # Joined by their faces, so never across slices.
        largest_mm3 = np.bincount(sections[voxels]).max(initial=0) * 1000 * mask.grid.voxel_ml
        if largest_mm3 >= MIN_SECTION_MM2 * mask.grid.spacing_mm[2 - axis]:
            return plane
    return None


def with_undrawn_as_zero(mask: Mask, plane: str, least_mm: float) -> Mask:
    """Return the mask with every value of its drawn slices raised by 1, background too, and the other slices 0.

    A drawn slice is one with any label. It is repeated until it is `least_mm` thick, so that resampling can't miss it.
    """
    mask = mask.cropped()
    axis, spacing_mm = _axis_across(mask.grid, plane), mask.grid.spacing_mm[::-1]
    repeats = math.ceil(round(least_mm / spacing_mm[axis], 2))
    margins = [repeats if own == axis else math.ceil(_HEAD_MM / mm) for own, mm in enumerate(spacing_mm)]
    labels = np.pad(mask.labels, [(margin, margin) for margin in margins])
    is_drawn = labels.swapaxes(0, axis).any(axis=(1, 2))
    nearest = ndimage.distance_transform_edt(~is_drawn, return_distances=False, return_indices=True)[0]
    raised = (labels + 1).take(nearest, axis)
    raised.swapaxes(0, axis)[~ndimage.maximum_filter1d(is_drawn, repeats)] = 0
    box = tuple(slice(-margin, side + margin) for margin, side in zip(margins, mask.grid.shape, strict=True))
    return replace(mask, labels=raised, grid=mask.grid.cropped(box))


def _axis_across(grid: Grid, plane: str) -> int:
    """The (k, j, i) axis that is most nearly across a plane."""
    return 2 - int(np.abs(grid.axes[_PLANES.index(plane)]).argmax())
