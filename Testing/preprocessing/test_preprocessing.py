import contextlib

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from support.images import dice
from support.motion import error_mm, moved
from support.real_data import DATA, OTHER_SMALL_CASE, RAW_HEAD, SMALL_CASE, needs_data

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.references import read_mask
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.checks.contrasts import check_contrasts
from SlicerPrepAblation.preprocessing.named_recipes import find_recipe
from SlicerPrepAblation.preprocessing.recipe import run_recipe
from SlicerPrepAblation.preprocessing.steps.align import Align
from SlicerPrepAblation.preprocessing.steps.resample import Resample
from SlicerPrepAblation.preprocessing.steps.strip import Strip

pytestmark = needs_data
T1, T1CE, T2, FLAIR = Sequence


def scan(folder, sequence):
    return sitk.ReadImage(folder / f"{sequence}.nii.gz", sitk.sitkFloat32)


STRIPPED = find_recipe("stripped")


def prepared(images, recipe=STRIPPED):
    study = CaseState(images)
    return study, {record.step: record.findings for record in run_recipe(recipe, study)}


@pytest.mark.parametrize(("degrees", "shift_mm"), [((8, -5, 10), (9, -7, 10)), ((-3, 2, 0), (40, 0, -25))])
def test_known_motion_is_recovered_within_half_a_millimetre(degrees, shift_mm):
    image, motion = moved(scan(SMALL_CASE, T1), degrees, shift_mm)
    study, _ = prepared({T1CE: scan(SMALL_CASE, T1CE), T1: image}, [Align()])
    assert error_mm(study.alignment[T1], motion, study.reference.brain_points_mm) < 0.5
    assert not study.warnings


def test_aligned_stripped_scans_are_only_cropped_and_z_scored():
    images = {sequence: scan(DATA / "glioma_1mm" / "BraTS2021_01478", sequence) for sequence in (T1CE, FLAIR)}

    study, findings = prepared(images)

    assert findings["align"][FLAIR]["already_aligned"]
    assert findings["strip"]["already_stripped"]
    brain = ndimage.binary_fill_holes(sitk.GetArrayFromImage(images[T1CE]) != 0)
    assert np.array_equal(study.brain_on(study.patient_grid), brain)
    original = sitk.GetArrayFromImage(images[FLAIR])[brain]
    ours = study.patient_grid.sample(study.grid.image(np.nan_to_num(study.channel(FLAIR))))[brain]
    assert np.quantile(np.abs(ours - (original - original.mean()) / original.std()), 0.999) < 0.01


def test_a_stripped_scan_whose_background_is_not_zero_gives_the_same_input():
    image = scan(SMALL_CASE, T1CE)
    first, second = (prepared({T1CE: one})[0].prepared().channels for one in (image, image * 0.01 - 2.5))
    assert np.abs(first - second).max() < 1e-3


@pytest.mark.parametrize(
    ("head", "sequences"), [("glioma_tcga_fg_6692", (T1CE, FLAIR)), ("ms_ljubljana_12", (T1, FLAIR))]
)
def test_the_brain_mask_of_a_raw_head_agrees_with_an_independent_one(head, sequences):
    study, findings = prepared({sequence: scan(DATA / "heads" / head, sequence) for sequence in sequences})
    theirs = sitk.ReadImage(DATA / "heads" / "reference" / f"{head}_brain.nii.gz")
    assert not findings["strip"]["already_stripped"]
    assert dice(study.brain_on(Grid.of(theirs)), sitk.GetArrayFromImage(theirs) > 0) > 0.95
    assert not study.warnings


def test_a_scan_300_mm_away_is_refused():
    far, _ = moved(scan(SMALL_CASE, T2), (0, 0, 0), (0, 0, 300))
    with pytest.raises(InputError, match="T2 and T1CE don't overlap"):
        prepared({T1CE: scan(SMALL_CASE, T1CE), T2: far})


def test_another_patients_scan_is_refused():
    with pytest.raises(InputError, match="alignment of FLAIR to T1CE failed"):
        prepared({T1CE: scan(SMALL_CASE, T1CE), FLAIR: scan(OTHER_SMALL_CASE, FLAIR)})


def test_brain_masks_that_disagree_are_refused():
    shifted, _ = moved(scan(RAW_HEAD, T1), (0, 0, 0), (0, 40, 0))
    with pytest.raises(InputError, match="brain mask failed"):
        prepared({T1CE: scan(RAW_HEAD, T1CE), T1: shifted}, [Resample(), Strip()])


@pytest.mark.parametrize("kind", ["noise", "texture", "limb"])
def test_a_scan_without_a_brain_is_refused(kind):
    grid = Grid((100, 110, 70), (2.0, 2.0, 2.0), (0, 0, 0), (1, 0, 0, 0, 1, 0, 0, 0, 1))
    noise = np.random.default_rng(0).random(grid.shape, np.float32)
    radius = np.hypot(*np.ogrid[-55:55, -50:50])
    limb = np.select([radius < 7, radius < 10, radius < 30, radius < 35], [9, 0.5, 4, 9]) + noise
    voxels = {"noise": noise, "texture": ndimage.gaussian_filter(noise, 3), "limb": limb.astype(np.float32)}[kind]
    with pytest.raises(InputError, match="T1CE: no brain was found"):
        prepared({T1CE: grid.image(voxels)})


@pytest.mark.parametrize("short", [FLAIR, T1CE])
def test_a_sequence_that_misses_part_of_the_brain_is_reported(short):
    images = {sequence: scan(SMALL_CASE, sequence) for sequence in (T1CE, FLAIR)}
    images[short] = images[short][:, :, :48]
    (warning,) = prepared(images)[0].warnings
    assert warning.startswith(f"{short.name} shows only")


def test_a_given_brain_mask_is_used_as_it_is_unless_it_lies_elsewhere():
    image, brain = scan(RAW_HEAD, T1CE), sitk.ReadImage(DATA / "heads" / "reference" / f"{RAW_HEAD.name}_brain.nii.gz")
    study = CaseState({T1CE: image}, brain)
    run_recipe([Strip()], study)
    assert np.array_equal(study.brain_on(study.patient_grid), sitk.GetArrayFromImage(brain) > 0)
    with pytest.raises(InputError, match="brain mask that was given"):
        run_recipe([Strip()], CaseState({T1CE: image}, moved(brain, (0, 0, 0), (0, 90, 0))[0]))


def test_a_saved_aligned_scan_lies_where_alignment_put_it():
    original = scan(SMALL_CASE, T1)
    study, _ = prepared({T1CE: scan(SMALL_CASE, T1CE), T1: moved(original, (5, 0, -8), (6, 3, -9))[0]}, [Align()])
    back = Grid.of(study.moved_scan(T1)).ijk_to_lps @ np.linalg.inv(Grid.of(original).ijk_to_lps)
    assert error_mm(None, back, study.reference.brain_points_mm) < 0.5


@pytest.mark.parametrize(
    ("order", "words"),
    [((T1, T1CE, T2, FLAIR), ""), ((T1CE, T1, T2, FLAIR), "enhancement"), ((T1, T1CE, FLAIR, T2), "fluid")],
)
def test_swapped_sequences_are_refused(order, words):
    study, _ = prepared(
        {given: scan(OTHER_SMALL_CASE, true) for given, true in zip(Sequence, order, strict=True)}, [Align(), Strip()]
    )
    mask = read_mask(OTHER_SMALL_CASE / "seg.nii.gz", "brats2023")
    with pytest.raises(InputError, match=words) if words else contextlib.nullcontext():
        assert check_contrasts(study, mask) == []
