"""Whether the scans look like the sequences that they were given as. A swapped pair gives a plausible, wrong mask."""

import numpy as np

from SlicerPrepAblation.data.sequences import Sequence
from SlicerPrepAblation.preprocessing.study import Study

# No patient of the 78 that the bundled model was trained and validated on is beyond either limit.
MIN_ENHANCEMENT_RATIO = 0.4
MIN_FLUID_DIFFERENCE = -0.2


def contrast_warnings(study: Study) -> list[str]:
    """For an aligned and stripped study."""
    if study.brain is None:
        return []
    grid = study.grid.with_spacing(3)
    brain = study.brain_on(grid)
    voxels = np.stack([study.aligned(sequence, grid)[brain] for sequence in study.scans])
    voxels = voxels[:, ~np.isnan(voxels).any(axis=0)]
    z = {sequence: (row - row.mean()) / (row.std() or 1) for sequence, row in zip(study.scans, voxels, strict=True)}

    warnings = []
    if {Sequence.T1, Sequence.T1CE} <= set(z):
        low, middle, high = np.percentile(z[Sequence.T1CE] - z[Sequence.T1], [0.2, 50, 99.8])
        if high - middle < MIN_ENHANCEMENT_RATIO * (middle - low):
            warnings.append("The T1 shows more enhancement than the T1CE. Check that the two are not swapped.")
    if {Sequence.T1, Sequence.T2, Sequence.FLAIR} <= set(z):
        fluid = z[Sequence.T1] <= np.percentile(z[Sequence.T1], 15)
        if np.median(z[Sequence.T2][fluid]) - np.median(z[Sequence.FLAIR][fluid]) < MIN_FLUID_DIFFERENCE:
            warnings.append("Fluid is brighter in the FLAIR than in the T2. Check that the two are not swapped.")
    return warnings
