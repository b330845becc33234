"""The default recipe on real scans: alignment, skull stripping and what they refuse."""

import contextlib

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from support.motion import error_mm, moved
from support.real_data import DATA, NEMA, OTHER_SMALL_CASE, RAW_HEAD, SMALL_CASE, needs_data

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.datasets.references import read_mask
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.checks.contrasts import check_contrasts
from SlicerPrepAblation.preprocessing.named_recipes import find_recipe
from SlicerPrepAblation.preprocessing.recipe import run_recipe
from SlicerPrepAblation.preprocessing.steps.align import GOOD_EDGE_AGREEMENT, Align
from SlicerPrepAblation.preprocessing.steps.resample import Resample
from SlicerPrepAblation.preprocessing.steps.strip import Strip

pytestmark = needs_data
T1, T1CE, T2, FLAIR = Sequence


def scan(folder, sequence):
    return sitk.ReadImage(folder / f"{sequence}.nii.gz", sitk.sitkFloat32)


STRIPPED = find_recipe("stripped")


def prepared(images, recipe=STRIPPED):
    state = CaseState(images)
    return state, {record.step: record.findings for record in run_recipe(recipe, state)}


@pytest.mark.parametrize(("degrees", "shift_mm"), [((8, -5, 10), (9, -7, 10)), ((-3, 2, 0), (40, 0, -25))])
def test_known_motion_is_recovered_within_half_a_millimetre(degrees, shift_mm):
    image, motion = moved(scan(SMALL_CASE, T1), degrees, shift_mm)
    state, _ = prepared({T1CE: scan(SMALL_CASE, T1CE), T1: image}, [Align()])
    assert error_mm(state.alignment[T1], motion, state.reference.brain_points_mm) < 0.5
    assert not state.warnings


def test_aligned_stripped_scans_are_only_cropped_and_z_scored():
    images = {sequence: scan(DATA / "glioma_1mm" / "BraTS2021_01478", sequence) for sequence in (T1CE, FLAIR)}

    state, findings = prepared(images)

    assert findings["align"][FLAIR]["already_aligned"]
    assert findings["strip"]["already_stripped"]
    brain = ndimage.binary_fill_holes(sitk.GetArrayFromImage(images[T1CE]) != 0)
    assert np.array_equal(state.brain_on(state.patient_grid), brain)
    original = sitk.GetArrayFromImage(images[FLAIR])[brain]
    ours = state.patient_grid.sample(state.grid.image(np.nan_to_num(state.channel(FLAIR))))[brain]
    assert np.quantile(np.abs(ours - (original - original.mean()) / original.std()), 0.999) < 0.01


def test_a_stripped_scan_whose_background_is_not_zero_gives_the_same_input():
    image = scan(SMALL_CASE, T1CE)
    first, second = (prepared({T1CE: one})[0].prepared().channels for one in (image, image * 0.01 - 2.5))
    assert np.abs(first - second).max() < 1e-3


def test_a_scan_300_mm_away_is_refused():
    far, _ = moved(scan(SMALL_CASE, T2), (0, 0, 0), (0, 0, 300))
    with pytest.raises(InputError, match="T2 and T1CE don't overlap"):
        prepared({T1CE: scan(SMALL_CASE, T1CE), T2: far})


def test_another_patients_scan_is_refused():
    with pytest.raises(InputError, match="alignment of FLAIR to T1CE failed"):
        prepared({T1CE: scan(SMALL_CASE, T1CE), FLAIR: scan(OTHER_SMALL_CASE, FLAIR)})


def test_a_noisy_scan_in_thick_slices_is_not_doubted_for_its_low_edge_agreement():
    (case,) = find_cases(NEMA)
    state, findings = prepared(case.read([T1CE, FLAIR]), [Align()])
    assert findings["align"][FLAIR]["edge_agreement"] < GOOD_EDGE_AGREEMENT
    assert not state.warnings


def test_another_patients_scan_whose_edges_agree_almost_as_well_is_still_doubted():
    own, other = (DATA / "glioma_2mm" / name for name in ("BraTS-SSA-00014-000", "BraTS-SSA-00012-000"))
    state, findings = prepared({T1CE: scan(own, T1CE), T1: scan(other, T1)}, [Align()])
    assert findings["align"][T1]["edge_agreement"] > 0.18
    assert "is doubtful" in state.warnings[0]


def test_brain_masks_that_disagree_are_refused():
    shifted, _ = moved(scan(RAW_HEAD, T1), (0, 0, 0), (0, 40, 0))
    with pytest.raises(InputError, match="brain mask failed"):
        prepared({T1CE: scan(RAW_HEAD, T1CE), T1: shifted}, [Resample(), Strip()])


@pytest.mark.parametrize("short", [FLAIR, T1CE])
def test_a_sequence_that_misses_part_of_the_brain_is_reported(short):
    images = {sequence: scan(SMALL_CASE, sequence) for sequence in (T1CE, FLAIR)}
    images[short] = images[short][:, :, :48]
    (warning,) = prepared(images)[0].warnings
    assert warning.startswith(f"{short.name} shows only")


def test_a_given_brain_mask_is_used_as_it_is_unless_it_lies_elsewhere():
    image, brain = scan(RAW_HEAD, T1CE), sitk.ReadImage(DATA / "heads" / "reference" / f"{RAW_HEAD.name}_brain.nii.gz")
    state = CaseState({T1CE: image}, brain)
    run_recipe([Strip()], state)
    assert np.array_equal(state.brain_on(state.patient_grid), sitk.GetArrayFromImage(brain) > 0)
    with pytest.raises(InputError, match="brain mask that was given"):
        run_recipe([Strip()], CaseState({T1CE: image}, moved(brain, (0, 0, 0), (0, 90, 0))[0]))


def test_a_saved_aligned_scan_lies_where_alignment_put_it():
    original = scan(SMALL_CASE, T1)
    state, _ = prepared({T1CE: scan(SMALL_CASE, T1CE), T1: moved(original, (5, 0, -8), (6, 3, -9))[0]}, [Align()])
    back = Grid.of(state.moved_scan(T1)).ijk_to_lps @ np.linalg.inv(Grid.of(original).ijk_to_lps)
    assert error_mm(None, back, state.reference.brain_points_mm) < 0.5


@pytest.mark.parametrize(
    ("order", "words"),
    [((T1, T1CE, T2, FLAIR), ""), ((T1CE, T1, T2, FLAIR), "enhancement"), ((T1, T1CE, FLAIR, T2), "fluid")],
)
def test_swapped_sequences_are_refused(order, words):
    state, _ = prepared(
        {given: scan(OTHER_SMALL_CASE, true) for given, true in zip(Sequence, order, strict=True)}, [Align(), Strip()]
    )
    mask = read_mask(OTHER_SMALL_CASE / "seg.nii.gz", "brats2023")
    with pytest.raises(InputError, match=words) if words else contextlib.nullcontext():
        assert check_contrasts(state, mask) == []
