"""The main job, with the bundled model."""

import json
import re
import socket

import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from support.dicom_files import PROTOCOLS, make_series, save_series
from support.images import region_dice, voxels_of
from support.real_data import DATA, NEMA, RAW_HEAD, SMALL_CASE, files_of, flags, needs_data

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.workflows.segment import segment


def centre_ras_mm(path):
    image = sitk.ReadImage(path)
    kji = np.argwhere(sitk.GetArrayFromImage(image)).mean(axis=0)
    return np.multiply(image.TransformContinuousIndexToPhysicalPoint(kji[::-1].tolist()), (-1, -1, 1))


def test_the_demo_finds_its_synthetic_tumour_offline_and_says_that_it_is_synthetic(tmp_path, prepablation, monkeypatch):
    monkeypatch.setattr(socket.socket, "__init__", lambda *_, **__: pytest.fail("a socket was opened"))

    assert prepablation("demo", "--output", tmp_path).status == 0

    folder = tmp_path / "synthetic-demo"
    truth = voxels_of(tmp_path / "synthetic-demo-scans" / "synthetic_seg.nii.gz")
    assert min(region_dice(voxels_of(folder / "mask.nii.gz"), truth)) > 0.8
    assert "Synthetic study" in (folder / "report.html").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def raw_result(tmp_path_factory):
    (outcome,) = segment(find_cases(RAW_HEAD), tmp_path_factory.mktemp("raw"))
    return outcome.folder


@needs_data
def test_a_raw_study_gives_a_mask_on_its_right_frontal_tumour_on_the_t1ce_grid(raw_result):
    mask, t1ce = (sitk.ReadImage(path) for path in (raw_result / "mask.nii.gz", RAW_HEAD / "t1ce.nii.gz"))
    assert Grid.of(mask).matches(Grid.of(t1ce))
    right, forward, up = centre_ras_mm(raw_result / "mask.nii.gz") - centre_ras_mm(
        DATA / "heads" / "reference" / f"{RAW_HEAD.name}_brain.nii.gz"
    )
    assert min(right, forward, up) > 15
    assert np.array_equal(voxels_of(raw_result / "mask.seg.nrrd"), sitk.GetArrayFromImage(mask))


@needs_data
def test_the_record_and_the_report_give_the_masks_volumes_and_what_was_done(raw_result):
    result = json.loads((raw_result / "result.json").read_text())
    report = (raw_result / "report.html").read_text(encoding="utf-8")
    shapes = sitk.LabelShapeStatisticsImageFilter()
    shapes.Execute(sitk.ReadImage(raw_result / "mask.nii.gz") > 0)

    assert result["volumes_ml"]["WT"] == pytest.approx(shapes.GetPhysicalSize(1) / 1000, abs=0.001)
    assert 15 < result["volumes_ml"]["WT"] < 60
    assert f"<b>{result['volumes_ml']['WT']:.1f}</b>" in report
    assert [step["step"] for step in result["steps"]] == ["align", "resample", "strip", "zscore"]
    assert all(8 < found["moved_mm"] < 19 for found in result["steps"][0]["findings"].values())
    assert result["format_version"] == 1
    assert report.count('src="data:image/jpeg') > 25
    assert not re.search(r"https?:|<script", report)


@needs_data
def test_axis_order_handedness_format_and_scale_do_not_matter(tmp_path, raw_result, prepablation):
    stored = {
        "t1": ("SAR", 0.013, "mha"),
        "t1ce": ("PIL", 37, "nrrd"),
        "t2": ("RPS", 1e4, "nii"),
        "flair": ("ILA", 0.5, "nrrd"),
    }
    files = {sequence: tmp_path / f"{sequence}.{suffix}" for sequence, (*_, suffix) in stored.items()}
    for sequence, (orientation, scale, _) in stored.items():
        image = sitk.ReadImage(files_of(RAW_HEAD)[sequence], sitk.sitkFloat32)
        sitk.WriteImage(sitk.DICOMOrient(image, orientation) * scale, files[sequence])

    assert prepablation("segment", *flags(files), "--case", "a", "--output", tmp_path / "out").status == 0

    mask = sitk.ReadImage(tmp_path / "out" / "a" / "mask.nii.gz")
    assert Grid.of(mask).matches(Grid.of(sitk.ReadImage(files["t1ce"])))
    turned_back = sitk.GetArrayFromImage(sitk.DICOMOrient(mask, "LAS"))
    assert min(region_dice(turned_back, voxels_of(raw_result / "mask.nii.gz"))) >= 0.98


