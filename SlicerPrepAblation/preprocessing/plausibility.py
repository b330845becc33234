"""Whether what the network outlined is a brain. It outlines something in any image, even in noise."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from SlicerPrepAblation.data.grid import Grid, bounding_box
from SlicerPrepAblation.data.shapes import largest_part

BRAIN_ML = (250, 2600)
MAX_LENGTH_MM = 230
MAX_UNSURE_SHARE = 0.1
MIN_RIM_CONTRAST = 0.15
SPACING_MM = 2


def doubt_about(probability: sitk.Image, image: sitk.Image, background: float) -> str | None:
    """What speaks against the outlined shape being a brain, if anything does."""
    grid = Grid.of(image).with_spacing(SPACING_MM)
    shape = largest_part(grid.sample(probability) > 0.5)
    volume_ml = np.count_nonzero(shape) * grid.voxel_ml
    if not BRAIN_ML[0] <= volume_ml <= BRAIN_ML[1]:
        return f"has {volume_ml:,.0f} mL"
    if (length_mm := SPACING_MM * max(side.stop - side.start for side in bounding_box(shape))) > MAX_LENGTH_MM:
        return f"is {length_mm} mm long"
    chances = sitk.GetArrayViewFromImage(probability)
    if np.count_nonzero(np.abs(chances - 0.5) < 0.4) > MAX_UNSURE_SHARE * np.count_nonzero(chances > 0.5):
        return "has no clear outline"
    box = bounding_box(shape, 4)
    if (
        _rim_contrast(shape[box], grid.cropped(box).sample(image, nearest=True, outside=background), background)
        < MIN_RIM_CONTRAST
    ):
        return "has neither a skull nor a blank background around it"
    return None


def _rim_contrast(shape: np.ndarray, voxels: np.ndarray, background: float) -> float:
    """How much commoner dark voxels are just outside the shape than deep in it. Bone is dark in every sequence."""
    low = np.percentile(voxels, 1)
    dark = ndimage.maximum_filter((voxels == background) | (voxels - low < 0.4 * (np.median(voxels[shape]) - low)), 3)
    rim, core = ndimage.binary_dilation(shape, iterations=3) & ~shape, ndimage.binary_erosion(shape, iterations=7)
    return float(dark[rim].mean() - dark[core].mean()) if rim.any() and core.any() else 0.0
