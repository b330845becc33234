"""What a recipe leaves for a network, with the way back to the patient."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk

from SlicerPrepAblation.core.grid import Box, Grid
from SlicerPrepAblation.core.labels import LabelScheme
from SlicerPrepAblation.core.masks import Mask


class Warp(NamedTuple):
    """Transforms of positions between an atlas's space and the reference scan's. Each undoes the other."""

    to_patient: sitk.Transform
    from_patient: sitk.Transform


@dataclass(frozen=True)
class Prepared:
    """`channels` [channel, k, j, i] lie on `grid`, and are zero outside `inside`, where nothing is segmented."""

    channels: np.ndarray
    inside: np.ndarray
    grid: Grid
    patient_grid: Grid
    warp: Warp | None = None

    def with_blanks(self, is_blank: list[bool]) -> "Prepared":
        """With a channel of zeros in the place of each sequence that a network takes and this input lacks."""
        places = [position - sum(is_blank[:position]) for position, blank in enumerate(is_blank) if blank]
        return replace(self, channels=np.insert(self.channels, places, 0, axis=0)) if places else self

    def carried(self, mask: Mask) -> Mask:
        """A mask of the patient's, on `grid`."""
        return mask.on(self.grid, self.warp.to_patient if self.warp else None)

    def returned(self, probabilities: np.ndarray, scheme: LabelScheme, box: Box | None = None) -> Mask:
        """The mask on the patient's grid, from the chance [region, k, j, i] that a voxel of `box` is in each region."""
        own, back = self.grid.cropped(box) if box else self.grid, self.warp.from_patient if self.warp else None
        part = self.patient_grid.box_holding(self.patient_grid if back else own)
        regions = [self.patient_grid.cropped(part).sample(own.image(chance), back) for chance in probabilities]
        labels = np.zeros(self.patient_grid.shape, np.uint8)
        labels[part] = scheme.to_labels(regions)
        return Mask(labels, self.patient_grid, scheme)
