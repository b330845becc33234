"""Where the brain is in one scan, by the whole-head network that the deepbet package ships (Fisch et al. 2024).

Only its weights are used. Its second, finer network would take seven times as long; averaging this one
over a patient's sequences does as well, and their agreement shows whether to trust the result.
"""

import functools
import warnings
from importlib import metadata

import numpy as np
import SimpleITK as sitk
import torch

from SlicerPrepAblation.core.grid import Grid

SIDE = 128
# Rounded to this many levels, an estimate compresses to little when it is kept for later. No level is one half.
LEVELS = 256


def brain_probability(image: sitk.Image) -> sitk.Image:
    """For an LPS-oriented image, the chance that each place in its field of view is brain."""
    field = Grid.of(image)
    grid = field.with_spacing(field.extent_mm / SIDE)
    voxels = grid.sample(image)
    low, high = np.percentile(voxels.ravel()[::3], [0.5, 99.5])
    if low == high:
        return grid.image(np.zeros_like(voxels))
    voxels = voxels.clip(low, high)
    # The network was trained on [i, j, k] arrays in RAS order, with this mean and spread.
    ras = ((voxels - voxels.mean()) / voxels.std() * 0.226 + 0.449).T[::-1, ::-1]
    network = _network()  # It can only be optimised outside these modes.
    with torch.inference_mode(), torch.jit.optimized_execution(False):
        probability = network(torch.from_numpy(ras.astype(np.float32, order="C"))[None, None])[0, 1].numpy()
    return grid.image((np.floor(probability[::-1, ::-1].T * LEVELS).clip(max=LEVELS - 1) + 0.5) / LEVELS)


@functools.cache
def _network() -> torch.nn.Module:
    path = metadata.distribution("deepbet").locate_file("data/models/bbox_model.pt")
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return torch.jit.optimize_for_inference(torch.jit.load(str(path), map_location="cpu").eval())
