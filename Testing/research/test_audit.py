import re
import shutil

import nibabel
import numpy as np
import pandas
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, signal
from support.images import oblique_affine, save_nifti
from support.processed_images import resized, stored, through_jpeg, untouched
from support.real_data import DATA, NEMA, OTHER_SMALL_CASE, RAW_HEAD, SMALL_CASE, needs_data

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.forensics.jpeg import find_block_grid
from SlicerPrepAblation.forensics.padding import find_padding
from SlicerPrepAblation.forensics.traces import find_traces
from SlicerPrepAblation.io.volumes import ImageFile
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.steps.unpad import Unpad

pytestmark = needs_data
GE = DATA / "dicom" / "ge_pd_oblique"


@pytest.fixture(scope="module")
def scans():
    return [
        untouched(address, slices=4)
        for address in ("spectra/unpadded_t1.nii.gz", "spectra/raw_kspace_t1.npy", "dicom/ge_pd_oblique")
    ]


@pytest.fixture
def audit(prepablation):
    return lambda *arguments: prepablation("audit", *arguments, "--json").rows


@settings(max_examples=15)
@given(st.integers(0, 2), st.floats(1.25, 2), st.floats(1.25, 2))
def test_known_padding_is_measured_on_each_axis_within_a_twentieth(scans, which, down, across):
    padded = stored(resized(scans[which], down, across))
    assert [find_padding(padded, axis).factor for axis in range(3)] == [
        None,
        pytest.approx(down, rel=0.05),
        pytest.approx(across, rel=0.05),
    ]


@settings(max_examples=15)
@given(st.integers(0, 2), st.integers(20, 90), st.permutations(range(3)), st.integers(0, 7))
def test_jpeg_and_its_quality_are_found_after_turning_cropping_and_rescaling(scans, which, quality, order, crop):
    converted = (through_jpeg(scans[which], quality)[:, crop:, ::-1] * 16.06).round().transpose(order)
    blocks = find_block_grid(converted)
    assert (blocks.is_jpeg, blocks.axis, blocks.quality) == (True, order.index(0), pytest.approx(quality, abs=2))


def test_untouched_scans_raise_no_alarm(audit, tmp_path, scans):
    (nifti,), (dicom,) = audit(DATA / "spectra" / "unpadded_t1.nii.gz"), audit(GE)
    (raw,) = audit(save_nifti(tmp_path / "raw.nii", stored(scans[1] * 1.1).T, np.eye(4)))
    assert [row["zero_padding"] for row in (nifti, dicom)] == [[1, 1, 1], [1, 1, None]]
    assert set(raw["zero_padding"]) == {1, None}
    assert {(row["lossy_compression"], row["skull_stripped"], row["normalised"]) for row in (nifti, dicom, raw)} == {
        (False,) * 3
    }
    assert (nifti["resampled"], dicom["resampled"]) == (None, None)


@pytest.mark.parametrize(
    "change",
    [
        lambda voxels: ndimage.uniform_filter(voxels, (1, 3, 3)),
        lambda voxels: ndimage.gaussian_filter(voxels, (0, 2, 2)),
        lambda voxels: ndimage.zoom(voxels, (1, 1.5, 1.5), order=1),
        lambda voxels: ndimage.zoom(voxels, (1, 4, 4), order=0),
    ],
)
def test_smoothing_and_interpolation_are_not_called_padding(scans, change):
    assert {spectrum.factor for spectrum in find_traces(stored(change(scans[0]))).spectra} <= {1, None}


def test_slight_padding_across_few_slices_is_found():
    slices = sitk.GetArrayFromImage(
        sitk.ReadImage(DATA / "heads" / "ms_ljubljana_12" / "flair.nii.gz", sitk.sitkFloat32)
    )
    assert find_padding(stored(signal.resample(slices[:, ::2, ::2], 60)), 0).factor == pytest.approx(1.25, rel=0.05)


def test_the_scanner_padded_volume_is_estimated_from_its_pixels(audit):
    (row,) = audit(DATA / "spectra" / "padded_2x_t1.nii.gz")
    assert row["zero_padding"] == [None, pytest.approx(2, rel=0.2), pytest.approx(2, rel=0.2)]
    assert row["true_spacing_mm"][1:] == pytest.approx([1, 1], rel=0.2)


def test_the_acquisition_matrix_counts_beside_the_spectrum(audit, tmp_path):
    t1 = next(row for row in audit(NEMA) if row["sequence"] == "t1")
    assert t1["zero_padding"][:2] == [pytest.approx(256 / 192, rel=0.02), 1]
    for path in sorted(GE.iterdir())[8:12]:
        header = pydicom.dcmread(path)
        header.AcquisitionMatrix = [0, 256, 128, 0]
        header.save_as(tmp_path / path.name)
    assert audit(tmp_path)[0]["zero_padding"] == [2, 1, None]


