"""A label map in patient space."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from SlicerPrepAblation.data.grid import Grid
from SlicerPrepAblation.data.labels import Region, Target


@dataclass(frozen=True)
class Drawn:
    """A segment as a segmentation file has it: its name, the code of its type, its number and its voxels."""

    name: str
    code: str
    value: int
    inside: np.ndarray


@dataclass(frozen=True)
class Mask:
    """`labels` [k, j, i] holds the values of `target`'s segments."""

    labels: np.ndarray
    grid: Grid
    target: Target

    def regions(self) -> dict[Region, np.ndarray]:
        return self.target.to_regions(self.labels)

    def positions_mm(self) -> np.ndarray:
        """Where its labelled voxels lie, [n, 3]."""
        return self.grid.positions_mm(np.argwhere(self.labels)[:, ::-1])

    def image(self) -> sitk.Image:
        return self.grid.image(self.labels)

    def on(self, grid: Grid, transform: sitk.Transform | None = None) -> Mask:
        """The mask on another grid. Each voxel takes the label at its centre, which favours no label."""
        return Mask(grid.sample(self.image(), transform, nearest=True), grid, self.target)
