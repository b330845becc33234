"""Where a case's scans end inside the brain, so that a volume may be only a lower bound."""

import numpy as np

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.storage.schema import Schema


class Cut(Schema):
    """A plane at which a scan ends.

    A position lies in or past the last slice if its dot product with `outwards`, a unit vector in LPS, is at least
    `from_mm`.
    """

    outwards: tuple[float, ...]
    from_mm: float


class Coverage(Schema):
    """Where the scans end. With `is_partial`, so much of the brain is missing that a lesion could go unseen."""

    cuts: tuple[Cut, ...] = ()
    is_partial: bool = False

    def within(self, grid: Grid) -> "Coverage":
        """Add the six faces of a mask's grid to the cuts."""
        axes = grid.axes.T
        low, high = grid.positions_mm(np.array([(0.5, 0.5, 0.5), np.subtract(grid.size, 1.5)]))
        faces = [(-axis, low) for axis in axes] + [(axis, high) for axis in axes]
        cuts = (Cut(outwards=tuple(outwards), from_mm=outwards @ at) for outwards, at in faces)
        return Coverage(cuts=(*self.cuts, *cuts), is_partial=self.is_partial)

    def cuts_through(self, positions_mm: np.ndarray) -> bool:
        """Whether any of the LPS positions [n, 3] lies in the last slice before a cut, or past it."""
        return any((positions_mm @ cut.outwards >= cut.from_mm).any() for cut in self.cuts)
