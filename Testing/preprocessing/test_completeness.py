"""Scans that show less than one whole brain, or something else."""

import csv
import json

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from support.images import save_nifti
from support.real_data import SMALL_CASE, needs_data
from support.small_model import SHAPE, write_cohort

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.label_schemes import LESIONS
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.evaluation.measurements import measure
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.checks.completeness import check_slices, examine
from SlicerPrepAblation.preprocessing.checks.plausibility import why_not_a_brain
from SlicerPrepAblation.preprocessing.scan import Scan

Z, Y, X = np.mgrid[-76:76:4, -96:96:4, -80:80:4]
BRAIN = (X / 68) ** 2 + (Y / 84) ** 2 + (Z / 62) ** 2 < 1
TISSUE = np.random.default_rng(0).normal(100, 10, BRAIN.shape).astype(np.float32)


def grid_of(spacing_mm=(4, 4, 4)):
    return Grid(BRAIN.shape[::-1], spacing_mm, (-80, -96, -76), (1, 0, 0, 0, 1, 0, 0, 0, 1))


def stripped(shown=True, spacing_mm=(4, 4, 4)):
    """An oval for a brain, which is known without the network."""
    grid = grid_of(spacing_mm)
    state = CaseState({Sequence.FLAIR: grid.image(TISSUE * (BRAIN & shown))})
    state.reference.find_brain = lambda _: grid.image((BRAIN & shown).astype(np.float32))
    state.set_brain(state.estimated_brain(grid))
    return state


@pytest.mark.parametrize(("blank", "cause"), [(Z == 8, "1 axial"), (np.abs(X - 22) < 4, "2 sagittal")])
def test_blank_slices_inside_the_head_are_refused(blank, cause):
    check_slices(stripped(Z > 0).reference)
    with pytest.raises(InputError, match=cause):
        check_slices(stripped(~blank).reference)


@pytest.mark.parametrize(
    ("shown", "height_mm", "is_lower_bound"),
    [
        (True, 52, False),
        (Z < 44, 36, True),
        (Z + 0.4 * Y < 48, 40, True),
        (Z < 44, 0, False),
        (Z > -20, 30, True),
        (np.abs([X, Y - 30, Z]).max(axis=0) > 8, 30, True),
    ],
    ids=["at the surface", "cut", "cut obliquely", "far from a cut", "much is missing", "a hole"],
)
def test_a_volume_is_a_lower_bound_if_the_lesion_may_go_on_unseen(shown, height_mm, is_lower_bound):
    lesion = (X**2 + Y**2 + (Z - height_mm) ** 2 < 14**2) & BRAIN & shown
    found = measure(Mask(lesion.astype(np.uint8), grid_of(), LESIONS), coverage=examine(stripped(shown)).coverage)
    assert found.lower_bounds == (("lesion",) if is_lower_bound else ())


def test_tissue_that_equals_the_background_by_chance_is_no_hole():
    grid = grid_of().with_spacing(2)
    brain = grid.sample(grid_of().image(BRAIN.astype(np.float32))) > 0.5
    scores = np.random.default_rng(0).normal(size=grid.shape).round().astype(np.float32)
    state = CaseState({Sequence.FLAIR: grid.image(scores * brain)})
    state.reference.find_brain = lambda _: grid.image(brain.astype(np.float32))
    state.set_brain(brain)
    assert examine(state).doubts == []


def test_a_brain_of_impossible_size_is_refused_and_an_unusual_one_is_marked():
    assert examine(stripped()).doubts == []
    assert "unusual" in examine(stripped(spacing_mm=(4, 4, 5.6))).doubts[0]
    for spacing_mm in ((3, 3, 3), (5, 5, 5), (4, 4, 2.8)):
        with pytest.raises(InputError, match="no adult's whole brain"):
            examine(stripped(spacing_mm=spacing_mm))


def test_a_slight_cut_does_not_excuse_a_brain_that_is_far_too_flat():
    assert examine(stripped(Z < 48)).doubts == []
    assert "unusual" in examine(stripped(Z < 48, spacing_mm=(4, 4, 2.8))).doubts[0]


@pytest.mark.parametrize(("folds", "cause"), [(0, "featureless"), (5, "as regular as")])
def test_a_test_object_is_no_brain(folds, cause):
    voxels = BRAIN * (100 + folds * (ndimage.gaussian_filter(TISSUE, 1) - 100))
    assert cause in why_not_a_brain(grid_of().image(BRAIN.astype(np.float32)), grid_of().image(voxels), 0)


@needs_data
def test_z_scores_of_the_brain_alone_have_the_same_brain():
    image = sitk.ReadImage(SMALL_CASE / "t1ce.nii.gz", sitk.sitkFloat32)
    voxels = sitk.GetArrayFromImage(image)
    scores = np.where(voxels > 0, (voxels - voxels[voxels > 0].mean()) / voxels[voxels > 0].std(), 0)
    scans = [Scan(Sequence.T1CE, one) for one in (image, Grid.of(image).image(scores))]
    first, second = (sitk.GetArrayFromImage(scan.brain) > 0.5 for scan in scans)
    assert scans[1].is_stripped
    assert np.count_nonzero(first ^ second) < 0.02 * np.count_nonzero(first)


def test_a_phase_sensitive_head_is_judged_with_its_background_in_place(monkeypatch):
    """Fluid and grey matter are below the background, which bone and air have."""
    radius = np.sqrt((X / 60) ** 2 + (Y / 74) ** 2 + (Z / 54) ** 2) + 0.08 * np.sin(Y / 20 + 1) * np.cos(Z / 25 + 1)
    folds = np.tanh(ndimage.gaussian_filter(TISSUE - 100, 0.7))
    voxels = np.select([radius < 1, radius < 1.15, radius < 1.25], [30 * folds - 10, 0, 60]).astype(np.float32)
    brain = grid_of().image((radius < 1).astype(np.float32))
    monkeypatch.setattr("SlicerPrepAblation.preprocessing.scan.brain_probability", lambda _: brain)
    scan = Scan(Sequence.T1, grid_of().image(voxels))
    assert "neither a skull" in why_not_a_brain(brain, scan.unsigned.image, 0)
    assert scan.brain is brain


def test_a_lower_bound_is_marked_wherever_its_volume_is_given(tmp_path, prepablation, small_model):
    cohort, out = write_cohort(tmp_path, "ab"), tmp_path / "out"
    ball = np.linalg.norm(np.moveaxis(np.indices(SHAPE), 0, -1) - (20, 20, 36), axis=-1) < 10
    for seed, sequence in enumerate(("t1ce", "flair")):
        voxels = np.random.default_rng(seed).normal(100, 10, SHAPE) + 60 * ball
        save_nifti(tmp_path / "0" / f"{sequence}.nii", voxels.astype(np.int16), np.diag([2, 2, 2, 1]))

    run = prepablation("segment", cohort, "--model", small_model, "--output", out)

    assert run.out.count("at least") == 1
    rows = csv.DictReader((out / "results.csv").read_text(encoding="utf-8-sig").splitlines())
    assert [row["lower_bound"] for row in rows] == ["yes", "no"]
    result = json.loads((out / "a" / "result.json").read_text())
    assert (result["lower_bounds"], result["needs_review"]) == (["lesion"], True)
    assert "<b>≥" in (out / "a" / "report.html").read_text(encoding="utf-8")
    assert prepablation("correct", out / "a", out / "a" / "mask.nii.gz", "--json").rows[0]["lower_bounds"] == ["lesion"]
