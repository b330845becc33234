"""Operations on boolean masks. A part is a connected component, in which voxels may touch at a corner."""

import numpy as np
from scipy import ndimage

from SlicerPrepAblation.core.grid import bounding_box


def connected_components(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the connected components from 1. Returns their map, and the voxel count by number (0 for none)."""
    parts, _ = ndimage.label(mask, np.ones((3, 3, 3)))
    return parts, np.bincount(parts[mask], minlength=1)


def largest_component(mask: np.ndarray) -> np.ndarray:
    """Keep only the largest connected component of a mask."""
    parts, sizes = connected_components(mask)
    return mask & (parts == sizes.argmax())


def filled(mask: np.ndarray) -> np.ndarray:
    """Fill the enclosed holes of a non-empty mask."""
    box = bounding_box(mask)
    outside, _ = ndimage.label(np.pad(~mask[box], 1, constant_values=True))
    result = mask.copy()
    result[box] = (outside != outside[0, 0, 0])[1:-1, 1:-1, 1:-1]
    return result


def dilated(mask: np.ndarray, steps: int = 1) -> np.ndarray:
    """Grow a mask by `steps` voxels along the axes. This equals scipy's dilation and is many times faster."""
    for _ in range(steps):
        before, mask = mask, mask.copy()
        for axis in range(mask.ndim):
            source, target = before.swapaxes(0, axis), mask.swapaxes(0, axis)
            target[1:] |= source[:-1]
            target[:-1] |= source[1:]
    return mask


def eroded(mask: np.ndarray, steps: int = 1) -> np.ndarray:
    """Shrink a mask by `steps` voxels along the axes, also from the array's edges."""
    return ~dilated(~np.pad(mask, 1), steps)[(slice(1, -1),) * mask.ndim]


def outline(mask: np.ndarray, width: int = 1) -> np.ndarray:
    """The voxels of a mask that lie within `width` voxels of its outside."""
    return mask & ~eroded(mask, width)


def deepest_voxel(mask: np.ndarray, spacing_mm: tuple[float, ...]) -> tuple[int, ...]:
    """The [k, j, i] index farthest inside a non-empty mask, whose voxel size is given in (i, j, k) order."""
    box = bounding_box(mask, 1)
    depth = ndimage.distance_transform_edt(mask[box], spacing_mm[::-1])
    deepest = np.unravel_index(depth.argmax(), depth.shape)
    return tuple(int(at + side.start) for at, side in zip(deepest, box, strict=True))


def dice(first: np.ndarray, second: np.ndarray, if_empty: float = 0.0) -> float:
    """The Dice coefficient of two masks, or `if_empty` if both are empty."""
    total = int(np.count_nonzero(first) + np.count_nonzero(second))
    return 2 * int(np.count_nonzero(first & second)) / total if total else if_empty


def parts_touching(mask: np.ndarray, place: tuple[slice, ...] | tuple[int, ...] | np.ndarray) -> np.ndarray:
    """Keep the connected parts of a mask that have a voxel at `place`, which is a box, an index or another mask."""
    parts, sizes = connected_components(mask)
    is_touching = np.zeros(len(sizes), bool)
    is_touching[parts[place]] = True
    return is_touching[parts] & mask
