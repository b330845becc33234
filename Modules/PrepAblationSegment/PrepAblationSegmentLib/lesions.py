"""The separate lesions of a mask, and which of them the user is looking at."""

import numpy as np

from SlicerPrepAblation.data.masks import Mask
from SlicerPrepAblation.data.shapes import deepest_voxel, parts_of


class Lesions:
    """Largest first. The current one is known by a voxel inside it, so an edit can't make it another."""

    def __init__(self, mask: Mask, anchor: tuple[int, ...] | None = None) -> None:
        self._grid = mask.grid
        self._parts, self._sizes = parts_of(mask.labels > 0)
        self._order = (np.argsort(-self._sizes[1:], kind="stable") + 1).tolist()
        self.anchor = anchor if anchor and self._parts[anchor] else None

    def __len__(self) -> int:
        return len(self._order)

    @property
    def position(self) -> int | None:
        return self._order.index(self._parts[self.anchor]) if self.anchor else None

    @property
    def voxels(self) -> np.ndarray:
        return self._parts == self._parts[self.anchor]

    @property
    def volume_ml(self) -> float:
        return float(self._sizes[self._parts[self.anchor]]) * self._grid.voxel_ml

    def step(self, by: int) -> None:
        """Go to the next (1) or previous (-1) lesion, round and round; from none, to the first or last."""
        position = min(by, 0) if self.position is None else self.position + by
        self.anchor = None
        if self._order:
            inside = self._parts == self._order[position % len(self)]
            self.anchor = deepest_voxel(inside, self._grid.spacing_mm)
