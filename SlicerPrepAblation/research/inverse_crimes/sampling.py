"""Random undersampling masks of variable density."""

import functools
from typing import Literal

import numpy as np
from scipy import fft, optimize

from SlicerPrepAblation.research.inverse_crimes.kspace import centre

Density = Literal["uniform", "weak", "strong"]
Pattern = Literal["2d", "columns"]

DRAWS = 50
CENTRE_SHARE = 12 / 640
# The paper's exponents for a weak and a strong density, by acceleration.
_EXPONENTS = {2: (7, 1), 3: (7, 2), 4: (7, 3), 6: (12, 5), 8: (12, 7)}


@functools.lru_cache(maxsize=8)
def probabilities(shape: tuple[int, ...], density: Density, acceleration: int) -> np.ndarray:
    """Return each sample's chance of being measured: min(1, (1 - r)^p + c).

    r runs from 0 at the centre to 1 at the corner, and c makes the mean 1 / `acceleration`.
    """
    if density == "uniform":
        return np.full(shape, 1 / acceleration)
    offsets = np.meshgrid(*((np.arange(side) - side // 2) / (side / 2) for side in shape), indexing="ij")
    radius = np.linalg.norm(offsets, axis=0)
    peak = (1 - radius / radius.max()) ** _EXPONENTS[acceleration][density == "strong"]
    offset = optimize.brentq(lambda c: (peak + c).clip(0, 1).mean() - 1 / acceleration, -1, 1)
    return (peak + offset).clip(0, 1)


def draw_mask(
    shape: tuple[int, ...],
    pattern: Pattern,
    density: Density,
    acceleration: int,
    rng: np.random.Generator,
    draws: int = DRAWS,
) -> np.ndarray:
    """Draw several random masks, keep the one whose aliasing has the lowest peak, and sample its centre fully."""
    chances = probabilities(shape if pattern == "2d" else shape[1:], density, acceleration)
    order = (rng.random(chances.shape, np.float32) / chances.clip(1e-9) for _ in range(draws))
    candidates = (keys <= np.quantile(keys, 1 / acceleration, method="lower") for keys in order)

    def side_lobe(mask: np.ndarray) -> float:
        return float(np.abs(fft.rfftn((mask / chances.clip(1e-9)).astype(np.float32))).ravel()[1:].max())

    mask = min(candidates, key=side_lobe) if draws > 1 else next(candidates)
    mask[centre(mask.shape, tuple(max(round(CENTRE_SHARE * side), 1) for side in mask.shape))] = True
    return np.broadcast_to(mask, shape)


def effective_acceleration(mask: np.ndarray, acquired: tuple[int, ...]) -> float:
    """Return the acceleration within the part of k-space that holds real data."""
    return float(1 / mask[centre(mask.shape, acquired)].mean())
