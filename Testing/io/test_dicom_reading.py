import copy
import itertools
import json
import random
import shutil

import highdicom
import numpy as np
import pydicom.fileset
import pytest
import SimpleITK as sitk
from support.dicom_files import T1, T2, make_series, save_series, save_study
from support.images import assert_is_ramp, noise, oblique_affine, ramp
from support.real_data import DATA, NEMA, needs_data

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.datasets.dicom.folders import index_series
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.io.dicom.redaction import redacted
from SlicerPrepAblation.storage.listing import files_below

DICOM = DATA / "dicom"
EXPECTED = json.loads((DICOM / "expected.json").read_text())["cases"] if DICOM.is_dir() else {}
REFUSED = {
    "nema_enhanced_mixed_stacks": "mixed orientations",
    "slabs/mixed_orientation": "mixed orientations",
    **{name: "mosaic" for name in EXPECTED if "mosaic" in name},
}
# dcm2niix misplaces these slices: it took the slice thickness for the step, and two rounded positions for all.
MISPLACED_BY_DCM2NIIX = ("nema_enhanced_tumour_study", "ge_pd_oblique")


def series_in(folder):
    return index_series(files_below(folder)).series


def only_series(folder):
    (series,) = series_in(folder)
    return series


def voxels(series):
    return sitk.GetArrayFromImage(series.read()).T


def corners(affine, shape):
    return np.array([(affine @ [*corner, 1])[:3] for corner in itertools.product(*((0, n - 1) for n in shape))])


def largest_gap(points, others):
    return np.linalg.norm(points[:, None] - others, axis=2).min(axis=1).max()


@needs_data
@pytest.mark.parametrize("name", [name for name in EXPECTED if name not in REFUSED])
def test_real_series_match_dcm2niix(name):
    expected = EXPECTED[EXPECTED[name].get("use_geometry_of", name)]["volumes"]
    found = {series.number: series for series in series_in(DICOM / name)}
    assert len(found) == len(expected)
    for volume in expected:
        image = found[volume["output"].partition("_")[0]].read()
        grid, values = Grid.of(image), sitk.GetArrayFromImage(image)
        ours, theirs = corners(grid.ijk_to_ras, grid.size), np.array(volume["affine_ras"])
        assert sorted(grid.size) == sorted(volume["shape"])
        compared_shape = (*volume["shape"][:2], 1) if name in MISPLACED_BY_DCM2NIIX else volume["shape"]
        assert largest_gap(corners(theirs, compared_shape), ours) < 0.01
        # Without figures of its own, a series is held to those of a sibling, which is lossless or has other noise.
        slack = 0.005 * (volume["max"] - volume["min"]) if "use_geometry_of" in EXPECTED[name] else 0.01
        assert [values.min(), values.max(), values.mean(dtype=float)] == pytest.approx(
            [volume["min"], volume["max"], volume["mean"]], abs=slack
        )


@needs_data
def test_the_enhanced_study_matches_highdicom_voxel_for_voxel():
    for series in series_in(NEMA):
        volume = highdicom.imread(series.frames[0].path).get_volume()
        theirs = Grid.from_affine(volume.spatial_shape[::-1], volume.affine[:, [2, 1, 0, 3]])
        ours = series.grid()
        assert largest_gap(corners(theirs.ijk_to_ras, theirs.size), corners(ours.ijk_to_ras, ours.size)) < 0.01
        assert np.array_equal(theirs.sample(series.read(), nearest=True), volume.array)


@needs_data
def test_slices_with_rounded_positions_lie_within_the_rounding():
    grid, frames = only_series(DICOM / "ge_pd_oblique").stacked()
    placed = grid.positions_mm([(0, 0, k) for k in range(20)])
    assert np.abs(placed - [pydicom.dcmread(frame.path).ImagePositionPatient for frame in frames]).max() < 0.1


