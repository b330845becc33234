"""Where a case's scans end inside the brain, so that a volume may be only a lower bound."""

import numpy as np

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.schema import Schema


class Cut(Schema):
    """A scan's last slice holds the positions whose product with `outwards`, a unit vector in LPS, is `from_mm`."""

    outwards: tuple[float, ...]
    from_mm: float


class Coverage(Schema):
    """With `is_partial`, so much of the brain is not shown that a lesion could lie there unseen."""

    cuts: tuple[Cut, ...] = ()
    is_partial: bool = False

    def within(self, grid: Grid) -> "Coverage":
        """With the six faces of a mask's grid as cuts too."""
        axes = np.reshape(grid.direction, (3, 3)).T
        low, high = grid.positions_mm(np.array([(0.5, 0.5, 0.5), np.subtract(grid.size, 1.5)]))
        faces = [(-axis, low) for axis in axes] + [(axis, high) for axis in axes]
        cuts = (Cut(outwards=tuple(outwards), from_mm=outwards @ at) for outwards, at in faces)
        return Coverage(cuts=(*self.cuts, *cuts), is_partial=self.is_partial)

    def cuts_through(self, positions_mm: np.ndarray) -> bool:
        return any((positions_mm @ cut.outwards >= cut.from_mm).any() for cut in self.cuts)
