"""Sliding-window inference: running any network over a volume of any size, one window at a time."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.models.card import Prediction
from SlicerPrepAblation.models.network_specs import Windows


def sliding_window_inference(
    predict: Callable[[np.ndarray], np.ndarray], images: np.ndarray, windows: Windows, prediction: Prediction
) -> np.ndarray:
    """Return probabilities [region, k, j, i] for `images` [channel, k, j, i], blended from overlapping windows.

    `predict` gives the probabilities of one window. Blank windows are skipped.
    """
    shape = np.array(images.shape[1:])
    size = np.array(windows.size)
    if windows.multiple:
        size = np.minimum(size, shape + -shape % windows.multiple)
    missing = np.maximum(size - shape, 0)
    before = missing * 0 if windows.multiple else missing // 2
    images = np.pad(images, [(0, 0), *zip(before, missing - before, strict=True)])

    weight = _gaussian_weights(size)
    total, weights = None, np.zeros(images.shape[1:], np.float32)
    for corner in itertools.product(*map(_starts, images.shape[1:], size, [prediction.overlap] * 3)):
        box = tuple(slice(start, start + side) for start, side in zip(corner, size, strict=True))
        weights[box] += weight
        window = images[:, *box]
        if total is not None and not window.any():
            continue
        probabilities = predict(window)
        if probabilities.shape[1:] != window.shape[1:]:
            raise InputError("the network's output is not the size of its input. Check the window in the model's card.")
        if prediction.mirror:
            probabilities = (probabilities + predict(window[..., ::-1])[..., ::-1]) / 2
        if total is None:
            total = np.zeros((len(probabilities), *weights.shape), np.float32)
        total[:, *box] += probabilities * weight
    assert total is not None
    total /= weights
    return total[:, *map(slice, before, before + shape)]


def _starts(length: int, side: int, overlap: float) -> list[int]:
    count = math.ceil((length - side) / (side * (1 - overlap))) + 1
    return np.linspace(0, length - side, count).round().astype(int).tolist()


def _gaussian_weights(size: np.ndarray) -> np.ndarray:
    """Weight a window most in its middle, where the network has the most context."""
    k, j, i = (np.exp(-0.5 * np.linspace(-2, 2, side, dtype=np.float32) ** 2) for side in size)
    return k[:, None, None] * j[:, None] * i
