"""How a model uses a glioma's grade."""

import numpy as np
import torch

from SlicerPrepAblation.core.grades import Grade
from SlicerPrepAblation.core.label_schemes import ENHANCING
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.models.card import ModelPerGrade


def grade_sign(grade: Grade | None) -> int:
    return {Grade.HIGH: 1, Grade.LOW: -1, None: 0}[grade]


def with_grade(images: torch.Tensor, sign: int) -> torch.Tensor:
    """Images [batch, channel, ...] with a channel for the grade.

    Instance normalisation would cancel a constant, so the sign multiplies one plus the first channel.
    """
    inside = (images != 0).any(dim=1, keepdim=True)
    return torch.cat([images, sign * (images[:, :1] + 1) * inside], dim=1)


def enhancing_share(mask: Mask) -> float:
    return int(np.count_nonzero(mask.labels == ENHANCING.value)) / max(int(np.count_nonzero(mask.labels)), 1)


def fit_grade_rule(shares: dict[Grade, list[float]], patients: dict[Grade, int]) -> ModelPerGrade:
    """The enhancing share that best tells these cases' grades apart, with both grades counting alike."""
    high, low = np.array(shares[Grade.HIGH]), np.array(shares[Grade.LOW])
    seen = np.unique([0, *high, *low, 1])
    cuts = (seen[1:] + seen[:-1]) / 2
    accuracy = ((high > cuts[:, None]).mean(axis=1) + (low <= cuts[:, None]).mean(axis=1)) / 2
    return ModelPerGrade(
        enhancing_share=round(float(cuts[accuracy.argmax()]), 5),
        agreement=round(float(accuracy.max()), 3),
        patients=patients,
    )