@pytest.mark.parametrize("syntax", ["J2KI", "JLSN", "JPLY", "J2KR", "JLSL", "JPLL", "RLE", "UNC"])
def test_lossy_transfer_syntaxes_are_told_from_lossless_ones(audit, syntax):
    (row,) = audit(DATA / "dicom" / "nema_slice_MR4" / syntax)
    assert row["lossy_compression"] == (syntax in ("J2KI", "JLSN", "JPLY"))


def test_a_real_jpeg_is_found_after_conversion_and_is_not_taken_for_padding(audit, tmp_path, scans):
    for syntax in ("JPLY", "UNC"):
        sitk.WriteImage(
            sitk.ReadImage(next((DATA / "dicom" / "nema_slice_MR4" / syntax).iterdir())), tmp_path / f"{syntax}.nii"
        )
        assert audit(tmp_path / f"{syntax}.nii")[0]["lossy_compression"] == (syntax == "JPLY")
    (row,) = audit(save_nifti(tmp_path / "q.nii", through_jpeg(scans[2], 30).T, np.eye(4)))
    assert (row["jpeg_quality"], row["zero_padding"]) == (30, [None] * 3)


def test_stripping_resampling_and_normalising_are_found(audit, tmp_path):
    (raw,), (published,) = audit(RAW_HEAD / "t1.nii.gz"), audit(DATA / "glioma_1mm" / "BraTS2021_01478" / "t1.nii.gz")
    assert [raw[name] for name in ("skull_stripped", "resampled", "normalised")] == [False, None, False]
    assert [published[name] for name in ("skull_stripped", "resampled", "lossy_compression")] == [True, True, None]
    assert published["true_spacing_mm"][2] is None
    image = sitk.ReadImage(RAW_HEAD / "t1.nii.gz", sitk.sitkFloat32)
    grid = Grid.of(image).with_spacing((0.7, 0.9, 5.5))
    sitk.WriteImage(sitk.Normalize(grid.image(grid.sample(image))), tmp_path / "changed.nii")
    (changed,) = audit(tmp_path / "changed.nii")
    assert (changed["resampled"], changed["normalised"], "z-scores" in changed["evidence"]["normalised"]) == (True,) * 3


def test_a_cohort_report_finds_a_rescaled_copy_across_splits_and_a_bad_case_fails_alone(prepablation, tmp_path):
    copy = nibabel.as_closest_canonical(nibabel.load(DATA / "glioma_1mm" / SMALL_CASE.name / "t1.nii.gz"))
    save_nifti(tmp_path / "copy.nii", copy.get_fdata(dtype=np.float32) / 7, copy.affine)
    shutil.copy(OTHER_SMALL_CASE / "t1.nii.gz", tmp_path / "other.nii.gz")
    rows = [
        f"<b>,{SMALL_CASE}/t1.nii.gz,train",
        "other,other.nii.gz,train",
        "copy,copy.nii,validation",
        "lost,lost.nii,train",
    ]
    (tmp_path / "cohort.csv").write_text("\n".join(["case,t1,split", *rows]))

    run = prepablation("audit", tmp_path / "cohort.csv", "--output", tmp_path / "out", "--json")

    assert (run.status, [row["duplicate_of"] for row in run.rows]) == (1, [["copy"], [], ["<b>"], []])
    page = (tmp_path / "out" / "report.html").read_text()
    assert re.search(r"&lt;b&gt; and copy hold the same scan .* different splits", page)
    assert ("2 (1–2)" in page, page.count("data:image/png")) == (True, 5)  # noqa: RUF001
    table = pandas.read_csv(tmp_path / "out" / "audit.csv")
    assert [(tmp_path / "out" / name).is_file() for name in table.picture.dropna()] == [True] * 3


def test_unpadding_gives_back_the_acquired_image_where_it_was(tmp_path, scans):
    original = np.abs(scans[2]) + 200
    affine = oblique_affine() @ np.diag([0.4, 0.4, 1, 1])
    truth = ImageFile(save_nifti(tmp_path / "truth.nii", original.T.astype(np.float32), affine)).read()
    padded = ImageFile(
        save_nifti(
            tmp_path / "padded.nii", stored(resized(original, 1.5, 2)).T, affine @ np.diag([1 / 2, 1 / 1.5, 1, 1])
        )
    ).read()
    for step, tolerance in ((Unpad(factors=(2, 1.5, 1)), 0), (Unpad(), 0.04)):
        study = CaseState({Sequence.T1: padded})
        step.apply(study)
        assert study.grid.size == pytest.approx(truth.GetSize(), rel=tolerance)
        assert study.patient_grid == Grid.of(padded)
        assert not np.isnan(study.aligned(Sequence.T1, study.patient_grid)).any()
        found = study.channel(Sequence.T1)
        expected = sitk.GetArrayFromImage(
            sitk.Resample(padded, study.grid.image(found), sitk.Transform(), sitk.sitkBSpline)
        )
        assert np.abs(found - expected).mean() < 0.002 * original.mean()
    untouched_study = CaseState({Sequence.T1: truth})
    assert Unpad().apply(untouched_study)["t1"]["size"] == list(truth.GetSize())
