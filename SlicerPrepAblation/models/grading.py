"""How a model uses a glioma's grade."""

from typing import TYPE_CHECKING, TypeVar

import numpy as np

from SlicerPrepAblation.core.grades import Grade
from SlicerPrepAblation.core.label_schemes import ENHANCING
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.models.card import ModelPerGrade

if TYPE_CHECKING:
    from torch import Tensor

Images = TypeVar("Images", np.ndarray, "Tensor")


def grade_sign(grade: Grade | None) -> int:
    """Encode a grade as 1 for high, -1 for low and 0 for unknown."""
    return {Grade.HIGH: 1, Grade.LOW: -1, None: 0}[grade]


def with_grade(images: Images, sign: int) -> Images:
    """Add a channel for the grade to images [batch, channel, ...], in numpy or in torch.

    Instance normalisation would cancel a constant, so the sign multiplies one plus the first channel.
    """
    extended = images[:, [*range(images.shape[1]), 0]]
    extended[:, -1] = sign * (images[:, 0] + 1) * (images != 0).any(1)
    return extended


def enhancing_share(mask: Mask) -> float:
    """Return the share of a whole tumour that enhances. A cavity is no part of either."""
    return int(np.count_nonzero(mask.labels == ENHANCING.value)) / max(int(np.count_nonzero(mask.main_region())), 1)


def fit_grade_rule(shares: dict[Grade, list[float]], patients: dict[Grade, int]) -> ModelPerGrade:
    """Find the enhancing share that best tells these cases' grades apart, with both grades counting alike."""
    high, low = np.array(shares[Grade.HIGH]), np.array(shares[Grade.LOW])
    seen = np.unique([0, *high, *low, 1])
    cuts = (seen[1:] + seen[:-1]) / 2
    accuracy = ((high > cuts[:, None]).mean(axis=1) + (low <= cuts[:, None]).mean(axis=1)) / 2
    return ModelPerGrade(
        enhancing_share=round(float(cuts[accuracy.argmax()]), 5),
        agreement=round(float(accuracy.max()), 3),
        patients=patients,
    )
