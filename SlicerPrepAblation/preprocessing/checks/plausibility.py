"""Whether the shape that the brain network outlined is a brain. It may outline something in a test object too."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from SlicerPrepAblation.core.grid import Grid, bounding_box
from SlicerPrepAblation.core.shapes import dilated, eroded, filled, largest_component

BRAIN_ML = (250, 2600)
MAX_LENGTH_MM = 230
# Voxels on the outline are part brain, so real scans have 0.15 to 0.4.
MAX_UNSURE_SHARE = 0.6
MIN_RIM_CONTRAST = 0.15
# In noise, an eighth of the voxels lie this near any one value, as a share of the range.
AIR_TOLERANCE, MIN_AIR_SHARE = 0.05, 0.22
# Real scans have 0.007 or more, and a noisy bottle of water 0.003.
MIN_TEXTURE = 0.004
# What is left of white noise at the scale of the brain's folds, as a share of what it has at the finest scale.
NOISE_AT_FOLDS = 0.14
# Real brains reach 0.89.
MAX_SYMMETRY = 0.92
SPACING_MM = 2


def why_not_a_brain(probability: sitk.Image, image: sitk.Image, background: float) -> str | None:
    """What speaks against the most likely shape being a brain, worded to follow "the shape"; None if nothing does."""
    grid = Grid.of(image).with_spacing(SPACING_MM)
    shape = largest_component(grid.sample(probability) > 0.5)
    volume_ml = np.count_nonzero(shape) * grid.voxel_ml
    if not BRAIN_ML[0] <= volume_ml <= BRAIN_ML[1]:
        return f"has {volume_ml:,.0f} mL"
    if (length_mm := SPACING_MM * max(side.stop - side.start for side in bounding_box(shape))) > MAX_LENGTH_MM:
        return f"is {length_mm} mm long"
    chances = sitk.GetArrayViewFromImage(probability)
    if np.count_nonzero(np.abs(chances - 0.5) < 0.4) > MAX_UNSURE_SHARE * np.count_nonzero(chances > 0.5):
        return "has no clear outline"
    box = bounding_box(shape, 4)
    voxels = grid.cropped(box).sample(image, nearest=True, outside=background)
    has_dark_rim = _rim_contrast(shape[box], voxels, background) >= MIN_RIM_CONTRAST
    if not (has_dark_rim or _is_phase_sensitive(shape[box], voxels, background)):
        return "has neither a skull nor a blank background around it"
    if _texture(shape[box], voxels) < MIN_TEXTURE:
        return "is featureless, as a test object is"
    if _is_symmetric(shape) or _is_symmetric(_test_object(grid, shape, image)):
        return "is as regular as a ball or a bottle"
    return None


def _texture(shape: np.ndarray, voxels: np.ndarray) -> float:
    """The usual contrast deep in the shape at the scale of the brain's folds, without noise, as a share of signal."""
    core = eroded(shape, 5)
    smooth = ndimage.gaussian_filter(voxels, 1)
    band = smooth - ndimage.gaussian_filter(smooth, 3**0.5)
    folds, fine = (np.median(np.abs(one[core])) for one in (band - ndimage.gaussian_filter(band, 2), voxels - smooth))
    signal = np.median(voxels[shape]) - np.percentile(voxels, 1)
    return float(max(folds**2 - (NOISE_AT_FOLDS * fine) ** 2, 0) ** 0.5 / signal) if signal > 0 else 0.0


def _test_object(grid: Grid, shape: np.ndarray, image: sitk.Image) -> np.ndarray:
    """The mask of all that gives signal, on a coarser grid. It is empty for a head, far larger than its brain."""
    voxels = grid.with_spacing(2 * SPACING_MM).sample(image, nearest=True)
    low, high = np.percentile(voxels, (1, 99))
    bright = eroded(dilated(np.pad(voxels > low + 0.1 * (high - low), 2), 2), 2)[2:-2, 2:-2, 2:-2]
    whole = filled(largest_component(bright)) if bright.any() else bright
    return whole & (8 * np.count_nonzero(whole) < 1.7 * np.count_nonzero(shape))


def _is_symmetric(shape: np.ndarray) -> bool:
    """Whether a shape equals its own reflection through its centre, as a ball or a cylinder does.

    A shape that touches the scan's edge never counts, since a slab of a real brain can be symmetric too.
    """
    if not shape.any() or any(shape.take([0, -1], axis).any() for axis in range(3)):
        return False
    points = np.argwhere(shape[::2, ::2, ::2]) * 2
    opposite = np.rint(2 * points.mean(axis=0) - points).astype(int).clip(0, np.subtract(shape.shape, 1))
    return bool(shape[*opposite.T].mean() > MAX_SYMMETRY)


def _rim_contrast(shape: np.ndarray, voxels: np.ndarray, background: float) -> float:
    """How much commoner dark voxels are just outside the shape than deep in it, as bone and blank air are."""
    low = np.percentile(voxels, 1)
    dark = ndimage.maximum_filter((voxels == background) | (voxels - low < 0.4 * (np.median(voxels[shape]) - low)), 3)
    rim, core = dilated(shape, 3) & ~shape, eroded(shape, 7)
    return float(dark[rim].mean() - dark[core].mean()) if rim.any() and core.any() else 0.0


def _is_phase_sensitive(shape: np.ndarray, voxels: np.ndarray, background: float) -> bool:
    """Whether the shape has tissue both darker and brighter than the even air around it. Bone is not dark then."""
    low, high = np.percentile(voxels[shape], (5, 95))
    is_air = np.abs(voxels[~shape] - background) < AIR_TOLERANCE * (high - low)
    return bool(low < background < high and np.count_nonzero(is_air) > MIN_AIR_SHARE * is_air.size)
