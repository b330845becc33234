import json
import os
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from support.images import SHAPE, noise, save_nifti
from support.small_model import write_cohort

from SlicerPrepAblation.data import files
from SlicerPrepAblation.data.inputs import find_cases
from SlicerPrepAblation.data.references import read_reference
from SlicerPrepAblation.data.sequences import Sequence
from SlicerPrepAblation.errors import InputError


def lay_out(root, names):
    for name in names:
        save_nifti(root / name)
    return {case.name: case for case in find_cases(root)}


def chosen(case):
    return [case.scans[sequence].description for sequence in Sequence]


@pytest.mark.parametrize(
    ("folder", "endings", "labels"),
    [
        ("HGG/Brats18_2013_2_1", ["_t1", "_t1ce", "_t2", "_flair", "_seg"], "brats2021"),
        ("BraTS20_Training_001", ["_t1", "_t1ce", "_t2", "_flair", "_seg"], "brats2021"),
        ("BraTS2021_00495", ["_t1", "_t1ce", "_t2", "_flair", "_seg"], "brats2021"),
        ("BraTS-GLI-00005-100", ["-t1n", "-t1c", "-t2w", "-t2f", "-seg"], "brats2024"),
        ("BraTS-GLI-00005-000", ["-t1n", "-t1c", "-t2w", "-t2f", "-seg"], "brats2023"),
        ("BraTS-PED-00005-000", ["-t1n", "-t1c", "-t2w", "-t2f", "-seg"], ""),
        ("007", [" T1", " T1_post", " T2", " T2_FLAIR", " Seg"], ""),
    ],
)
def test_files_are_told_by_the_ends_of_their_names(tmp_path, folder, endings, labels):
    name = folder.rpartition("/")[2]
    names = [f"{name}{ending}.nii.gz" for ending in endings]
    case = lay_out(tmp_path, [f"{folder}/{file}" for file in [*names, f"._{names[0]}", "brain_mask.nii.gz"]])[name]
    assert [*chosen(case), case.seg.name] == names
    assert case.labels == labels


def test_a_case_folder_is_named_after_itself_and_nested_ones_after_their_path(tmp_path):
    cases = lay_out(tmp_path, [f"p{p}/visit/{s}.nii" for p in (1, 2) for s in Sequence])
    assert list(cases) == ["p1_visit", "p2_visit"]
    assert [case.name for case in find_cases(tmp_path / "p1" / "visit")] == ["visit"]


def test_patients_in_one_folder_are_never_mixed(tmp_path):
    cases = lay_out(tmp_path, ["a_t1.nii", "a_t2.nii", "b_t1ce.nii", "b_flair.nii"])
    assert {name: set(case.scans) for name, case in cases.items()} == {"a": {"t1", "t2"}, "b": {"t1ce", "flair"}}


def test_two_candidates_for_a_sequence_are_put_to_the_user(tmp_path):
    case = lay_out(tmp_path, ["a/t1.nii", "a/t1c.nii", "a/t1_gd.nii"])["a"]
    with pytest.raises(InputError, match=r"T1CE: it could be any of t1_gd.nii, t1c.nii.*--t1ce"):
        case.check([Sequence.T1CE])


def test_bids_sessions_are_cases_of_one_patient_and_derivatives_are_left_out(tmp_path):
    (tmp_path / "dataset_description.json").write_text("{}")
    endings = ["T1w", "ce-gad_T1w", "acq-tse_T2w", "FLAIR", "part-phase_T1w", "T2starw"]
    names = [f"sub-01/ses-{n}/anat/sub-01_ses-{n}_{ending}.nii.gz" for n in (1, 2) for ending in endings]
    sidecar = save_nifti(tmp_path / "sub-02/anat/sub-02_T1w.nii").with_suffix(".json")
    sidecar.write_text('{"ContrastBolusIngredient": "GADOLINIUM"}')

    cases = lay_out(tmp_path, [*names, f"derivatives/x/{names[0]}", "sub-01/ses-1/dwi/sub-01_ses-1_dwi.nii"])

    assert [(name, case.patient) for name, case in cases.items()] == [
        ("sub-01_ses-1", "sub-01"),
        ("sub-01_ses-2", "sub-01"),
        ("sub-02", "sub-02"),
    ]
    assert chosen(cases["sub-01_ses-2"]) == [f"sub-01_ses-2_{ending}.nii.gz" for ending in endings[:4]]
    assert list(cases["sub-02"].scans) == ["t1ce"]


