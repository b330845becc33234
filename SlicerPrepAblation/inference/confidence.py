"""Judging a mask by the probabilities that it was made from."""

import numpy as np

from SlicerPrepAblation.core.shapes import connected_components
from SlicerPrepAblation.models.card import Prediction

NOTABLE_ML = 1.0
# An innermost region that is more likely wrong than right may be dropped as a speck.
MIN_SPECK_CONFIDENCE = 0.5


def low_confidence_parts(probability: np.ndarray, prediction: Prediction, voxel_ml: float) -> np.ndarray:
    """Mark the connected parts whose mean probability is too low. The main part is spared unless it is small."""
    found = probability > 0.5
    parts, sizes = connected_components(found)
    evidence = np.bincount(parts[found], probability[found], minlength=1)
    is_spared = (evidence == evidence.max()) & (sizes * voxel_ml >= prediction.spared_from_ml)
    return ((evidence < prediction.min_confidence * sizes) & ~is_spared)[parts]


def confidence(probability: np.ndarray, kept: np.ndarray, voxel_ml: float) -> float | None:
    """Estimate the Dice that a region's mask, `kept`, would have if its probabilities were right.

    An empty region has the confidence 0 if its probabilities add up to a notable volume, and otherwise none.
    """
    expected = float(probability.sum())
    if not kept.any() and expected * voxel_ml < NOTABLE_ML:
        return None
    return 2 * float(probability[kept].sum()) / (expected + int(np.count_nonzero(kept)))


def is_speck(probability: np.ndarray, kept: np.ndarray, prediction: Prediction, voxel_ml: float) -> bool:
    """Whether a region's mask is both so small and so doubtful that the region is more likely absent."""
    is_small = 0 < np.count_nonzero(kept) * voxel_ml < prediction.speck_ml
    return bool(is_small) and (confidence(probability, kept, voxel_ml) or 0) < MIN_SPECK_CONFIDENCE
