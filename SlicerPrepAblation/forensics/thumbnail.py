"""Recognising one head in two files, though it was rescaled, cropped or stored another way.

A thumbnail is a small volume of a head's detail. A pattern keeps one bit of each of its voxels, and a sketch is a hash
of the pattern that a model's card may hold.
"""

import functools
import hashlib
import math
from collections.abc import Iterator

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from SlicerPrepAblation.core.grid import Grid

SIDE = 20
# Correlations above which two thumbnails are of one scan, and probably of one head.
SAME_SCAN, SAME_HEAD = 0.95, 0.8
# The same for patterns, which reach 0.58 among 174 different patients, and for sketches, which estimate it to 0.04.
SAME_PATTERN, SAME_SKETCH = 0.72, 0.82
SKETCH_BITS = 512
_BLOCK = 256
_BALL = np.linalg.norm(np.indices((SIDE,) * 3) - (SIDE - 1) / 2, axis=0) < SIDE / 2


def thumbnail(image: sitk.Image, blank: float) -> np.ndarray | None:
    """Make a head's thumbnail, or `None` if the image is too small. The product of two is their correlation."""
    sample = sitk.GetArrayViewFromImage(image)[::3, ::3, ::3]
    if (sample == blank).mean() > 0.1 and (sample < blank).mean() > 0.01:  # Z-scores, with the background left at 0.
        stored, darkest = sitk.GetArrayViewFromImage(image), float(np.percentile(sample[sample != blank], 0.5))
        image, blank = Grid.of(image).image(np.where(stored == blank, darkest, stored)), darkest
    factors = [
        max(round(3 / mm), 1) if size > 4 * SIDE else 1
        for mm, size in zip(image.GetSpacing(), image.GetSize(), strict=True)
    ]
    voxels = sitk.GetArrayFromImage(sitk.DICOMOrient(sitk.BinShrink(image, factors), "LPS")) - blank
    head = np.abs(voxels) > 0.5 * np.abs(voxels).mean()
    if min(voxels.shape) < SIDE // 2 or not head.any():
        return None
    weights, places = np.where(head, 1.0, 0.0), []
    for axis in range(3):  # By its centre and spread, which resampling changes less than its bounds.
        along, mass = np.arange(voxels.shape[axis]), weights.sum(axis=tuple({0, 1, 2} - {axis}))
        centre = np.average(along, weights=mass)
        places.append(centre + np.sqrt(np.average((along - centre) ** 2, weights=mass)) * np.linspace(-1.3, 1.3, SIDE))
    smooth = ndimage.gaussian_filter(voxels, [(one[1] - one[0]) / 2 for one in places])
    small = ndimage.map_coordinates(smooth, np.meshgrid(*places, indexing="ij"), order=1, mode="nearest")
    detail = (small - ndimage.gaussian_filter(small, 1.2))[_BALL]
    return (detail - detail.mean()) / (np.linalg.norm(detail - detail.mean()) or 1)


def pattern_of(image: sitk.Image) -> bytes:
    """Reduce an image to a bit for each voxel of its thumbnail, set where that is bright. It may be empty.

    Unlike the thumbnail, it can't be dominated by one large lesion.
    """
    voxels = sitk.GetArrayViewFromImage(image)
    small = thumbnail(image, float(np.median(np.concatenate([voxels.take([0, -1], a).ravel() for a in range(3)]))))
    return b"" if small is None else np.packbits(small > np.median(small)).tobytes()


def matching_patterns(patterns: list[bytes]) -> Iterator[tuple[int, int]]:
    """Yield the indices, in rising order, of any two patterns of one head, even if one is mirrored."""
    signs = np.array([_signs(pattern) for pattern in patterns]).reshape(-1, _BALL.sum())
    places = np.zeros(_BALL.shape, int)
    places[_BALL] = np.arange(_BALL.sum())
    for start in range(0, len(signs), _BLOCK):
        block, earlier = signs[start : start + _BLOCK], signs[: start + _BLOCK].T
        correlations = np.maximum(block @ earlier, block[:, places[..., ::-1][_BALL]] @ earlier) / _BALL.sum()
        for row, first in np.argwhere(correlations >= SAME_PATTERN).tolist():
            if first < start + row:
                yield first, start + row


def sketch_of(pattern: bytes) -> str:
    """Hash a pattern (Charikar 2002). The hash tells a copy of a scan as the pattern does, but is no picture of it."""
    return np.packbits(_directions() @ _signs(pattern) > 0).tobytes().hex() if pattern else ""


def sketches_match(one: str, other: str) -> bool:
    """Whether two sketches are of the same scan. An empty one matches none."""
    if not (one and other):
        return False
    return math.cos(math.pi * (int(one, 16) ^ int(other, 16)).bit_count() / SKETCH_BITS) >= SAME_SKETCH


def _signs(bits: bytes) -> np.ndarray:
    if not bits:
        return np.zeros(_BALL.sum(), np.float32)
    return np.unpackbits(np.frombuffer(bits, np.uint8)).astype(np.float32) * 2 - 1


@functools.cache
def _directions() -> np.ndarray:
    """The hash's random directions. Sketches are stored, so these come from SHAKE and not from a generator."""
    return _signs(hashlib.shake_128(b"sketch").digest(SKETCH_BITS * int(_BALL.sum()) // 8)).reshape(SKETCH_BITS, -1)
