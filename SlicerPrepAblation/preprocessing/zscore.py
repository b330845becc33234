"""One intensity scale for all."""

from typing import Literal

import numpy as np

from SlicerPrepAblation.errors import InputError
from SlicerPrepAblation.preprocessing.study import Findings, Step, Study

CLIP_PERCENTILES = (0.01, 99.99)


class ZScore(Step):
    """Give each sequence mean 0 and standard deviation 1 in the brain, after clipping stray extreme voxels."""

    stage = "Normalising intensities"
    step: Literal["zscore"] = "zscore"

    def apply(self, study: Study) -> Findings:
        brain = study.brain_on(study.grid)
        findings: Findings = {}
        for sequence in study.scans:
            voxels = study.channel(sequence)
            inside = voxels[brain & ~np.isnan(voxels)]
            low, high = np.percentile(inside, CLIP_PERCENTILES).tolist() if inside.size else (0, 0)
            if low == high:
                raise InputError(f"{sequence.name} is blank inside the brain. Export the image again.")
            inside = inside.clip(low, high)
            mean, sd = float(inside.mean(dtype=float)), float(inside.std(dtype=float))
            study.processed[sequence] = study.grid.image((voxels.clip(low, high) - mean) / sd)
            findings[sequence] = {"mean": mean, "sd": sd}
        return findings
