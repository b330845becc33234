"""One intensity scale for all."""

from typing import Literal

import numpy as np
from pydantic import Field

from SlicerPrepAblation.errors import InputError
from SlicerPrepAblation.preprocessing.step import Findings, Step, tissue_values
from SlicerPrepAblation.preprocessing.study import Study


class ZScore(Step):
    """Give each channel mean 0 and standard deviation 1 in its tissue, after clipping stray extreme voxels."""

    stage = "Normalising intensities"
    step: Literal["zscore"] = "zscore"
    clip_percent: float = Field(0.01, ge=0, le=10, description="The share of voxels to clip at each end")

    def apply(self, study: Study) -> Findings:
        findings: Findings = {}
        for name in study.channels:
            voxels = study.channel(name)
            inside = tissue_values(study, name, voxels)
            low, high = np.percentile(inside, (self.clip_percent, 100 - self.clip_percent)).tolist()
            if low == high:
                raise InputError(f"{name.upper()} is nearly blank inside the brain. Export the image again.")
            inside = inside.clip(low, high)
            mean, sd = float(inside.mean(dtype=float)), float(inside.std(dtype=float))
            scores = (voxels.clip(low, high) - mean) / sd
            if study.brain is None:
                scores[~study.shown(name)] = np.nan
            study.processed[name] = study.grid.image(scores)
            findings[name] = {"mean": mean, "sd": sd}
        return findings
