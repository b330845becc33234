"""A click, by which a person says what is at one point of a scan."""

from dataclasses import dataclass

import numpy as np

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.labels import LabelScheme

BACKGROUND = "background"
MAX_CLICKS = 1000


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
