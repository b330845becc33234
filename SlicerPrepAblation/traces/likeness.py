"""A thumbnail by which one head can be found again, though it was rescaled, cropped or stored another way."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

SIDE = 20
# Correlations above which two thumbnails are of one scan, and probably of one head.
SAME_SCAN, SAME_HEAD = 0.95, 0.8


def thumbnail(image: sitk.Image, blank: float) -> np.ndarray | None:
    """Of unit length, so that the product of two is their correlation. It has the detail, not the outline."""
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
    detail = (small - ndimage.gaussian_filter(small, 1.2))[
        np.linalg.norm(np.indices(small.shape) - (SIDE - 1) / 2, axis=0) < SIDE / 2
    ]
    return (detail - detail.mean()) / (np.linalg.norm(detail - detail.mean()) or 1)
