"""Finding lesion change between two aligned FLAIRs, with the network of `networks.change` on ONNX Runtime."""

from pathlib import Path

import numpy as np

from SlicerPrepAblation.core.shapes import parts_touching
from SlicerPrepAblation.inference.runtime import sigmoid
from SlicerPrepAblation.networks.onnx_session import open_session

GRAPH_FILE = Path(__file__).parents[1] / "networks" / "change.onnx"
# What the network's array sides must be multiples of, in (k, j, i) order.
SIDE_MULTIPLES = (8, 8, 8)
# Differences are small beside intensities, so the network is given them magnified.
DIFFERENCE_GAIN = 2.0
# The probability from which a voxel has changed: anywhere, and where the visit's mask has a lesion.
MIN_PROBABILITY, MIN_IN_LESION = 0.5, 0.1
# A change needs one voxel that is this sure. Small lesions seem to come and go with the position of thick slices.
MIN_PEAK = 0.75


def lesion_change(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return each voxel's probability of having gained lesion, less that of having lost it.

    The scans are those of a `VisitPair` on its halfway grid, and 0 outside the brain.
    """
    padding = [(0, -side % multiple) for side, multiple in zip(before.shape, SIDE_MULTIPLES, strict=True)]
    session = open_session(GRAPH_FILE.read_bytes())
    visits = network_input(np.pad(before, padding), np.pad(after, padding))
    (logits,) = session.run(None, {session.get_inputs()[0].name: visits[None]})
    gained, lost = unpacked(sigmoid(logits[0]))[:, *map(slice, before.shape)]
    return gained - lost


def changed_voxels(probability: np.ndarray, lesions: np.ndarray) -> np.ndarray:
    """Outline the changes in a map of their probability. Each reaches further where the mask `lesions` agrees."""
    likely = (probability > MIN_PROBABILITY) | (lesions & (probability > MIN_IN_LESION))
    return parts_touching(likely, probability > MIN_PEAK)


def network_input(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Pack the mean and the difference of two scans, whose tissue is at about 1."""
    before, after = before.clip(0, 3), after.clip(0, 3)
    return packed(np.stack([(before + after) / 2 - 1, DIFFERENCE_GAIN * (after - before)]).astype(np.float32))


def packed(volumes: np.ndarray) -> np.ndarray:
    """Halve the slices of [channel, k, j, i] volumes, by turning each 2 x 2 block of pixels into four channels."""
    channels, k, j, i = volumes.shape
    return volumes.reshape(channels, k, j // 2, 2, i // 2, 2).transpose(0, 3, 5, 1, 2, 4).reshape(-1, k, j // 2, i // 2)


def unpacked(volumes: np.ndarray) -> np.ndarray:
    """Undo `packed`."""
    _, k, j, i = volumes.shape
    return volumes.reshape(-1, 2, 2, k, j, i).transpose(0, 3, 4, 1, 5, 2).reshape(-1, k, 2 * j, 2 * i)
