"""Running any network over a volume of any size, in memory that the window alone decides."""

import itertools
import math

import numpy as np
import torch
from torch.nn import functional

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.models.card import Prediction
from SlicerPrepAblation.models.network_specs import Windows


def slide(
    network: torch.nn.Module, images: torch.Tensor, windows: Windows, prediction: Prediction, device: torch.device
) -> np.ndarray:
    """Probabilities [region, k, j, i] for `images` [channel, k, j, i].

    Only one window at a time is on the device, and blank ones are passed over.
    """
    shape = np.array(images.shape[1:])
    size = np.array(windows.size)
    if windows.multiple:
        size = np.minimum(size, shape + -shape % windows.multiple)
    missing = np.maximum(size - shape, 0)
    before = missing * 0 if windows.multiple else missing // 2
    images = functional.pad(images, np.column_stack([before, missing - before])[::-1].ravel().tolist())

    weight = _taper(size)
    total, weights = None, torch.zeros(images.shape[1:])
    for corner in itertools.product(*map(_starts, images.shape[1:], size, [prediction.overlap] * 3)):
        box = [slice(start, start + side) for start, side in zip(corner, size, strict=True)]
        weights[*box] += weight
        if total is not None and not images[:, *box].any():
            continue
        window = images[None, :, *box].to(device, memory_format=torch.channels_last_3d)
        chances = _chances(network, window)
        if prediction.mirror:
            chances = (chances + _chances(network, window.flip(-1)).flip(-1)) / 2
        total = torch.zeros(len(chances), *weights.shape) if total is None else total
        total[:, *box] += chances * weight
    assert total is not None
    return total.div_(weights)[:, *map(slice, before, before + shape)].numpy()


def _chances(network: torch.nn.Module, window: torch.Tensor) -> torch.Tensor:
    logits = network(window)[0]
    if logits.shape[1:] != window.shape[2:]:
        raise InputError("the network's output is not the size of its input. Check the window in the model's card.")
    return logits.float().sigmoid().cpu()


def _starts(length: int, side: int, overlap: float) -> list[int]:
    count = math.ceil((length - side) / (side * (1 - overlap))) + 1
    return np.linspace(0, length - side, count).round().astype(int).tolist()


def _taper(size: np.ndarray) -> torch.Tensor:
    """A window counts most in its middle, where the network has the most context."""
    k, j, i = (torch.linspace(-2, 2, int(side)).square().mul(-0.5).exp() for side in size)
    return k[:, None, None] * j[:, None] * i
