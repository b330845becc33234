"""Which sequence a scan looks like, from the intensities inside its brain alone.

Three logistic regressions weigh a few measures. Fluid tells a T2, the order of grey and white matter a FLAIR,
and thin bright structures (vessels, sinuses and the choroid plexus) a contrast agent.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.core.threads import map_in_threads
from SlicerPrepAblation.preprocessing.case_state import CaseState

SPACING_MM = 2
MIN_ZONE_VOXELS = 1000


class Odds(NamedTuple):
    """Log-odds of T2 against the others, of FLAIR against T1-weighted, and of contrast given that it is T1-weighted."""

    t2: float
    flair: float
    contrast: float

    def log_chance(self, sequence: Sequence) -> float:
        """The logarithm of the probability that the scan is this sequence."""
        steps = {
            Sequence.T2: [self.t2],
            Sequence.FLAIR: [-self.t2, self.flair],
            Sequence.T1CE: [-self.t2, -self.flair, self.contrast],
            Sequence.T1: [-self.t2, -self.flair, -self.contrast],
        }
        return -float(np.logaddexp(0, np.negative(steps[sequence])).sum())


# `benchmarks.appearance` prints this table. Its columns are those of `Odds`.
WEIGHTS = {
    "constant": (8.37, 6.09, 19.26),
    "deep level, 1%": (6.29, -1.1, -1.29),
    "deep level, 75%": (1.65, 0.31, -1.42),
    "deep level, 95%": (-0.04, 6.67, -0.37),
    "deep detail, 50%": (-66.69, -30.24, -12.71),
    "middle level, 25%": (2.12, 6.61, 3.97),
    "middle level, 50%": (-13.59, -42.46, -2.5),
    "inner level, 75%": (1.04, -11.09, 0.13),
    "base detail, 90%": (3.09, 10.54, -7.87),
    "vault detail, skew": (0.83, -2.85, 1.41),
    "cortex peaks, 99.8%": (-1.27, -3.65, 0.82),
    "middle peaks, spread": (0.06, -1.04, 3.05),
    "inner vessels": (0.72, 0.53, 0.94),
    "deep vessels": (0.0, -0.03, 2.0),
}


def odds_of(measures: dict[str, float]) -> Odds:
    """The log-odds that the three regressions give to one scan's measures."""
    return Odds(*np.dot(list(measures.values()), [WEIGHTS[name] for name in measures]).tolist())


class BrainScans:
    """A case's aligned scans on a 2 mm grid. They are NaN outside the brain, and where they are blank."""

    def __init__(self, state: CaseState) -> None:
        self.grid = state.grid.with_spacing(SPACING_MM)
        self.inside = state.brain_on(self.grid)
        self.scans = map_in_threads(
            lambda one: np.where(self.inside & state.foreground(one, self.grid), state.aligned(one, self.grid), np.nan),
            state.scans,
        )

    def measures(self) -> dict[Sequence, dict[str, float]]:
        """The measures that `odds_of` weighs, for each standard sequence that shows enough of the brain."""
        depth_mm = SPACING_MM * ndimage.distance_transform_edt(np.pad(self.inside, 1))[1:-1, 1:-1, 1:-1]
        slices = np.arange(len(self.inside))
        is_low = (slices < np.average(slices, weights=self.inside.sum(axis=(1, 2))) - 2)[:, None, None]
        standard = [sequence for sequence in self.scans if sequence.is_standard]
        found = map_in_threads(lambda sequence: _measures(self.scans[sequence], depth_mm, is_low), standard)
        return {sequence: measures for sequence, measures in found.items() if measures}


def _measures(voxels: np.ndarray, depth_mm: np.ndarray, is_low: np.ndarray) -> dict[str, float]:
    """Measure one scan in zones by depth below the brain's surface; nothing if a zone is too small.

    No measure depends on the scale or offset of the intensities. `is_low` marks the lower half of the brain.
    """
    known = ~np.isnan(voxels)

    def zone(outer_mm: float, inner_mm: float = np.inf) -> np.ndarray:
        return known & (depth_mm > outer_mm) & (depth_mm <= inner_mm)

    cortex, middle, deep, inner = zone(3, 8), zone(8, 20), zone(20), zone(5)
    base, vault = zone(3) & is_low, zone(3, 12) & ~is_low
    if min(map(np.count_nonzero, (cortex, middle, deep, base, vault))) < MIN_ZONE_VOXELS:
        return {}
    dark, usual, bright = np.percentile(voxels[cortex | middle], [10, 50, 90])
    if bright == dark:
        return {}
    level = np.where(known, (voxels - usual) / (bright - dark), 0).astype(np.float32)
    thin = level - _of_neighbours(np.maximum, _of_neighbours(np.minimum, level))
    detail = level - ndimage.uniform_filter(level, 5)

    def percentile(values: np.ndarray, percent: float) -> float:
        return float(np.arcsinh(2 * np.percentile(values, percent)))

    def share(is_so: np.ndarray) -> float:
        return float(np.log(is_so.mean() + 3e-4))

    usual_peak, highest_peak = np.percentile(thin[middle], [90, 99.8]) + 0.01
    folds = detail[vault] - detail[vault].mean()
    return {
        "constant": 1.0,
        "deep level, 1%": percentile(level[deep], 1),
        "deep level, 75%": percentile(level[deep], 75),
        "deep level, 95%": percentile(level[deep], 95),
        "deep detail, 50%": percentile(detail[deep], 50),
        "middle level, 25%": percentile(level[middle], 25),
        "middle level, 50%": percentile(level[middle], 50),
        "inner level, 75%": percentile(level[inner], 75),
        "base detail, 90%": percentile(detail[base], 90),
        "vault detail, skew": float(np.arcsinh(np.mean(folds**2 * folds) / (folds.std() ** 3 or 1))),
        "cortex peaks, 99.8%": percentile(thin[cortex], 99.8),
        "middle peaks, spread": float(np.log(highest_peak / usual_peak)),
        "inner vessels": share((level[inner] > 0.3) & (thin[inner] > 3 * np.percentile(thin[inner], 90))),
        "deep vessels": share((level[deep] > 0.5) & (thin[deep] > 0.7)),
    }


def _of_neighbours(extreme: np.ufunc, voxels: np.ndarray) -> np.ndarray:
    """The minimum or maximum of each 3 x 3 x 3 neighbourhood. This equals scipy's filters and is many times faster."""
    for axis in range(3):
        source, voxels = voxels.swapaxes(0, axis), voxels.copy()
        target = voxels.swapaxes(0, axis)
        extreme(target[1:], source[:-1], out=target[1:])
        extreme(target[:-1], source[1:], out=target[:-1])
    return voxels
