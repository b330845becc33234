"""A synthetic MS cohort: real lesion shapes, painted on the mirrored healthy halves of the glioma training patients.

python -m benchmarks.painted_cohort GLIOMA_COHORT OUTPUT
"""

import sys
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage, special
from support.real_data import DATA

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.core.shapes import parts_of
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.datasets.references import read_reference
from SlicerPrepAblation.io.tables import write_table
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.steps.atlas import Atlas
from SlicerPrepAblation.training.splits import split_cases

SHAPES = sorted((DATA / "ms_lesion_shapes").glob("*.nii.gz"))
MAX_TUMOUR_ML = 0.3
# As shares of the brain's median signal.
FLAIR_GAIN = (0.25, 0.7)
T1_LOSS = (0.0, 0.4)
CORTEX_GAIN = (0.05, 0.35)
BRIGHTEST_WHITE_MATTER = 1.25
HEAVY_LOAD_SHARE = 0.4


def healthy_brain(case, tumour):
    """T1 and FLAIR in the atlas's space, with the healthy half in the place of the other; None if neither is."""
    study = CaseState(case.read((Sequence.T1, Sequence.FLAIR)))
    Atlas(transform="affine").apply(study)
    grid = study.grid
    middle = round(grid.indices([0, 0, 0])[0])
    tumour = tumour.on(grid, study.warp.to_patient).labels > 0
    offsets = np.abs(np.arange(grid.size[0]) - middle)
    for side in (-1, 1):
        columns = (middle + side * offsets).clip(0, grid.size[0] - 1)
        if tumour[..., columns].sum() * grid.voxel_ml <= 2 * MAX_TUMOUR_ML:
            brain = study.shown(Sequence.FLAIR)
            return grid, *((np.nan_to_num(study.channel(s)) * brain)[..., columns] for s in study.scans)
    return None


def like_thin_slices(t1, flair, rng):
    """The FLAIR with the bright cortex, dark fluid and noise of a 3D sequence. The T1 says where the cortex is."""
    brain = flair > 0
    nearby = ndimage.gaussian_filter(t1, 12) / ndimage.gaussian_filter(brain.astype(np.float32), 12).clip(1e-3)
    even = ndimage.gaussian_filter(t1, 0.6) / nearby.clip(1e-3)
    grey, white = np.percentile(even[brain], (35, 75))
    flair = flair / np.median(flair[brain])
    flair = flair * special.expit((flair - 0.55) / 0.08) ** rng.uniform(0, 0.7)
    flair *= 1 + rng.uniform(*CORTEX_GAIN) * ((white - even) / (white - grey)).clip(0, 1)
    return np.abs(flair + rng.normal(0, rng.uniform(0, 0.06), flair.shape)) * brain


def painted(t1, flair, shapes, rng):
    """The scans with lesions, and their mask: the shapes, where they lie in neither fluid nor cortex."""
    brain = flair > 0
    usual_t1, usual_flair = np.median(t1[brain]), np.median(flair[brain])
    tissue = (ndimage.gaussian_filter(t1, 1) > 0.93 * usual_t1) & (flair > 0.7 * usual_flair)
    flair = like_thin_slices(t1, np.where(tissue, flair.clip(max=BRIGHTEST_WHITE_MATTER * usual_flair), flair), rng)
    usual_flair = np.median(flair[brain])
    if rng.random() < HEAVY_LOAD_SHARE:
        shapes = shapes | (ndimage.gaussian_filter(shapes.astype(np.float32), 2) > 0.15)
    lesions = ndimage.gaussian_filter((shapes & tissue).astype(np.float32), 0.6) > 0.4
    parts, sizes = parts_of(lesions)
    texture = 1 + 4 * ndimage.gaussian_filter(rng.standard_normal(t1.shape, np.float32), 2.5)
    blur = rng.uniform(0.5, 1.1)

    def profile(strengths):
        own = rng.uniform(*strengths) * rng.uniform(0.7, 1.3, len(sizes)).astype(np.float32)
        return ndimage.gaussian_filter(own[parts] * lesions, blur) * texture * brain

    return t1 * (1 - profile(T1_LOSS).clip(max=0.7)), flair + usual_flair * profile(FLAIR_GAIN), lesions


def saved(case, grid, t1, flair, lesions, output):
    """The case's row in the cohort table."""
    (output / case).mkdir(parents=True)
    volumes = {"t1": t1.astype(np.float32), "flair": flair.astype(np.float32), "seg": lesions}
    for name, voxels in volumes.items():
        sitk.WriteImage(grid.image(voxels), str(output / case / f"{name}.nii"))
    return {"case": case, **{name: f"{case}/{name}.nii" for name in volumes}, "labels": "binary", "split": "train"}


def main(cohort, output):
    rows = []
    for case in split_cases(find_cases(cohort))[0]:
        try:
            found = healthy_brain(case, read_reference(case))
        except InputError as error:
            print(f"{case.name} is left out: {error}")
            continue
        if found is None:
            continue
        (grid, t1, flair), rng = found, np.random.default_rng(len(rows))
        own = grid.sample(sitk.ReadImage(SHAPES[len(rows)], sitk.sitkFloat32)) > 0.5
        rows.append(saved(case.name, grid, *painted(t1, flair, own[..., :: rng.choice([-1, 1])], rng), output))
        if len(rows) == len(SHAPES):
            break
    write_table(output / "cohort.csv", list(rows[0]), rows)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
