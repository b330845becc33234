"""A click, by which a person says what is at one point of a scan."""

from dataclasses import dataclass

import numpy as np

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.labels import LabelScheme
from SlicerPrepAblation.core.masks import Mask

BACKGROUND = "background"
MAX_CLICKS = 1000
STROKE_STEP_MM = 6
MAX_CLICKS_PER_STROKE = 8


@dataclass(frozen=True)
class Click:
    """A position in RAS millimetres, and the key of the segment that is there, or `BACKGROUND`."""

    r: float
    a: float
    s: float
    segment: str

    @property
    def position_mm(self) -> np.ndarray:
        """The position in LPS, as grids have it."""
        return np.array([-self.r, -self.a, self.s])

    def voxel(self, grid: Grid) -> tuple[int, ...]:
        """The [k, j, i] index of the grid's voxel that is nearest to the click."""
        ijk = np.round(grid.indices(self.position_mm)).clip(0, np.subtract(grid.size, 1))
        return tuple(ijk[::-1].astype(int).tolist())

    def value(self, scheme: LabelScheme) -> int:
        """The label value of the click's segment."""
        return {BACKGROUND: 0, **{segment.key: segment.value for segment in scheme.segments}}[self.segment]


def clicks_along(positions_mm: np.ndarray, segment: str, mask: Mask) -> list[Click]:
    """Turn a stroke through LPS positions [n, 3] into a few clicks, spread along it where it disagrees with the mask.

    A stroke that agrees everywhere is one click. What lies outside the mask's grid is left out.
    """
    travelled = np.concatenate([[0], np.linalg.norm(np.diff(positions_mm, axis=0), axis=1).cumsum()])
    places = np.arange(0, travelled[-1] + 0.5, 1.0)
    dense = np.stack([np.interp(places, travelled, axis) for axis in positions_mm.T], axis=1).round(2)
    clicks = [Click(-x + 0.0, -y + 0.0, z, segment) for x, y, z in dense[mask.grid.contains(dense)].tolist()]
    wrong = [click for click in clicks if mask.labels[click.voxel(mask.grid)] != click.value(mask.scheme)]
    count = min(1 + len(wrong) // STROKE_STEP_MM, MAX_CLICKS_PER_STROKE)
    chosen = wrong or clicks
    return [chosen[(2 * number + 1) * len(chosen) // (2 * count)] for number in range(count)] if chosen else []
