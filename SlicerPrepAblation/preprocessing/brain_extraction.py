"""Finding the brain in one scan of any sequence, with the small network of `networks.brain` on ONNX Runtime."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from SlicerPrepAblation.core.grid import Grid, bounding_box
from SlicerPrepAblation.networks.onnx_session import open_session

GRAPH_FILE = Path(__file__).parents[1] / "networks" / "brain.onnx"
# The voxel size that the network was trained at.
SPACING_MM = 2.5
SIDE_MULTIPLE = 8
# A field of view that is wider than this many voxels, as a wrong header gives, is sampled more coarsely.
MAX_SIDE = 192
# The network is shown the box around all that is brighter than this, with a margin of air.
MIN_HEAD_SIGNAL, AIR_VOXELS = 0.4, 4
# Rounded to this many levels, a probability map compresses well when it is stored. No level is one half.
LEVELS = 256


def brain_probability(image: sitk.Image) -> sitk.Image:
    """The probability of brain throughout the field of view of an LPS-ordered image, on voxels of about 2.5 mm."""
    field = Grid.of(image)
    # A field of view often holds a whole number of voxels and a half. A header's last digit must not decide the size.
    size = np.round(field.extent_mm / SPACING_MM + 0.01).clip(1, MAX_SIDE)
    grid = field.with_spacing(field.extent_mm / size)
    voxels, probability = normalised(grid.sample(image)), np.zeros(grid.shape, np.float32)
    if (head := voxels > MIN_HEAD_SIGNAL).any():
        box = bounding_box(head, AIR_VOXELS)
        probability[box] = 0.5 + 0.5 * np.tanh(brain_logits(voxels[box]) / 2)
    return grid.image((np.floor(probability * LEVELS).clip(max=LEVELS - 1) + 0.5) / LEVELS)


def brain_logits(voxels: np.ndarray) -> np.ndarray:
    """Run the network on a volume of normalised intensities, of any shape."""
    session = open_session(GRAPH_FILE.read_bytes())
    padded = np.pad(voxels, [(0, -side % SIDE_MULTIPLE) for side in voxels.shape])
    (logits,) = session.run(None, {session.get_inputs()[0].name: padded[None, None]})
    return logits[0, 0, *map(slice, voxels.shape)]


def normalised(voxels: np.ndarray) -> np.ndarray:
    """Intensities with the background at 0 and the head's tissue around 1, however much air surrounds the head."""
    sample = voxels[::2, ::2, ::2]
    low = np.percentile(sample, 0.5)
    tissue = sample[sample > sample.mean()]
    if not tissue.size or (typical := np.median(tissue)) <= low:
        return np.zeros(voxels.shape, np.float32)
    return ((voxels - low) / (typical - low)).clip(0, 3).astype(np.float32)
