"""A smaller field of view."""

from typing import Literal

import numpy as np

from SlicerPrepAblation.data.grid import bounding_box
from SlicerPrepAblation.preprocessing.resample import Side
from SlicerPrepAblation.preprocessing.step import Findings, Step
from SlicerPrepAblation.preprocessing.study import Study

NOTABLE_SHARE = 0.005


class Crop(Step):
    """Crop to the brain with a margin or, given a `size`, to that many voxels; a smaller image is padded."""

    stage = "Cropping"
    step: Literal["crop"] = "crop"
    size: tuple[Side, Side, Side] | None = None
    around: Literal["brain", "centre"] = "brain"

    def apply(self, study: Study) -> Findings:
        brain = study.estimated_brain(study.grid)
        box = self._box(brain, np.array(self.size[::-1])) if self.size else study.box_around(brain)
        lost = 1 - float(brain[*(slice(max(side.start, 0), side.stop) for side in box)].sum() / brain.sum())
        if lost > NOTABLE_SHARE:
            study.warnings.append(f"Cropping left out {lost:.0%} of the brain. Any lesion there is missed.")
        before, study.grid = study.grid, study.grid.cropped(box)
        study.keeps_field = self.size is not None
        return {"brain_lost": round(lost, 4), "unchanged": before.matches(study.grid)}

    def _box(self, brain: np.ndarray, shape: np.ndarray) -> tuple[slice, ...]:
        """Centred on the brain as far as the image allows, or on the image."""
        spare = brain.shape - shape
        start = -(-spare // 2)
        if self.around == "brain":
            centred = ([side.start + side.stop for side in bounding_box(brain)] - shape) // 2
            start = np.where(spare > 0, centred.clip(0, spare), start)
        return tuple(slice(int(first), int(first + length)) for first, length in zip(start, shape, strict=True))
