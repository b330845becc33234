import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from scipy import ndimage
from support.dicom_files import FLAIR, T1CE, T2, make_series, save_series
from support.images import noise, oblique_affine, save_nifti
from support.real_data import DATA, NEMA, needs_data

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.label_schemes import GLIOMA
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.datasets.addresses import AddressResolver
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.datasets.references import read_mask, read_reference
from SlicerPrepAblation.io.dicom.headers import quietly
from SlicerPrepAblation.io.dicom.redaction import redacted
from SlicerPrepAblation.io.mask_formats.dicom_seg import write_seg
from SlicerPrepAblation.io.mask_formats.seg_nrrd import write_seg_nrrd
from SlicerPrepAblation.io.mask_formats.stamps import Stamp, signature_of


def random_mask(grid):
    labels = (noise(5, grid.shape) % 4).astype(np.uint8)
    labels[[0, 2]] = 0
    return Mask(labels, grid, GLIOMA)


@pytest.fixture
def series(tmp_path):
    save_series(tmp_path / "study", make_series(**T1CE))
    return AddressResolver(tmp_path).source("study")


def test_highdicom_finds_each_slice_by_its_source_image_with_standard_codes(tmp_path, series):
    grid, frames = series.stacked()
    mask = random_mask(grid)
    write_seg(mask, series, tmp_path / "seg.dcm")

    seg = highdicom.seg.segread(tmp_path / "seg.dcm")

    uids = [pydicom.dcmread(frame.path).SOPInstanceUID for frame in frames]
    read = seg.get_pixels_by_source_instance(uids, combine_segments=True)
    assert np.array_equal(read, mask.labels)
    assert seg.ReferencedSeriesSequence[0].SeriesInstanceUID == series.uid
    described = [seg.get_segment_description(number) for number in (1, 2, 3)]
    assert [one.segmented_property_type.value for one in described] == ["6574001", "79654002", "C113842"]
    assert {one.algorithm_type.value for one in described} == {"AUTOMATIC"}


def test_without_a_t1ce_a_seg_claims_neither_necrosis_nor_an_absence_of_enhancement(tmp_path, series):
    mask = Mask(random_mask(series.grid()).labels % 3, series.grid(), GLIOMA)
    write_seg(mask, series, tmp_path / "seg.dcm", ["flair"])
    write_seg_nrrd(mask, tmp_path / "mask.seg.nrrd", ["flair"])

    segments = highdicom.seg.segread(tmp_path / "seg.dcm").SegmentSequence
    assert [one.SegmentLabel for one in segments] == ["Tumour core", "FLAIR abnormality"]
    assert b"Enhancing tumour (not assessable)" in (tmp_path / "mask.seg.nrrd").read_bytes()
    for name in ("seg.dcm", "mask.seg.nrrd"):
        assert np.array_equal(read_mask(tmp_path / name).on(mask.grid).labels, mask.labels)


@needs_data
@pytest.mark.parametrize(
    "address",
    [f"{NEMA.name}#{number}" for number in (3, 9, 14)]
    + ["ge_pd_oblique", "slabs/ge", "slabs/philips", "slabs/philips_enhanced", "slabs/generic_jpeg", "slabs/hitachi"],
)
def test_a_seg_of_a_real_series_reads_back_to_the_same_voxels(tmp_path, address):
    series = AddressResolver(DATA / "dicom").source(address)
    mask = random_mask(series.grid())
    write_seg(mask, series, tmp_path / "seg")
    assert np.array_equal(read_mask(tmp_path / "seg").on(mask.grid).labels, mask.labels)


def test_a_seg_of_one_echo_and_an_empty_seg_read_back(tmp_path):
    save_series(tmp_path / "study", make_series(**T2 | {"EchoTime": 15}) + make_series(**T2))
    series = AddressResolver(tmp_path).source("study#1-2")
    for labels in (random_mask(series.grid()).labels, np.zeros(series.grid().shape, np.uint8)):
        write_seg(Mask(labels, series.grid(), GLIOMA), series, tmp_path / "seg.dcm")
        assert np.array_equal(read_mask(tmp_path / "seg.dcm").on(series.grid()).labels, labels)


def test_a_corrected_mask_is_exported_once_and_says_that_it_was_corrected(tmp_path, series, prepablation):
    mask = random_mask(series.grid())
    write_seg_nrrd(mask.on(mask.grid.cropped((slice(1, 12), slice(0, 24), slice(0, 20)))), tmp_path / "a.seg.nrrd")
    command = ["export", tmp_path / "a.seg.nrrd", "--series", tmp_path / "study", "--output", tmp_path / "seg.dcm"]

    assert prepablation(*command).status == 0

    assert np.array_equal(read_mask(tmp_path / "seg.dcm").on(mask.grid).labels, mask.labels)
    assert highdicom.seg.segread(tmp_path / "seg.dcm").SegmentSequence[0].SegmentAlgorithmType == "SEMIAUTOMATIC"
    assert "never overwritten" in prepablation(*command).err


def test_a_mask_from_elsewhere_is_not_exported(tmp_path, series, prepablation):
    save_nifti(tmp_path / "a.nii", noise() % 2, oblique_affine() + 30 * np.eye(4, k=3))
    run = prepablation("export", tmp_path / "a.nii", "--series", series.folder, "--output", tmp_path / "seg.dcm")
    assert run.status == 2
    assert "of the mask lies inside series 1" in run.err
    assert not (tmp_path / "seg.dcm").exists()


