"""A case as a recipe leaves it for a network, and the mapping of masks to and from the patient's grid."""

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
    """A network's input.

    Attributes:
        channels: The intensities [channel, k, j, i] on `grid`. They are zero outside `inside`.
        inside: The mask of the voxels that may be segmented.
        patient_grid: The grid on which masks are returned.
        warp: The transforms to and from the patient's space, if `grid` lies in an atlas's.
    """

    channels: np.ndarray
    inside: np.ndarray
    grid: Grid
    patient_grid: Grid
    warp: Warp | None = None

    def with_blanks(self, is_blank: list[bool]) -> "Prepared":
        """A copy with a channel of zeros at each position that `is_blank` marks."""
        places = [position - sum(is_blank[:position]) for position, blank in enumerate(is_blank) if blank]
        return replace(self, channels=np.insert(self.channels, places, 0, axis=0)) if places else self

    def to_working_grid(self, mask: Mask) -> Mask:
        """Resample a mask from the patient's space onto `grid`."""
        return mask.on(self.grid, self.warp.to_patient if self.warp else None)

    def to_patient_mask(self, probabilities: np.ndarray, scheme: LabelScheme, box: Box | None = None) -> Mask:
        """The mask on the patient's grid, from each region's probabilities [region, k, j, i] in `box` of `grid`."""
        own, back = self.grid.cropped(box) if box else self.grid, self.warp.from_patient if self.warp else None
        part = self.patient_grid.box_holding(self.patient_grid if back else own)
        regions = [self.patient_grid.cropped(part).sample(own.image(chance), back) for chance in probabilities]
        labels = np.zeros(self.patient_grid.shape, np.uint8)
        labels[part] = scheme.to_labels(regions)
        return Mask(labels, self.patient_grid, scheme)
