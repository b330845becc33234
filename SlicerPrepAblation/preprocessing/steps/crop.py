"""The step `crop`: a smaller field of view, or one of a fixed size."""

from typing import Literal

import numpy as np

from SlicerPrepAblation.core.grid import bounding_box
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.step import Findings, Step
from SlicerPrepAblation.preprocessing.steps.resample import Side

NOTABLE_SHARE = 0.005


class Crop(Step):
    """Crop to the brain with a margin or, given a `size`, to that many voxels; a smaller image is padded."""

    stage = "Cropping"
    step: Literal["crop"] = "crop"
    size: tuple[Side, Side, Side] | None = None
    around: Literal["brain", "centre"] = "brain"

    def apply(self, state: CaseState) -> Findings:
        brain = state.estimated_brain(state.grid)
        box = self._box(brain, np.array(self.size[::-1])) if self.size else state.box_around(brain)
        lost = 1 - float(brain[*(slice(max(side.start, 0), side.stop) for side in box)].sum() / brain.sum())
        if lost > NOTABLE_SHARE:
            state.warnings.append(f"Cropping left out {lost:.0%} of the brain. Any lesion there is missed.")
        before, state.grid = state.grid, state.grid.cropped(box)
        state.keeps_field = self.size is not None
        return {"brain_lost": round(lost, 4), "unchanged": before.matches(state.grid)}

    def _box(self, brain: np.ndarray, shape: np.ndarray) -> tuple[slice, ...]:
        """A box of this shape, centred on the image or, as far as the image allows, on the brain."""
        spare = brain.shape - shape
        start = -(-spare // 2)
        if self.around == "brain":
            centred = ([side.start + side.stop for side in bounding_box(brain)] - shape) // 2
            start = np.where(spare > 0, centred.clip(0, spare), start)
        return tuple(slice(int(first), int(first + length)) for first, length in zip(start, shape, strict=True))
