"""The painted cohort as later MS leaves it: with wider ventricles, and confluent lesions that line them.

python -m benchmarks.lined_cohort PAINTED_COHORT OUTPUT

Without these, a network takes whatever is bright and touches fluid for cortex.
"""

import sys
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from benchmarks.painted_cohort import SHAPES, saved
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.datasets.references import read_reference
from SlicerPrepAblation.io.tables import write_table

VENTRICLE_DEPTH_MM = 22
WIDENING_MM = (0, 4)
LINING_MM = (-5, 6)  # Below 0, the ventricles have hardly any.
# As multiples of the cortex's FLAIR signal and of the brain's median T1 signal.
FLAIR_LEVEL = (1.08, 1.35)
T1_LEVEL = (0.7, 1.1)


def lesion_frequency(grid):
    """How usual lesions are at each place, from 0 to 1."""
    counts = sum(grid.sample(sitk.ReadImage(path, sitk.sitkFloat32)) for path in SHAPES)
    smooth = ndimage.gaussian_filter(counts + counts[..., ::-1], 4)
    return (2 * smooth / smooth.max()).clip(max=1)


def waves(shape, rng):
    """Smooth noise with a standard deviation of 1."""
    noise = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), 4)
    return noise / noise.std()


def blend(image, level, where):
    return image + (level - image) * ndimage.gaussian_filter(where.astype(np.float32), 0.6)


def lined(t1, flair, lesions, frequency, rng):
    brain = flair > 0
    (usual_flair, cortex), usual_t1 = np.percentile(flair[brain], (50, 90)), np.median(t1[brain])
    deep = ndimage.distance_transform_edt(ndimage.binary_fill_holes(brain)) > VENTRICLE_DEPTH_MM
    fluid = ndimage.gaussian_filter(flair, 1) < 0.7 * usual_flair
    if not (ventricles := fluid & deep & (frequency > 0.2)).any():
        return t1, flair, lesions
    beyond = ndimage.distance_transform_edt(~ventricles) - rng.uniform(*WIDENING_MM)
    lining = beyond < (rng.uniform(*LINING_MM) + 3 * waves(t1.shape, rng)) * frequency
    lesions = (lesions | lining & ~fluid) & (beyond > 0)
    texture = waves(t1.shape, rng)
    flair = blend(flair, np.maximum(flair, cortex * rng.uniform(*FLAIR_LEVEL) * (1 + 0.05 * texture)), lesions)
    t1 = blend(t1, np.minimum(t1, usual_t1 * rng.uniform(*T1_LEVEL) * (1 - 0.1 * texture)), lesions)
    darkest = (usual_t1 * rng.uniform(0.2, 0.5), usual_flair * rng.uniform(0.05, 0.4))
    t1, flair = (blend(image, level, beyond <= 0) * brain for image, level in zip((t1, flair), darkest, strict=True))
    return t1, flair, lesions


def main(cohort, output):
    cases, rows = find_cases(cohort), []
    grid = Grid.of(read_reference(cases[0]).image())
    frequency = lesion_frequency(grid)
    for number, case in enumerate(cases):
        t1, flair = (grid.sample(image) for image in case.read((Sequence.T1, Sequence.FLAIR)).values())
        lesions, rng = read_reference(case).on(grid).labels > 0, np.random.default_rng([1, number])
        rows.append(saved(case.name, grid, *lined(t1, flair, lesions, frequency, rng), output))
    write_table(output / "cohort.csv", list(rows[0]), rows)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
