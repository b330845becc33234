"""Judging a mask by the probabilities that it was made from."""

import numpy as np

from SlicerPrepAblation.core.shapes import connected_components
from SlicerPrepAblation.models.card import Prediction

NOTABLE_ML = 1.0


def low_confidence_parts(probability: np.ndarray, prediction: Prediction, voxel_ml: float) -> np.ndarray:
    """Mark the connected parts whose mean probability is too low. The main part is spared unless it is small."""
    found = probability > 0.5
    parts, sizes = connected_components(found)
    evidence = np.bincount(parts[found], probability[found], minlength=1)
    is_spared = (evidence == evidence.max()) & (sizes * voxel_ml >= prediction.spared_from_ml)
    return ((evidence < prediction.min_confidence * sizes) & ~is_spared)[parts]


def confidence(probabilities: np.ndarray, kept: np.ndarray, voxel_ml: float) -> float | None:
    """Estimate the Dice that the mask would have if the probabilities were right, as a mean over its regions.

    Both arrays are [region, k, j, i]. A region that the mask lacks counts, as 0, only if its probabilities add up to a
    notable volume. An empty mask has no confidence.
    """
    expected = [
        2 * float(chance[inside].sum()) / (float(chance.sum()) + int(np.count_nonzero(inside)))
        for chance, inside in zip(probabilities, kept, strict=True)
        if inside.any() or chance.sum() * voxel_ml >= NOTABLE_ML
    ]
    return round(float(np.mean(expected)), 3) if kept.any() else None