DECATHLON = {
    "modality": {"0": "FLAIR", "1": "T1w", "2": "t1gd", "3": "T2w"},
    "labels": {"0": "background", "1": "edema", "2": "non-enhancing tumor", "3": "enhancing tumour"},
}
NNUNET = {
    "channel_names": {"0": "Flair", "1": "T1", "2": "T1ce", "3": "T2"},
    "labels": {"background": 0, "enhancing tumor": [3], "whole tumor": [1, 2, 3], "tumor core": [2, 3]},
}


@pytest.mark.parametrize("description", [DECATHLON, NNUNET])
@pytest.mark.parametrize("given", [".", "imagesTr"])
def test_dataset_json_names_the_channels_and_labels(tmp_path, description, given):
    (tmp_path / "dataset.json").write_text(json.dumps(description))
    channels = [noise(seed) for seed in range(4)]
    if description is DECATHLON:
        save_nifti(tmp_path / "imagesTr/BRATS_001.nii.gz", np.stack(channels, axis=-1))
    else:
        for number, voxels in enumerate(channels):
            save_nifti(tmp_path / f"imagesTr/BRATS_001_{number:04}.nii.gz", voxels)
    values = noise(9) % 4
    save_nifti(tmp_path / "labelsTr/BRATS_001.nii.gz", values)

    (case,) = find_cases(tmp_path / given)

    assert case.name == "BRATS_001"
    for sequence, voxels in zip(["flair", "t1", "t1ce", "t2"], channels, strict=True):
        assert np.array_equal(sitk.GetArrayFromImage(case.scans[sequence].read()).T, voxels)
    assert np.array_equal(read_reference(case).labels.T, np.take([0, 2, 1, 3], values))


def test_unnamed_channels_are_never_guessed(tmp_path):
    (tmp_path / "dataset.json").write_text('{"channel_names": {"0": "MRI", "1": "MRI"}}')
    with pytest.raises(InputError, match="which channel is which"):
        lay_out(tmp_path, ["imagesTr/a_0000.nii", "imagesTr/a_0001.nii"])


def test_a_link_back_to_a_parent_is_followed_once(tmp_path):
    save_nifti(tmp_path / "a" / "t1.nii")
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert [case.name for case in find_cases(tmp_path)] == ["a"]


def test_too_many_files_and_none_at_all_are_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="No images were found"):
        find_cases(tmp_path)
    monkeypatch.setattr(files, "MAX_FILES", 2)
    with pytest.raises(InputError, match="limit of 2 files"):
        lay_out(tmp_path, ["t1.nii", "t2.nii", "flair.nii"])


def test_scan_gives_each_volume_with_its_geometry(tmp_path, prepablation):
    lay_out(tmp_path, ["a/t1.nii", "a/dwi.nii"])
    rows = prepablation("scan", tmp_path, "--json").rows
    assert [(row["case"], row["sequence"], row["description"], row["shape"]) for row in rows] == [
        ("a", "t1", "t1.nii", list(SHAPE)),
        ("a", None, "dwi.nii", list(SHAPE)),
    ]


@pytest.mark.parametrize(
    ("name", "sequences"),
    [("T1-C", []), ("sub-1_acq-nogad_T1w", ["t1"]), ("sub-1_ce-pregad_T1w", ["t1"]), ("sub-1_acq-postop_T1w", ["t1"])],
)
def test_a_name_that_may_mean_no_contrast_is_never_the_t1ce(tmp_path, name, sequences):
    (case,) = lay_out(tmp_path, [f"{name}.nii"]).values()
    assert list(case.scans) == sequences


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_a_folder_name_in_an_old_encoding_is_segmented(tmp_path, prepablation, small_model):
    write_cohort(tmp_path / "in", "a")
    (tmp_path / "in" / "0").rename(tmp_path / "in" / os.fsdecode(b"M\xfcller"))
    (row,) = prepablation(
        "segment", tmp_path / "in", "--model", small_model, "--output", tmp_path / "out", "--json"
    ).rows
    assert (row["case"], row["status"]) == ("M\\xfcller", "done")
