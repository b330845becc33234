import hashlib
import json

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from support.dicom_files import PROTOCOLS, make_series, save_series
from support.images import save_nifti, voxels_of
from support.small_model import write_cohort

from SlicerPrepAblation.datasets.references import read_mask


@pytest.fixture
def case(tmp_path, prepablation, small_model):
    prepablation("segment", write_cohort(tmp_path, "a"), "--model", small_model, "--output", tmp_path / "out")
    return tmp_path / "out" / "a"


def edited(case, path, shift_mm=0):
    """The automatic mask, without 5 of its voxels and with 8 others."""
    image = nibabel.load(case / "mask.nii.gz")
    labels = np.asarray(image.dataobj).copy()
    labels[tuple(np.argwhere(labels)[100:105].T)] = 0
    labels[1:3, 1:3, 1:3] = 1
    return save_nifti(path, labels, image.affine + shift_mm * np.eye(4, k=3))


def test_corrections_are_numbered_and_counted_against_the_automatic_mask(tmp_path, case, prepablation):
    automatic = json.loads((case / "result.json").read_text())["volumes_ml"]["lesion"]
    first = prepablation("correct", case, edited(case, tmp_path / "a.nii"), "--seconds", 12, "--json")
    # Saving over the automatic mask's NIfTI file leaves the .seg.nrrd to compare with.
    (second,) = prepablation("correct", case, edited(case, case / "mask.nii.gz"), "--json").rows

    changes = {"voxels_added": {"lesion": 8}, "voxels_removed": {"lesion": 5}}
    assert first.rows[0]["correction"] == {"number": 1, "seconds": 12, **changes}
    assert second["correction"] == {"number": 2, "seconds": None, **changes}
    assert second["volumes_ml"]["lesion"] == pytest.approx(automatic + 3 * 0.008)
    assert (case / "corrections/001/report.html").read_text(encoding="utf-8").count("data:image/jpeg") > 10
    assert sorted(path.name for path in (case / "corrections").glob("[!.]*")) == ["001", "002"]


@pytest.mark.parametrize(("shift_mm", "options", "cause"), [(70, [], "lies inside"), (0, ["--seconds=-1"], "seconds")])
def test_a_bad_correction_leaves_nothing(tmp_path, case, prepablation, shift_mm, options, cause):
    run = prepablation("correct", case, edited(case, tmp_path / "a.nii", shift_mm), *options)
    assert (run.status, cause in run.err) == (2, True)
    assert not list(case.glob("corrections/*/*"))


def test_the_report_can_follow_a_correction_and_overwrites_nothing(tmp_path, prepablation, small_model):
    cohort, case = write_cohort(tmp_path, "a"), tmp_path / "out" / "a"
    prepablation("segment", cohort, "--model", small_model, "--output", case.parent, "--save-aligned")
    prepablation("correct", case, edited(case, tmp_path / "a.nii"), "--mask-only")
    folder = case / "corrections" / "001"
    before = json.loads((folder / "result.json").read_text())
    assert not (folder / "report.html").exists()

    assert prepablation("report", folder, "--json").rows[0]["added"] == ["report.html"]
    page = (folder / "report.html").read_bytes()
    assert b"Correction 1" in page
    files = {**before["files"], "report.html": hashlib.sha256(page).hexdigest()}
    assert json.loads((folder / "result.json").read_text()) == {**before, "files": files}

    (folder / "report.html").write_text("mine")
    again = prepablation("report", folder, "--json")
    assert (again.status, again.rows[0]["added"], (folder / "report.html").read_text()) == (0, [], "mine")


def test_a_mask_of_ours_is_refused_for_another_case_also_after_an_edit(tmp_path, prepablation, small_model):
    prepablation("segment", write_cohort(tmp_path, "ab"), "--model", small_model, "--output", tmp_path / "out")
    a, b = tmp_path / "out" / "a", tmp_path / "out" / "b"
    image = nibabel.load(a / "mask.nii.gz")
    nibabel.Nifti1Image(np.asarray(image.dataobj)[::-1], None, image.header).to_filename(tmp_path / "edited.nii")
    sitk.WriteImage(sitk.ReadImage(a / "mask.seg.nrrd"), tmp_path / "edited.seg.nrrd")

    for mask in (tmp_path / "edited.nii", tmp_path / "edited.seg.nrrd", edited(a, a / "bare.nii")):
        run = prepablation("correct", b, mask)
        assert (run.status, "other scan" in run.err) == (2, True)
        assert prepablation("correct", a, mask, "--mask-only").status == 0
    assert not list(b.glob("corrections/*/*"))


def test_a_cavity_in_a_correction_is_measured_apart_from_the_lesions(tmp_path, case, prepablation):
    image = nibabel.load(case / "mask.nii.gz")
    labels = np.asarray(image.dataobj).copy()
    labels[1:6, 1:6, 1:6] = 2
    run = prepablation(
        "correct", case, save_nifti(tmp_path / "a.nii", labels, image.affine), "--labels=1=lesion 2=cavity"
    )
    assert run.status == 0
    volumes = json.loads((case / "corrections/001/result.json").read_text())["volumes_ml"]
    assert volumes == {"lesion": pytest.approx(np.sum(labels == 1) * 0.008), "RC": 1}
    for name in ("mask.seg.nrrd", "mask.nii.gz"):
        assert np.array_equal(voxels_of(case / "corrections/001" / name), np.array([0, 1, 4])[labels.T])


def test_a_cavity_reaches_the_report_and_the_dicom_seg_of_a_correction(tmp_path, prepablation, small_model):
    write_cohort(tmp_path, "a")
    for number, sequence in enumerate(("t1ce", "flair"), 1):
        voxels = voxels_of(tmp_path / "0" / f"{sequence}.nii").T
        save_series(tmp_path / "dicom", make_series(number, voxels, np.diag([2, 2, 2, 1]), **PROTOCOLS[sequence]))
    options = ["--case", "a", "--model", small_model, "--mask-only", "--output", tmp_path / "out"]
    prepablation("segment", tmp_path / "dicom", *options)
    case, series = tmp_path / "out" / "a", ["--series", tmp_path / "dicom"]
    image = nibabel.load(case / "mask.nii.gz")
    labels = np.asarray(image.dataobj).copy()
    labels[1:6, 1:6, 1:6] = 2
    edit = save_nifti(tmp_path / "a.nii", labels, image.affine)

    assert prepablation("correct", case, edit, "--labels=1=lesion 2=cavity", *series).status == 0
    folder = case / "corrections" / "001"
    assert prepablation("export", folder / "mask.nii.gz", *series, "--output", tmp_path / "seg.dcm").status == 0

    assert "Resection cavity" in (folder / "report.html").read_text(encoding="utf-8")
    for path in (folder / "mask.seg.dcm", tmp_path / "seg.dcm"):
        counts = {region: inside.sum() for region, inside in read_mask(path).regions().items()}
        assert counts == {"lesion": np.sum(labels == 1), "RC": 125}


def test_a_4_that_is_painted_into_our_own_nifti_is_a_cavity(tmp_path, case, prepablation):
    image = nibabel.load(case / "mask.nii.gz")
    labels = np.asarray(image.dataobj).copy()
    labels[1:6, 1:6, 1:6] = 4
    nibabel.save(nibabel.Nifti1Image(labels, image.affine, image.header), tmp_path / "ours.nii.gz")
    assert prepablation("correct", case, tmp_path / "ours.nii.gz", "--json").rows[0]["volumes_ml"]["RC"] == 1
    assert prepablation("correct", case, save_nifti(tmp_path / "other.nii", labels, image.affine)).status == 2