def test_another_patients_seg_is_neither_exported_nor_a_reference(tmp_path, series, prepablation):
    write_seg(random_mask(series.grid()), series, tmp_path / "seg.dcm")
    save_series(tmp_path / "other", make_series(PatientID="P-2", **T1CE))
    (tmp_path / "cohort.csv").write_text("case,t1ce,seg\na,other,seg.dcm\n")

    run = prepablation("export", tmp_path / "seg.dcm", "--series", tmp_path / "other", "--output", tmp_path / "new.dcm")

    assert (run.status, "another patient" in run.err) == (2, True)
    with pytest.raises(InputError, match="another patient"):
        read_reference(find_cases(tmp_path / "cohort.csv")[0])


def seg_of(folder, **tags):
    with quietly():
        save_series(folder / "study", make_series(**T1CE, **tags))
    series = AddressResolver(folder).source("study")
    write_seg(random_mask(series.grid()), series, folder / "seg.dcm")
    assert read_mask(folder / "seg.dcm", series=series).labels.any()
    return pydicom.dcmread(folder / "seg.dcm")


@pytest.mark.parametrize(
    "tags",
    [
        {"PatientSex": "0000", "PatientBirthDate": "19610231", "StudyTime": "256100", "PatientAge": "61"},
        {"PatientSex": ["M", "F"], "PatientBirthDate": "1961/02/03", "StudyDate": "unknown", "StudyID": "x" * 30},
    ],
)
def test_malformed_optional_values_are_left_empty(tmp_path, tags):
    seg = seg_of(tmp_path, **tags)
    assert not any(seg.get(keyword) for keyword in tags)
    assert (seg.PatientName, seg.PatientID) == ("Quillfeather^Ottoline", "P-1")


@pytest.mark.parametrize(
    ("character_set", "name"),
    [("ISO_IR 144", "Иванов^Пётр"), (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎"), ("GB18030", "王^小东")],
)
def test_a_seg_keeps_names_in_any_script(tmp_path, character_set, name):
    other = pydicom.Dataset()
    other.PatientID, other.IssuerOfPatientID = "7", name[-2:]
    tags = {"PatientName": name, "StudyDescription": name[-2:], "OtherPatientIDsSequence": [other]}
    seg = seg_of(tmp_path, SpecificCharacterSet=character_set, **tags)
    assert (seg.PatientName, seg.StudyDescription) == (name, name[-2:])
    assert seg.OtherPatientIDsSequence[0].IssuerOfPatientID == name[-2:]


@pytest.mark.parametrize(
    ("identifier", "text", "expected"),
    [
        ("MRN-0048213", "T1 mrn0048213 post", "T1 [removed] post"),
        ("MRN-0048213", "T1_48213", "T1_[removed]"),
        ("123456789", "FLAIR 123-45-6789", "FLAIR [removed]"),
        ("1", "T1 1mm", "T1 1mm"),
    ],
)
def test_a_patient_id_is_removed_from_a_description(identifier, text, expected):
    assert redacted(text, "", "", [identifier]) == expected


def test_a_stamp_finds_its_series_in_a_study_and_refuses_another_on_the_same_grid(tmp_path, series, prepablation):
    save_series(tmp_path / "study", make_series(2, **FLAIR))
    save_series(tmp_path / "other", make_series(3, PatientID="P-2", **FLAIR))
    converted = sitk.DICOMOrient(AddressResolver(tmp_path).source("study#2").read(), "SAR") * 0.37
    mask = Mask(random_mask(series.grid()).labels % 3, series.grid(), GLIOMA)
    write_seg_nrrd(mask, tmp_path / "a.seg.nrrd", ["flair"], Stamp(["flair"], signature_of(converted)).text)
    command = ["export", tmp_path / "a.seg.nrrd", "--output", tmp_path / "seg.dcm", "--series"]

    assert "made on another scan" in prepablation(*command, tmp_path / "other", "--same-scan").err
    assert "refers to series 2" in prepablation(*command, tmp_path / "study").err
    assert len(highdicom.seg.segread(tmp_path / "seg.dcm").SegmentSequence) == 2, "it claims nothing of enhancement"


def test_a_mask_from_elsewhere_must_follow_something_in_the_scan(tmp_path, prepablation):
    affine, shape = np.diag([2, 2, 2, 1]), (40, 40, 24)
    ball = np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) - (20, 20, 12), axis=-1) < 11
    own, other = (ball & (ndimage.gaussian_filter(noise(seed, shape) - 500.0, 2) > 3) for seed in (1, 2))
    save_series(tmp_path / "study", make_series(1, noise(3, shape) // 10 + np.int16(200) * own, affine, **FLAIR))

    def export(name, inside, *options):
        mask = save_nifti(tmp_path / f"{name}.nii", inside.astype(np.uint8), affine)
        return prepablation("export", mask, "--series", tmp_path / "study", "--output", tmp_path / name, *options)

    assert "Warning" not in export("own", own).err
    assert "follows nothing" in export("other", other).err
    assert export("other", other, "--same-scan").status == 0


@pytest.mark.parametrize("slip", [0.015, 0.73])
def test_a_seg_of_a_sheared_series_reads_back_to_the_same_voxels(tmp_path, slip):
    affine = oblique_affine()
    affine[:3, 2] += slip * (affine[:3, 1] - affine[:3, 0] / 3)
    save_series(tmp_path / "study", make_series(affine_ras=affine, **T1CE))
    series = AddressResolver(tmp_path).source("study")
    mask = random_mask(series.stacked()[0]).on(series.grid())
    write_seg(mask, series, tmp_path / "seg.dcm")
    assert np.array_equal(read_mask(tmp_path / "seg.dcm", series=series).on(mask.grid).labels, mask.labels)
