"""Model-labelled brain masks for the whole heads, from the two networks of deepbet (Fisch et al. 2024)."""

import functools
import warnings
from importlib import metadata

import numpy as np
import SimpleITK as sitk
import torch

from SlicerPrepAblation.core.grid import Grid, bounding_box
from SlicerPrepAblation.core.shapes import largest_component


def teacher_probability(image: sitk.Image) -> sitk.Image:
    """The probability of brain in an LPS-ordered head: one network finds the brain's box, the other outlines it."""
    field = Grid.of(image)
    coarse = field.with_spacing(field.extent_mm / 128)
    voxels = coarse.sample(image)
    window = np.percentile(voxels, [0.5, 99.5])
    found = largest_component(_predict("bbox_model", voxels.clip(*window)) > 0.5)
    box = coarse.cropped(bounding_box(found, 9))
    fine = box.with_spacing(box.extent_mm / 256)
    return fine.image(_predict("model", fine.sample(image).clip(*window)))


def _predict(name: str, voxels: np.ndarray) -> np.ndarray:
    # The networks were trained on [i, j, k] arrays in RAS order, with this mean and spread.
    ras = ((voxels - voxels.mean()) / voxels.std() * 0.226 + 0.449).T[::-1, ::-1]
    with torch.no_grad(), torch.jit.optimized_execution(False):
        output = _network(name)(torch.from_numpy(ras.astype(np.float32, order="C"))[None, None].bfloat16())
    return output[0, 1].float().numpy()[::-1, ::-1].T


@functools.cache
def _network(name: str) -> torch.nn.Module:
    path = metadata.distribution("deepbet").locate_file(f"data/models/{name}.pt")
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        network = torch.jit.load(str(path), map_location="cpu").eval()
    return network.to(torch.bfloat16).to(memory_format=torch.channels_last_3d)