@needs_data
def test_the_same_input_gives_the_same_voxels(tmp_path, raw_result):
    (again,) = segment(find_cases(RAW_HEAD), tmp_path)
    assert np.array_equal(voxels_of(again.folder / "mask.nii.gz"), voxels_of(raw_result / "mask.nii.gz"))


@needs_data
def test_held_out_patients_are_segmented_well_in_both_label_conventions(tmp_path, prepablation):
    cohort = DATA / "glioma_1mm" / "cohort.csv"
    assert prepablation("segment", cohort, "--output", tmp_path).status == 0
    run = prepablation("evaluate", tmp_path, "--reference", cohort, "--json")
    assert (run.status, len(run.rows)) == (0, 9)
    assert np.mean([row["dice"] for row in run.rows if row["region"] == "WT"]) > 0.85
    assert np.mean([row["dice"] for row in run.rows]) > 0.75


@needs_data
def test_a_dicom_study_needs_no_hints_and_its_seg_has_the_masks_voxels(nema_result):
    seg, source = highdicom.seg.segread(nema_result / "mask.seg.dcm"), highdicom.imread(NEMA / "BRTUM008")
    frames = seg.get_pixels_by_source_frame(source.SOPInstanceUID, range(1, 25), combine_segments=True)
    assert np.array_equal(frames, voxels_of(nema_result / "mask.nii.gz"))
    assert np.linalg.norm(centre_ras_mm(nema_result / "mask.nii.gz") - (20, 45, 42)) < 15
    assert json.loads((nema_result / "result.json").read_text())["lower_bounds"] == [], "it ends a slice from the top"


@needs_data
def test_the_patients_name_and_birth_date_reach_no_log_report_or_file_name(tmp_path, prepablation):
    study = tmp_path / "Quillfeather Ottoline 19610423"
    for number, (sequence, path) in enumerate(files_of(SMALL_CASE).items(), 1):
        image = sitk.ReadImage(path)
        tags = {
            "PatientID": "230461-1234",
            "SeriesDescription": "QUILLFEATHER 23.04.1961 head 2304611234",
            **PROTOCOLS[sequence],
        }
        voxels = sitk.GetArrayFromImage(image).T.astype(np.int16)
        save_series(study, make_series(number, voxels, Grid.of(image).ijk_to_ras, **tags))

    runs = [prepablation("scan", study), prepablation("segment", study, "--output", tmp_path / "out")]
    headers = {path: pydicom.dcmread(path, stop_before_pixels=True) for path in study.iterdir()}
    next(path for path, own in headers.items() if (own.SeriesNumber, own.InstanceNumber) == (2, 30)).unlink()
    runs.append(prepablation("segment", study, "--output", tmp_path / "out"))

    assert [run.status for run in runs] == [0, 0, 2]
    written = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    text = [path.read_text(errors="ignore") for path in written if path.suffix != ".dcm"]
    everything = " ".join([*text, *map(str, written), *(run.out + run.err for run in runs)])
    assert "[removed] [removed] head [removed]" in everything
    assert not re.search("quillfeather|ottoline|19610423|230461|23.04.1961", everything, re.IGNORECASE)


@needs_data
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"t2": "absent.nii.gz"}, "T2: absent.nii.gz: there is no such file"),
        ({"t2": __file__}, "T2: it is not a NIfTI"),
        ({"t1ce": "", "t2": "", "flair": ""}, "there is no T1CE, T2, FLAIR, and the model needs T1CE or T2 or FLAIR"),
        ({"t2": SMALL_CASE / "t1.nii.gz"}, "T1 and T2 are the same image"),
        ({"model": "absent"}, "'absent' is not a model"),
    ],
)
def test_a_bad_request_is_refused_and_leaves_nothing(tmp_path, prepablation, change, cause):
    run = prepablation("segment", *flags(files_of(SMALL_CASE) | change), "--output", tmp_path / "out")
    assert run.status == 2
    assert cause in run.err
    assert not (tmp_path / "out").exists()


@needs_data
def test_cuda_without_a_gpu_is_refused(tmp_path, prepablation, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    run = prepablation("segment", SMALL_CASE, "--device", "cuda", "--output", tmp_path)
    assert (run.status, "no CUDA GPU" in run.err) == (2, True)