@needs_data
@pytest.mark.parametrize("name", REFUSED)
def test_real_series_that_are_no_anatomical_volume_are_refused_for_that_reason(name, prepablation):
    (row,) = prepablation("scan", DICOM / name, "--json").rows
    assert REFUSED[name] in row["problem"]
    assert row["affine_ras"] is None


@needs_data
def test_shuffled_frames_with_their_own_slopes_are_one_volume(tmp_path):
    original = pydicom.dcmread(NEMA / "BRTUM004")
    order, pixels = np.random.default_rng(0).permutation(24), original.pixel_array
    rescale = original.SharedFunctionalGroupsSequence[0].pop("PixelValueTransformationSequence").value
    for k, groups in enumerate(original.PerFrameFunctionalGroupsSequence):
        groups.PixelValueTransformationSequence = copy.deepcopy(rescale)
        groups.PixelValueTransformationSequence[0].RescaleSlope = k + 1
    original.PerFrameFunctionalGroupsSequence = [original.PerFrameFunctionalGroupsSequence[k] for k in order]
    original.PixelData = pixels[order].tobytes()
    original.save_as(tmp_path / "a")

    assert np.array_equal(voxels(only_series(tmp_path)), pixels.T * np.arange(1, 25))


@pytest.mark.parametrize("is_undefined_length", [False, True])
def test_an_enhanced_file_is_stacked_by_its_frames_own_positions_and_slopes(tmp_path, is_undefined_length):
    def group(**sequences):
        item = pydicom.Dataset()
        for name, tags in sequences.items():
            setattr(item, name, [pydicom.Dataset()])
            item[name][0].update(tags)
        return item

    slices, order = make_series(voxels=noise(), **T1), np.random.default_rng(0).permutation(12)
    file = copy.deepcopy(slices[0])
    file.set_pixel_data(np.ascontiguousarray(noise().T[order]), "MONOCHROME2", 16)
    file.SOPClassUID = pydicom.uid.EnhancedMRImageStorage
    file.SharedFunctionalGroupsSequence = [
        group(
            PlaneOrientationSequence={"ImageOrientationPatient": file.pop("ImageOrientationPatient").value},
            PixelMeasuresSequence={"PixelSpacing": file.pop("PixelSpacing").value},
        )
    ]
    file.PerFrameFunctionalGroupsSequence = [
        group(
            PlanePositionSequence={"ImagePositionPatient": slices[k].ImagePositionPatient},
            PixelValueTransformationSequence={"RescaleSlope": 1 + k, "RescaleIntercept": 0},
        )
        for k in order.tolist()
    ]
    file["PerFrameFunctionalGroupsSequence"].is_undefined_length = is_undefined_length
    save_series(tmp_path, [file])

    series = only_series(tmp_path)

    assert np.array_equal(voxels(series), noise() * np.arange(1, 13))
    assert np.allclose(series.grid().ijk_to_ras, oblique_affine(), atol=1e-3)


def test_numbers_and_file_names_play_no_part_and_each_slice_has_its_own_rescale(tmp_path):
    slices = make_series(voxels=noise())
    for k, (one, number) in enumerate(zip(slices, random.Random(0).sample(range(12), 12), strict=True)):
        one.update(
            {"InstanceNumber": number, "AcquisitionNumber": k % 2, "RescaleSlope": k + 0.5, "RescaleIntercept": -3}
        )
    save_series(tmp_path / "a", slices[:5])
    save_series(tmp_path / "b" / "c", slices[5:])

    series = only_series(tmp_path)

    assert np.array_equal(voxels(series), noise() * (np.arange(12) + 0.5) - 3)
    assert series.grid().ijk_to_ras == pytest.approx(oblique_affine(), abs=1e-4)


def moved(one, offset):
    one.ImagePositionPatient = [f"{x:.5f}" for x in np.add(one.ImagePositionPatient, offset)]
    return one


