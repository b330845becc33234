"""One intensity scale for all."""

import functools
from typing import Literal

import numpy as np
import SimpleITK as sitk
from pydantic import Field

from SlicerPrepAblation.errors import InputError
from SlicerPrepAblation.preprocessing.step import Findings, Step, tissue_values
from SlicerPrepAblation.preprocessing.study import Channel, Study
from SlicerPrepAblation.threads import side_by_side


class ZScore(Step):
    """Give each channel mean 0 and standard deviation 1 in its tissue, after clipping stray extreme voxels."""

    stage = "Normalising intensities"
    step: Literal["zscore"] = "zscore"
    clip_percent: float = Field(0.01, ge=0, le=10, description="The share of voxels to clip at each end")
    robust: bool = Field(False, description="Put the median at 0 and the ninth decile at 1, which fluid hardly moves")

    def apply(self, study: Study) -> Findings:
        normalised = side_by_side(functools.partial(self._normalised, study), study.channels)
        study.processed |= {name: image for name, (image, _) in normalised.items()}
        return {name: found for name, (_, found) in normalised.items()}

    def _normalised(self, study: Study, name: Channel) -> tuple[sitk.Image, Findings]:
        voxels = study.channel(name)
        inside = tissue_values(study, name, voxels)
        low, high = np.percentile(inside, (self.clip_percent, 100 - self.clip_percent)).tolist()
        if low == high:
            raise InputError(f"{name.upper()} is nearly blank inside the brain. Export the image again.")
        inside = inside.clip(low, high)
        centre, unit = float(inside.mean(dtype=float)), float(inside.std(dtype=float))
        if self.robust:
            centre, decile = np.percentile(inside, (50, 90)).tolist()
            unit = decile - centre or unit
            centre -= unit / 1000  # Many voxels may equal the median, and exactly 0 stands for no tissue.
        scores = (voxels.clip(low, high) - centre) / unit
        if study.brain is None:
            scores[~study.shown(name)] = np.nan
        return study.grid.image(scores), {"centre": centre, "unit": unit}
