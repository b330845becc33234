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
        images = np.pad(images, [(0, 0), *((0, missing) for missing in np.maximum(size - shape, 0))])

    def averaged(window: np.ndarray) -> np.ndarray:
        probabilities = predict(window)
        if probabilities.shape[1:] != window.shape[1:]:
            raise InputError("the network's output is not the size of its input. Check the window in the model's card.")
        return (probabilities + predict(window[..., ::-1])[..., ::-1]) / 2 if prediction.mirror else probabilities

    blended = blend_windows(averaged, images, _gaussian_weights(size), prediction.overlap, skips_blank=True)
    return blended[:, *map(slice, shape)]


def blend_windows(
    predict: Callable[[np.ndarray], np.ndarray],
    images: np.ndarray,
    weight: np.ndarray,
    overlap: float,
    *,
    skips_blank: bool = False,
) -> np.ndarray:
    """Return the weighted mean of what `predict` gives in overlapping windows, which have the shape of `weight`.

    Images that are smaller than a window are padded on both sides. A blank window that is skipped counts as zeros.
    """
    shape, size = np.array(images.shape[1:]), weight.shape
    missing = np.maximum(size - shape, 0)
    before = missing // 2
    images = np.pad(images, [(0, 0), *zip(before, missing - before, strict=True)]) if missing.any() else images

    total, weights = None, np.zeros(images.shape[1:], np.float32)
    for corner in itertools.product(*map(_starts, images.shape[1:], size, [overlap] * 3)):
        box = tuple(slice(start, start + side) for start, side in zip(corner, size, strict=True))
        weights[box] += weight
        window = images[:, *box]
        if skips_blank and total is not None and not window.any():
            continue
        outputs = predict(window)
        if total is None:
            total = np.zeros((len(outputs), *weights.shape), np.float32)
        total[:, *box] += outputs * weight
    assert total is not None
    total /= weights
    return total[:, *map(slice, before, before + shape)]


def _starts(length: int, side: int, overlap: float) -> list[int]:
    count = math.ceil((length - side) / max(side * (1 - overlap), 1)) + 1
    return np.linspace(0, length - side, count).round().astype(int).tolist()


def _gaussian_weights(size: np.ndarray) -> np.ndarray:
    """Weight a window most in its middle, where the network has the most context."""
    k, j, i = (np.exp(-0.5 * np.linspace(-2, 2, side, dtype=np.float32) ** 2) for side in size)
    return k[:, None, None] * j[:, None] * i
