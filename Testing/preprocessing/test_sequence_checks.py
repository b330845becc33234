"""The pixels' say in which scan is which, on a patient who had no part in fitting it."""

import numpy as np
import pytest
import SimpleITK as sitk
from support.dicom_files import FLAIR as FLAIR_TAGS
from support.dicom_files import T1 as T1_TAGS
from support.dicom_files import make_series, save_series
from support.real_data import DATA, needs_data

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.label_schemes import GLIOMA, LESIONS
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.checks.contrasts import check_contrasts

T1, T1CE, T2, FLAIR = Sequence
pytestmark = needs_data


def scan(sequence):
    return sitk.ReadImage(DATA / "glioma_2mm" / "Brats18_CBICA_ALU_1" / f"{sequence}.nii.gz", sitk.sitkFloat32)


def checked(truth, scheme=GLIOMA, change=lambda image: image):
    state = CaseState({given: change(scan(true)) for given, true in truth.items()})
    state.set_brain(state.reference.foreground)
    return check_contrasts(state, Mask(np.zeros(state.grid.shape, np.uint8), state.grid, scheme))


def test_the_right_scans_pass_on_any_scale():
    assert checked({s: s for s in Sequence}, change=lambda image: image / 300 - 2) == []


@pytest.mark.parametrize(
    ("truth", "cause"),
    [
        ({T1: FLAIR, FLAIR: T1}, "T1 looks like a FLAIR, and the reverse"),
        ({T1CE: T2, T2: T1CE}, "T1CE looks like a T2, and the reverse"),
        ({T2: FLAIR, FLAIR: T2}, "fluid is brighter in the FLAIR"),
        ({T1CE: T1, FLAIR: FLAIR}, "T1CE shows no contrast agent"),
        ({T1: T1CE, FLAIR: FLAIR}, "T1 shows a contrast agent"),
        ({FLAIR: T2}, "given as the FLAIR looks like a T2"),
    ],
)
def test_a_scan_that_is_given_as_another_sequence_is_refused(truth, cause):
    with pytest.raises(InputError, match=cause):
        checked(truth)


def test_ms_lesions_may_be_outlined_beside_a_t1_with_contrast():
    assert checked({T1: T1CE, FLAIR: FLAIR}, LESIONS) == []


@pytest.mark.parametrize(("series", "chosen"), [((T1CE, T1), {"t1ce": 1, "t1": 2}), ((T1, T1), {"t1": 1})])
def test_the_pixels_tell_unmarked_t1_series_apart(tmp_path, prepablation, series, chosen):
    for number, sequence in enumerate((*series, FLAIR), 1):
        image = scan(sequence)
        voxels = (sitk.GetArrayFromImage(image).T * number).astype(np.int16)
        tags = FLAIR_TAGS if sequence == FLAIR else T1_TAGS
        save_series(tmp_path, make_series(number, voxels, Grid.of(image).ijk_to_ras, **tags))

    run = prepablation("scan", tmp_path, "--json")

    found = {row["sequence"]: row["description"] for row in run.rows if row["chosen"]}
    assert found == {sequence: f"series {number}" for sequence, number in (chosen | {"flair": 3}).items()}
    assert "may be one" not in run.err
