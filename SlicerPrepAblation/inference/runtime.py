"""The interface between a model's card and the library that runs its networks."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from SlicerPrepAblation.core.grades import Grade

# One stage of a network, as a function of float32 arrays [channel, k, j, i].
Stage = Callable[..., np.ndarray]


class Runtime(Protocol):
    """Runs a model's networks, and knows nothing of windows, mirroring or masks.

    Attributes:
        name: The library, as a result's record gives it.
        device: "cpu" or "cuda".
        tile: The size of tile, in half-resolution voxels, on which it runs ZoomNet's head fastest.
    """

    name: str
    device: str
    tile: tuple[int, int, int]

    def run(self, stage: str, grade: Grade | None, *inputs: np.ndarray) -> np.ndarray:
        """Run one of the `STAGES` of the network for `grade`. All arrays are float32 [channel, k, j, i]."""


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """Turn logits into probabilities."""
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-logits))
