"""Whether a mask's outline follows edges in a scan, as that of a mask that was drawn on it does."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.shapes import connected_components, dilated, outline

STEP_MM = 2
# With fewer points on an outline, a fit may be chance.
MIN_POINTS = 150
MIN_SHOWN_SHARE = 0.4
MIN_CHANGING_SLICES = 0.4
MAX_PLAIN_PARTS = 5
MAX_DENTED_SHARE = 0.05


def edge_fit(mask: Mask, image: sitk.Image) -> float | None:
    """Measure from 0 to 1 how consistently a scan is brighter, or darker, just inside an outline than outside.

    It is that of the region that fits best, and `None` if all are too small to tell.
    """
    grid = _around(mask.cropped().grid)
    voxels = grid.sample(sitk.Cast(image, sitk.sitkFloat32), outside=np.nan)
    voxels[voxels == sitk.GetArrayViewFromImage(image)[0, 0, 0]] = np.nan  # Any mask fits the rim of a stripped brain.
    fits = []
    for inside in mask.on(grid).regions().values():
        points = np.argwhere(outline(inside)).T
        inwards = np.array(np.gradient(ndimage.gaussian_filter(inside.astype(np.float32), 1)))[:, *points]
        inwards /= np.linalg.norm(inwards, axis=0) + 1e-9
        inner, outer = (ndimage.map_coordinates(voxels, points + step * inwards, order=1) for step in (0.25, -1.5))
        steps = np.sign(inner - outer)
        shown = steps[~np.isnan(steps)]
        if len(steps) >= MIN_POINTS:
            fits.append(abs(float(shown.mean())) if len(shown) >= MIN_SHOWN_SHARE * len(steps) else 0.0)
    return max(fits, default=None)


def _around(grid: Grid) -> Grid:
    """A coarse grid that covers `grid` with a margin."""
    coarse = grid.with_spacing(STEP_MM)
    return coarse.cropped(tuple(slice(-3, length + 3) for length in coarse.shape))


def is_traced(mask: Mask) -> bool:
    """Whether a mask is so irregular that it must have been traced from an image, unlike a ball or a block."""
    inside = mask.cropped().labels > 0
    if np.count_nonzero(inside) < MIN_POINTS:
        return False
    changes = [np.diff(inside, axis=axis).any(axis=tuple({0, 1, 2} - {axis})).mean() for axis in range(3)]
    parts, sizes = connected_components(inside)
    is_irregular = len(sizes) > MAX_PLAIN_PARTS + 1 or _is_dented(parts == sizes.argmax())
    return bool(max(changes) > MIN_CHANGING_SLICES and is_irregular)


def _is_dented(part: np.ndarray) -> bool:
    """Whether many of the voxels that border it lie inside its convex hull."""
    if np.count_nonzero(part) < MIN_POINTS:
        return False
    from scipy.spatial import ConvexHull  # noqa: PLC0415 (slow to import, and seldom needed)

    planes = ConvexHull(np.argwhere(outline(part)), qhull_options="QJ").equations
    around = np.argwhere(~part & dilated(part))
    around = around[:: len(around) // 2000 + 1]
    return bool(((around @ planes[:, :3].T + planes[:, 3]).max(axis=1) < -0.01).mean() > MAX_DENTED_SHARE)
