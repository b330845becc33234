"""Deformable registration of two brains, by diffeomorphic demons (Vercauteren et al. 2009)."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.preprocessing.prepared import Warp
from SlicerPrepAblation.preprocessing.registration import BINS, RegistrationImage

# Voxel size in mm and iterations. The field is kept smooth, so that a tumour is moved but not squeezed away.
LEVELS = ((8, 30), (4, 30))
SMOOTHING_VOXELS = 1.5
# Beyond its grid a field ends abruptly, and has no inverse.
MARGIN_MM = 16


def deform(fixed: RegistrationImage, moving: RegistrationImage, linear: sitk.Transform) -> Warp:
    """The warp between `fixed`'s space and `moving`'s, on top of a linear transform from the one to the other."""
    placed = fixed.grid.sample(moving.image(), linear)
    pair = (fixed.voxels, _intensity_matched(fixed.voxels, placed))
    field = None
    for spacing_mm, iterations in LEVELS:
        grid, margin = fixed.grid.with_spacing(spacing_mm), MARGIN_MM // spacing_mm
        grid = grid.cropped(tuple(slice(-margin, side + margin) for side in grid.shape))
        images = [_downsampled(voxels, fixed.grid, grid) for voxels in pair]
        demons = sitk.DiffeomorphicDemonsRegistrationFilter()
        demons.SetNumberOfIterations(iterations)
        demons.SetStandardDeviations(SMOOTHING_VOXELS)
        demons.SetMaximumRMSError(0)
        field = demons.Execute(*images) if field is None else demons.Execute(*images, sitk.Resample(field, images[0]))
    inverse = sitk.InvertDisplacementField(field, 50, 0.01, 0.0001, enforceBoundaryCondition=False)
    forward, backward = (sitk.DisplacementFieldTransform(sitk.Image(one)) for one in (field, inverse))
    return Warp(sitk.CompositeTransform([linear, forward]), sitk.CompositeTransform([backward, linear.GetInverse()]))


def _intensity_matched(model: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    """Replace each intensity by the mean that `model` has in the same places, as demons need like intensities."""
    bins = np.ceil(voxels * BINS).astype(int)
    both = (bins > 0) & (model > 0)
    means = np.bincount(bins[both], model[both], BINS + 1) / np.bincount(bins[both], minlength=BINS + 1).clip(1)
    return means[bins].astype(np.float32)


def _downsampled(voxels: np.ndarray, grid: Grid, coarse: Grid) -> sitk.Image:
    blurred = ndimage.gaussian_filter(voxels, coarse.spacing_mm[0] / grid.spacing_mm[0] / 2.5)
    return coarse.image(coarse.sample(grid.image(blurred)))