NORMAL = oblique_affine()[:3, 2] * [-1, -1, 1] / 4
ROW = oblique_affine()[:3, 0] * [-1, -1, 1] / 2


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda s: s[:4] + s[6:], "missing slices: 2 in all, first after slice 4"),
        (lambda s: [*s, make_series(voxels=noise(2))[3]], "duplicated slices: 1 of 13"),
        (lambda s: s + make_series(voxels=noise(2)), "duplicated slices: 12 of 24"),
        (lambda s: [moved(one, NORMAL * 1.3 * max(k - 7, 0)) for k, one in enumerate(s)], "uneven slice spacing"),
        (lambda s: [moved(one, ROW * (k % 2)) for k, one in enumerate(s)], "shifted sideways unevenly"),
        (lambda s: s + make_series(affine_ras=np.diag([2, 2.5, 4, 1]))[:1], "mixed orientations"),
        (lambda s: s[1:] + make_series(voxels=noise()[:10])[:1], "differ in size"),
        (lambda s: make_series(PixelSpacing=None), "lacks its position"),
        (lambda s: make_series(Rows=65535, Columns=65535), "past the limit"),
        (lambda s: make_series(Modality="CT"), "CT, not MR"),
    ],
)
def test_a_faulty_stack_is_named_and_never_closed_up(tmp_path, spoil, cause):
    save_series(tmp_path, spoil(make_series()))
    with pytest.raises(InputError, match=f"series 1: .*{cause}"):
        only_series(tmp_path).read()


@pytest.mark.parametrize("slip", [0.015, 0.7])
def test_a_sheared_stack_is_read_with_each_value_in_its_place(tmp_path, slip):
    affine = oblique_affine()
    affine[:3, 2] += slip * (affine[:3, 1] - affine[:3, 0] / 2)
    save_series(tmp_path, make_series(voxels=ramp(affine), affine_ras=affine))
    assert_is_ramp(only_series(tmp_path).read(), affine)


def test_a_file_copied_twice_counts_once_and_is_named(tmp_path):
    shutil.copy(save_series(tmp_path, make_series(voxels=noise(), **T2))[3], tmp_path / "copy")
    (case,) = find_cases(tmp_path)
    assert np.array_equal(voxels(case.scans["t2"]), noise())
    assert "1 duplicated" in case.reasons["t2"]


@pytest.mark.parametrize("has_new_uids", [False, True])
def test_a_series_exported_twice_counts_once_even_if_a_copy_is_cut_short(tmp_path, has_new_uids):
    slices = make_series(voxels=noise(), **T2)
    cut = save_series(tmp_path / "a", slices)[3]
    cut.write_bytes(cut.read_bytes()[:-100])
    for one in slices:
        one.compress(pydicom.uid.RLELossless, generate_instance_uid=has_new_uids)
    save_series(tmp_path / "b", slices)
    assert np.array_equal(voxels(only_series(tmp_path)), noise())


def test_a_truncated_file_is_named_whether_its_pixels_or_its_header_are_cut(tmp_path):
    last = save_series(tmp_path, make_series(**T2))[-1]
    last.write_bytes(last.read_bytes()[:-100])
    with pytest.raises(InputError, match="pixels of slice 12 can't be read"):
        only_series(tmp_path).read()
    (tmp_path / "cohort.csv").write_text("case,t2\na,.#1\n")
    for kept_bytes in (400, 0):
        last.write_bytes(last.read_bytes()[:kept_bytes])
        for given in (tmp_path, tmp_path / "cohort.csv"):
            assert "1 damaged DICOM file" in find_cases(given)[0].warnings[0]


def test_two_echoes_in_one_series_are_two_volumes(tmp_path):
    save_series(tmp_path, make_series(voxels=noise(1), **T2 | {"EchoTime": 15}) + make_series(voxels=noise(2), **T2))
    (case,) = find_cases(tmp_path)
    assert np.array_equal(voxels(case.scans["t2"]), noise(2))
    assert "proton density" in case.others[0][1]


