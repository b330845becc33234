"""The channels through which a click network sees the mask and the clicks. Training and correcting share them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from SlicerPrepAblation.core.grid import Box

# Standard deviations, in voxels, of the spot that marks each click and of the two that spread from the newest.
SPOT_VOXELS = 2.0
SPREAD_VOXELS = (6.0, 18.0)
NEARBY_VOXELS = 2


class Point(NamedTuple):
    """A click in a window: its [k, j, i] index, and whether each region is there."""

    voxel: np.ndarray
    regions: np.ndarray


def halved(volumes: np.ndarray) -> np.ndarray:
    """Average each block of 2x2x2 voxels of [channel, k, j, i], whose sides are even."""
    total = volumes.view(np.uint8) if volumes.dtype == bool else volumes
    total = total[:, ::2] + total[:, 1::2]
    total = total[:, :, ::2] + total[:, :, 1::2]
    return (total[..., ::2] + total[..., 1::2]) * np.float32(1 / 8)


def bell(axes: Sequence[np.ndarray], centre: np.ndarray, width: float) -> np.ndarray:
    """Return a Gaussian of height 1 as [k, j, i], on voxels whose positions along each axis are `axes`."""
    k, j, i = (
        np.exp(-np.minimum(np.square((axis - at) / width) / 2, 20)).astype(np.float32)
        for axis, at in zip(axes, centre, strict=True)
    )
    return k[:, None, None] * (j[:, None] * i)


def half_axes(shape: Sequence[int]) -> list[np.ndarray]:
    """Return the positions of a window's half-resolution voxels along each axis, in full-resolution voxels."""
    return [np.arange(0.5, side, 2) for side in shape]


def box_axes(box: Box) -> list[np.ndarray]:
    """Return the positions of a box's voxels along each axis."""
    return [np.arange(side.start, side.stop) for side in box]


def guidance(mask: np.ndarray, points: Sequence[Point], box: Box | None = None) -> np.ndarray:
    """Draw the guidance for a `box` of a window, or for the whole window at half resolution.

    `mask` is the window's regions as booleans [region, k, j, i], and the last of `points` is the click to answer. The
    channels are: each region's mask as -1 or 1; a spot for each click, positive in the regions that it names; and a
    wide spread from the newest click, positive in the regions that it adds and negative in those that it takes away.
    """
    axes = box_axes(box) if box else half_axes(mask.shape[1:])
    shown = mask[:, *box].astype(np.float32) if box else halved(mask)
    spots = np.zeros_like(shown)
    for point in points:
        spots += np.where(point.regions, 2, -2).astype(np.float32)[:, None, None, None] * bell(
            axes, point.voxel, SPOT_VOXELS
        )
    index, wanted = points[-1]
    nearby = mask[:, *(slice(max(at - NEARBY_VOXELS, 0), at + NEARBY_VOXELS + 1) for at in index)].mean(axis=(1, 2, 3))
    # The neighbours count too, so that a click which has just missed an error still says which way it goes.
    change = (2.0 * wanted - mask[:, *index] - nearby).astype(np.float32)
    spread = sum(bell(axes, index, width) for width in SPREAD_VOXELS)
    return np.concatenate([2 * shown - 1, spots.clip(-2, 2), change[:, None, None, None] * spread])
