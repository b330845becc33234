"""The separate lesions of a mask, and which of them the user is looking at."""

import itertools

import numpy as np

from SlicerPrepAblation.core.grid import bounding_box
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.shapes import connected_components, deepest_voxel


class Lesions:
    """The connected parts of a mask's main region, largest first.

    The current one is known by `anchor`, a voxel inside it, so that an edit can't make it another. Parts that
    overlap the labels `apart_from` are left out.
    """

    def __init__(self, mask: Mask, anchor: tuple[int, ...] | None = None, apart_from: np.ndarray | None = None) -> None:
        self._grid, inside = mask.grid, mask.main_region()
        self._box = bounding_box(inside, 1) if inside.any() else (slice(0, 1),) * 3
        self._corner = np.array([side.start for side in self._box])
        self._parts, self._sizes = connected_components(inside[self._box])
        self._order = (np.argsort(-self._sizes[1:], kind="stable") + 1).tolist()
        if apart_from is not None:
            taken = np.unique(self._parts[apart_from[self._box] > 0])
            self._order = [part for part in self._order if part not in taken]
            inside[self._box] &= ~np.isin(self._parts, taken)
        self.anchor = anchor if anchor and np.less(anchor, inside.shape).all() and inside[anchor] else None

    def __len__(self) -> int:
        return len(self._order)

    @property
    def _part(self) -> int:
        return int(self._parts[tuple(np.array(self.anchor) - self._corner)])

    @property
    def position(self) -> int | None:
        return self._order.index(self._part) if self.anchor else None

    @property
    def voxels(self) -> np.ndarray:
        """The current lesion, on the mask's whole grid."""
        voxels = np.zeros(self._grid.shape, bool)
        voxels[self._box] = self._parts == self._part
        return voxels

    @property
    def corners(self) -> list[tuple[int, ...]]:
        """The corners of the box around all the lesions, as voxels."""
        return list(itertools.product(*((side.start, side.stop) for side in self._box)))

    @property
    def volume_ml(self) -> float:
        return float(self._sizes[self._part]) * self._grid.voxel_ml

    def step(self, by: int) -> None:
        """Go to the next (1) or previous (-1) lesion, round and round; from none, to the first or last."""
        self.go_to(min(by, 0) if self.position is None else self.position + by)

    def go_to(self, position: int) -> None:
        """Make the lesion at this position the current one, counting round."""
        self.anchor = None
        if self._order:
            inside = self._parts == self._order[position % len(self)]
            self.anchor = tuple((deepest_voxel(inside, self._grid.spacing_mm) + self._corner).tolist())