def test_a_file_without_preamble_is_read(tmp_path):
    for k, one in enumerate(make_series(voxels=noise())):
        del one.file_meta
        one.save_as(tmp_path / str(k), implicit_vr=True, little_endian=True)
    assert np.array_equal(voxels(only_series(tmp_path)), noise())


@pytest.fixture
def export(tmp_path):
    """Two visits of one patient and another patient under the same UIDs, among what else a PACS writes."""
    root = tmp_path / "Quillfeather Ottoline"
    save_study(root / "DICOM" / "1")
    save_study(root / "DICOM" / "2", visit="b", StudyDate="20240708")
    save_study(root / "DICOM" / "1", PatientID="P-2", PatientName="Other^One")
    save_series(root / "DICOM" / "1", make_series(9, SeriesDescription="3-plane localizer", **T1))
    report = make_series(20)[0]
    del report.PixelData, report.Rows
    report.update({"SOPClassUID": pydicom.uid.BasicTextSRStorage, "Modality": "SR"})
    save_series(root / "DICOM" / "1", [report])
    pydicom.fileset.FileSet().write(root)
    for name, content in {"README.TXT": b"text", "empty": b"", "viewer.exe": noise().tobytes()}.items():
        (root / name).write_bytes(content)
    return root


def test_an_export_gives_a_case_for_each_visit_of_each_patient(export):
    cases = find_cases(export)
    assert sorted((case.patient, case.name[:8]) for case in cases) == [
        ("P-1", "20240102"),
        ("P-1", "20240708"),
        ("P-2", "20240102"),
    ]
    for case in cases:
        case.check(case.scans)
        assert [series.number for series in case.scans.values()] == ["1", "2", "3", "4"]
        assert not case.warnings
    assert find_cases(export / "DICOMDIR") == cases


def test_the_saved_table_reads_back_and_an_edit_wins(tmp_path, prepablation):
    save_study(tmp_path / "pacs")
    save_series(tmp_path / "pacs" / "SE1", make_series(7, SeriesDescription="unheard of"))
    table = tmp_path / "tables" / "cohort.csv"
    before = prepablation("scan", tmp_path / "pacs", "--output", table, "--json").rows
    assert [row["affine_ras"] for row in prepablation("scan", table, "--json").rows] == [
        row["affine_ras"] for row in before[:4]
    ]

    assert "Not used: ../pacs/SE1#7" in table.read_text()
    table.write_text(table.read_text().replace("../pacs/SE3#3", "..\\pacs#7"))

    assert np.array_equal(voxels(find_cases(table)[0].scans["t2"]), noise(7))
    assert prepablation("scan", tmp_path / "pacs", "--output", table).status == 2
    overruled = prepablation("scan", tmp_path / "pacs", "--t2", "7", "--json").rows
    assert [row["description"] for row in overruled if row["sequence"] == "t2" and row["chosen"]] == [
        "series 7 (unheard of)"
    ]


@pytest.mark.parametrize(("tags", "cause"), [({"PatientID": "P-2"}, "patients"), ({"StudyDate": "20250101"}, "days")])
def test_not_even_a_table_combines_patients_or_visits(tmp_path, tags, cause):
    save_series(tmp_path / "a", make_series(1))
    save_series(tmp_path / "b", make_series(2, visit="b", **tags))
    (tmp_path / "cohort.csv").write_text("case,t1,t2\nx,a,b#2\n")
    (case,) = find_cases(tmp_path / "cohort.csv")
    with pytest.raises(InputError, match=f"T1 and T2 are from different {cause}"):
        case.check(case.scans)


@pytest.mark.parametrize(
    "text", ["MUELLER", "muller", "Müller", "12MAR1970", "12.3.1970", "1970-03-12", "03/12/70", "li"]
)
def test_names_and_birth_dates_are_removed_in_their_usual_spellings(text):
    assert redacted(f"T1 oblique_{text} 3mm", "Müller^Li", "19700312") == "T1 oblique_[removed] 3mm"
