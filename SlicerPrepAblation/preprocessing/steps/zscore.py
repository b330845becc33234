"""The step `zscore`: one intensity scale for all patients."""

import functools
from typing import Literal

import numpy as np
import SimpleITK as sitk
from pydantic import Field

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.threads import map_in_threads
from SlicerPrepAblation.preprocessing.case_state import CaseState, Channel
from SlicerPrepAblation.preprocessing.step import Findings, Step, tissue_values


class ZScore(Step):
    """Give each channel mean 0 and standard deviation 1 in its tissue, after clipping stray extreme voxels."""

    stage = "Normalising intensities"
    step: Literal["zscore"] = "zscore"
    clip_percent: float = Field(0.01, ge=0, le=10, description="The share of voxels to clip at each end")
    robust: bool = Field(False, description="Put the median at 0 and the ninth decile at 1, which fluid hardly moves")

    def apply(self, state: CaseState) -> Findings:
        normalised = map_in_threads(functools.partial(self._normalised, state), state.channels)
        state.processed |= {name: image for name, (image, _) in normalised.items()}
        return {name: found for name, (_, found) in normalised.items()}

    def _normalised(self, state: CaseState, name: Channel) -> tuple[sitk.Image, Findings]:
        voxels = state.channel(name)
        inside = tissue_values(state, name, voxels)
        low, high = np.percentile(inside, (self.clip_percent, 100 - self.clip_percent)).tolist()
        if low == high:
            raise InputError(f"{name.upper()} is nearly blank inside the brain. Export the image again.")
        inside = inside.clip(low, high)
        centre = float(inside.mean(dtype=float))
        unit = float(np.square(inside - np.float32(centre)).mean(dtype=float) ** 0.5)
        if self.robust:
            centre, decile = np.percentile(inside, (50, 90)).tolist()
            unit = decile - centre or unit
            centre -= unit / 1000  # Many voxels may equal the median, and exactly 0 stands for no tissue.
        scores = voxels.clip(low, high, out=voxels)
        scores -= centre
        scores /= unit
        if state.brain is None:
            scores[~state.foreground(name)] = np.nan
        return state.grid.image(scores), {"centre": centre, "unit": unit}
