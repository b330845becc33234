"""A glioma model on its validation patients: with fewer sequences, changed scans or no tumour, and as raw heads.

python -m benchmarks.glioma COHORT HEADS FOLDER [MODEL]
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage, stats
from support.real_data import DATA
from tabulate import tabulate

from model_recipes.glioma.tumourless_cohorts import mirrored_scans
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.datasets.references import read_mask, read_reference
from SlicerPrepAblation.evaluation.scores import score, summarise
from SlicerPrepAblation.io.volumes import ImageFile
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.steps.n4 import N4
from SlicerPrepAblation.training.splits import split_cases
from SlicerPrepAblation.workflows.evaluate import evaluate
from SlicerPrepAblation.workflows.segment import segment

SLICE_MM, MAX_DEGREES, MAX_SHIFT_MM = 5, 10, 10


def saved(case, images, folder):
    (folder / case.name).mkdir(parents=True, exist_ok=True)
    scans = {sequence: ImageFile(folder / case.name / f"{sequence}.nii") for sequence in images}
    for sequence, image in images.items():
        sitk.WriteImage(image, scans[sequence].path)
    return replace(case, scans={**case.scans, **scans})


def acquired(image, grid, pose):
    """The image as a scanner would take it on `grid`, with the head in `pose`."""
    own = Grid.of(image)
    voxels = sitk.GetArrayFromImage(image)
    blur = np.sqrt(np.maximum((np.array(grid.spacing_mm) / own.spacing_mm) ** 2 - 1, 0) / 12)[::-1]
    return grid.sample(own.image(ndimage.gaussian_filter(voxels, blur)), pose)


def thick_and_moved(case, folder, rng):
    """Each scan but the T1CE is turned about and shifted along each axis, in a field of view that holds it."""
    images = case.read([Sequence.T1, Sequence.T2, Sequence.FLAIR])
    for sequence, image in images.items():
        own = Grid.of(image)
        grid = own.cropped(tuple(slice(-15, side + 15) for side in own.shape)).with_spacing((1, 1, SLICE_MM))
        centre = own.positions_mm((np.array(own.size) - 1) / 2).tolist()
        turn, shift = np.radians(rng.uniform(-MAX_DEGREES, MAX_DEGREES, 3)), rng.uniform(-1, 1, 3) * MAX_SHIFT_MM
        images[sequence] = grid.image(acquired(image, grid, sitk.Euler3DTransform(centre, *turn, shift.tolist())))
    return saved(case, images, folder)


def bias_corrected(case, folder):
    """As a site's own N4 step would leave the scans."""
    study = CaseState(case.read(tuple(Sequence)))
    N4().apply(study)
    return saved(case, {s: study.grid.image(np.nan_to_num(study.channel(s))) for s in study.scans}, folder)


def without_tumour(case, folder):
    """The case with its healthy half mirrored onto the other; None if both have tumour."""
    if (found := mirrored_scans(case)) is None:
        return None
    grid, scans = found
    return saved(case, {sequence: grid.image(voxels) for sequence, voxels in scans.items()}, folder)


def whole_heads(cases, folder, model):
    """Their masks outline only the whole tumour."""
    rows = []
    for case, outcome in zip(cases, segment(cases, folder, model=model), strict=True):
        assert outcome.folder, outcome.message
        reference = read_reference(case)
        found = read_mask(outcome.folder / "mask.seg.nrrd").on(reference.grid).labels > 0
        scores = score(found, reference.labels > 0, reference.grid)
        error = 100 * (scores.predicted_ml / scores.reference_ml - 1)
        rows.append(
            [case.name, scores.dice, error, outcome.confidence, outcome.needs_review, *outcome.volumes_ml.values()]
        )
    print(tabulate(rows, ["", "Dice", "volume error, %", "confidence", "marked", "WT", "TC", "ET"], floatfmt=".3f"))
    dice, error = np.array([row[1:3] for row in rows]).T
    print(f"Mean Dice {dice.mean():.3f}, median {np.median(dice):.3f}; median volume error {np.median(error):+.1f}%")
    return [(row[3], row[1], row[4]) for row in rows]


def print_marks(rows):
    confidence, dice, marked = np.transpose(rows)
    print(f"\nConfidence against mean Dice: Spearman {stats.spearmanr(confidence, dice).statistic:.2f}")
    for title, chosen in (("under 0.7", dice < 0.7), ("over 0.85", dice > 0.85)):
        print(f"Marked: {marked[chosen].sum():.0f} of the {chosen.sum()} masks {title}")


def main(cohort, heads, folder, model="glioma"):
    cases, folder, rng = split_cases(find_cases(Path(cohort)))[1], Path(folder), np.random.default_rng(0)
    inputs = {
        "all four": cases,
        "FLAIR + T1CE": [case.with_only([Sequence.FLAIR, Sequence.T1CE]) for case in cases],
        "thick and moved": [thick_and_moved(case, folder / "thick scans", rng) for case in cases],
        "FLAIR alone": [case.with_only([Sequence.FLAIR]) for case in cases],
        "T1CE alone": [case.with_only([Sequence.T1CE]) for case in cases],
        "after N4": [bias_corrected(case, folder / "corrected scans") for case in cases],
    }
    everything = []
    for name, given in inputs.items():
        outcomes = segment(given, folder / name, model=model)
        evaluation = evaluate(folder / name, given)
        assert not evaluation.failures, evaluation.failures
        dice = [[scores.dice for scores in evaluation.scores[one.case].values()] for one in outcomes]
        rows = [(one.confidence, np.mean(own), one.needs_review) for one, own in zip(outcomes, dice, strict=True)]
        everything += rows
        print(f"\n{name}: Spearman {stats.spearmanr(np.array(rows)[:, :2]).statistic:.2f}")
        print(tabulate([[o.case, *r, *d] for o, r, d in zip(outcomes, rows, dice, strict=True)], floatfmt=".3f"))
        print(tabulate([{"": r, **row} for r, row in summarise(list(evaluation.scores.values())).items()], "keys"))
    print_marks(everything)
    print_marks(whole_heads(split_cases(find_cases(Path(heads)))[1], folder / "heads", model))

    healthy = [one for case in cases if (one := without_tumour(case, folder / "healthy scans"))]
    healthy += [case for name in ("ms", "ms_more") for case in find_cases(DATA / name / "cohort.csv")]
    outcomes = segment(healthy, folder / "healthy", model=model)
    print(tabulate([[one.case, one.volumes_ml, one.confidence, one.needs_review] for one in outcomes]))


if __name__ == "__main__":
    main(*sys.argv[1:])
