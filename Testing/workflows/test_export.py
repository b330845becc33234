import json
import shutil
import subprocess
from dataclasses import asdict
from xml.etree import ElementTree

import highdicom
import nibabel
import numpy as np
import pydicom
import pytest
from scipy import ndimage
from support.dicom_files import PROTOCOLS, make_series, save_series
from support.dicom_readers import iod_errors, measurement_groups, needs_dciodvfy, position_of, structure_voxels
from support.images import oblique_affine, save_nifti, voxels_of
from support.small_model import write_cohort

from SlicerPrepAblation.cli.main import main
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.label_schemes import GLIOMA
from SlicerPrepAblation.core.labels import LabelScheme, Region, Segment
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.datasets.addresses import AddressResolver
from SlicerPrepAblation.evaluation.measurements import measure
from SlicerPrepAblation.io.mask_formats.seg_nrrd import write_seg_nrrd
from SlicerPrepAblation.io.mask_formats.stamps import Stamp, signature_of
from SlicerPrepAblation.results.files import read_result
from SlicerPrepAblation.results.follow_up import FollowUp
from SlicerPrepAblation.storage.digests import file_digest
from SlicerPrepAblation.storage.schema import write_stored
from SlicerPrepAblation.workflows.export.groups import groups_of, own_tracks

OBJECTS = ("mask.seg.dcm", "mask.rtstruct.dcm", "measurements.sr.dcm", "report.pdf.dcm")
NAME = "Ødegård^Åse"
AFFINE = oblique_affine() / [1, 1.25, 2, 1]


@pytest.fixture(scope="module")
def segmented(tmp_path_factory, small_model):
    """Two patients' oblique studies in `dicom`, and their results in `out`."""
    folder = tmp_path_factory.mktemp("to_export")
    write_cohort(folder, "ab")
    for patient, tags in enumerate([{"PatientName": NAME}, {"PatientID": "P-2", "StudyDate": "20250505"}]):
        for number, sequence in enumerate(("t1ce", "flair"), 1):
            voxels = voxels_of(folder / str(patient) / f"{sequence}.nii").T
            slices = make_series(number, voxels, AFFINE, str(patient), **PROTOCOLS[sequence], **tags)
            save_series(folder / "dicom" / str(patient), slices)
    assert main(["segment", str(folder / "dicom"), f"--model={small_model}", f"--output={folder / 'out'}"]) == 0
    return folder


@pytest.fixture
def case(segmented, tmp_path):
    return shutil.copytree(own := next((segmented / "out").glob("2024*")), tmp_path / "out" / own.name)


@pytest.fixture
def export(segmented, tmp_path, prepablation):
    def run(source, *options, series=segmented / "dicom"):
        return prepablation("export", source, f"--output={tmp_path / 'pacs'}", f"--series={series}", "--json", *options)

    return run


def correct(prepablation, case, size):
    """Add a cube of this many voxels a side as a lesion of its own."""
    image = nibabel.load(case / "mask.nii.gz")
    labels = np.asarray(image.dataobj).copy()
    labels[1 : 1 + size, 1 : 1 + size, 1 : 1 + size] = 1
    assert (
        prepablation("correct", case, save_nifti(case.parent / "a.nii", labels, image.affine), "--mask-only").status
        == 0
    )
    return labels.T > 0


def test_the_four_objects_lie_in_the_sources_study_and_agree_with_the_mask(segmented, case, export, prepablation):
    inside = correct(prepablation, case, 3)
    (row,) = export(case, "--reader=Dr. Ørsted", "--comment=Stable <b>since</b> May").rows
    folder, source = case.parents[1] / "pacs" / case.name, pydicom.dcmread(next((segmented / "dicom/0").iterdir()))

    assert (row["folder"], row["correction"]) == (str(folder), 1)
    seg, _, report, pdf = objects = [pydicom.dcmread(folder / name) for name in OBJECTS]
    for one in objects:
        assert (one.PatientName, one.StudyInstanceUID) == (NAME, source.StudyInstanceUID)
    assert pdf.EncapsulatedDocument[: pdf.EncapsulatedDocumentLength] == (folder / "report.pdf").read_bytes()
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("Ødegård", "Dr. Ørsted", "Stable &lt;b&gt;since"))
    assert "Stable <b>since</b> May" in [one.TextValue for one in report.ContentSequence[-1].ContentSequence]

    to_lps = np.diag([-1, -1, 1, 1]) @ AFFINE
    assert np.array_equal(structure_voxels(folder / OBJECTS[1], to_lps, inside.shape)["Lesion"], inside)
    groups, count = measurement_groups(folder / OBJECTS[2]), ndimage.label(inside, np.ones((3, 3, 3)))[1]
    assert groups["All lesions"]["Volume"] == pytest.approx(inside.sum() * 0.008, abs=0.001)
    assert groups["All lesions"]["Referenced Segment"][0].ReferencedSOPInstanceUID == seg.SOPInstanceUID
    assert (len(groups), report.SOPClassUID) == (count + 1, pydicom.uid.ComprehensiveSRStorage)
    assert groups["Lesion 2"]["Volume"] == pytest.approx(27 * 0.008)
    assert position_of(groups["Lesion 2"], segmented) == pytest.approx((to_lps @ [2, 2, 2, 1])[:3], abs=0.1)
    assert len({group["Tracking Unique Identifier"] for group in groups.values()}) == len(groups)


@needs_dciodvfy
@pytest.mark.skipif(not shutil.which("dsr2xml"), reason="DCMTK is not installed")
def test_dciodvfy_finds_no_error_and_dcmtk_reads_the_same_volumes(case, export, tmp_path):
    export(case)
    folder, result = tmp_path / "pacs" / case.name, read_result(case)

    assert [iod_errors(folder / name) for name in OBJECTS] == [set()] * 4
    xml = subprocess.run(["dsr2xml", folder / OBJECTS[2]], capture_output=True, check=True).stdout
    numbers = ElementTree.fromstring(xml).iter("num")
    volumes = [float(one.findtext("value")) for one in numbers if one.findtext("concept/meaning") == "Volume"]
    assert volumes == [result.volumes_ml["lesion"], *(lesion.volume_ml for lesion in result.lesions)]


def test_each_correction_is_a_series_of_its_own_and_a_repeated_export_adds_nothing(
    case, export, prepablation, tmp_path
):
    for size in (2, 3):
        correct(prepablation, case, size)
    rows = [export(*words).rows[0] for words in [(case, "--automatic"), (case / "corrections/001",), (case,), (case,)]]

    assert [(row["folder"].rpartition(case.name)[2], row["status"]) for row in rows] == [
        ("", "done"),
        ("-correction-001", "done"),
        ("-correction-002", "done"),
        ("-correction-002", "kept"),
    ]
    objects = [pydicom.dcmread(path) for path in (tmp_path / "pacs").glob("*/*.dcm")]
    for keyword in ("SeriesNumber", "SeriesDescription", "SeriesInstanceUID", "SOPInstanceUID"):
        assert len({one[keyword].value for one in objects}) == 12


def test_without_the_series_every_case_gets_a_pdf_that_names_nobody(segmented, export, tmp_path):
    run = export(segmented / "out", series="")

    assert [row["status"] for row in run.rows] == ["done", "done"]
    assert [path.read_bytes()[:5] for path in (tmp_path / "pacs").glob("*/report.pdf")] == [b"%PDF-"] * 2
    assert not list((tmp_path / "pacs").rglob("*.dcm"))
    assert not any("Ødegård" in path.read_text("utf-8") for path in (tmp_path / "pacs").glob("*/report.html"))


def test_another_patients_series_gives_nothing_and_stops_no_other_case(segmented, export, tmp_path):
    run = export(segmented / "out", series=segmented / "dicom" / "1")

    assert (run.status, [row["status"] for row in run.rows]) == (1, ["failed", "done"])
    assert "made on another scan" in run.rows[0]["message"]
    assert [pydicom.dcmread(path).PatientID for path in (tmp_path / "pacs").glob("*/*.dcm")] == ["P-2"] * 4


def test_requests_that_make_no_sense_are_refused(segmented, export, prepablation):
    out = segmented / "out"
    assert "holds results" in prepablation("export", out, "--output", out).err
    assert "lies in one" in prepablation("export", out, "--output", next(out.glob("2024*")) / "outbox").err
    assert "about one case" in export(out, "--comment=Stable").err
    assert "Leave --patient out" in export(out, "--patient=Åse").err
    assert "only to a mask file" in export(out, "--same-scan").err
    assert "There is no result" in export(segmented / "dicom").err
    assert "as --series" in export(next(out.glob("*/mask.nii.gz")), series="").err


def test_a_results_warnings_are_told_and_travel_with_its_outlines(segmented, case, prepablation):
    record = json.loads((case / "result.json").read_text()) | {"mask_warnings": ["Marked for review: it is odd."]}
    (case / "result.json").write_text(json.dumps(record))
    (case.parent / ".prepablation").mkdir()
    followed = {"patient": "p", "model": "m", "regions": {}, "is_glioma": False, "repeatability_percent": 3}
    write_stored(FollowUp(**followed, visits=(), created="", key="", files={}), case.with_name("follow.json"))

    run = prepablation("export", case, "--series", segmented / "dicom", "--output", outbox := case.parent / "outbox")

    assert all(text in run.err for text in ("It is odd.", "will name patients", "Run 'follow' again"))
    assert "It is odd." in pydicom.dcmread(outbox / case.name / OBJECTS[1]).StructureSetDescription


def test_without_dicom_a_copy_takes_a_given_name_and_never_a_mask_that_was_saved_over(case, export, tmp_path):
    measured = voxels_of(case / "mask.nii.gz")
    save_nifti(case / "mask.nii.gz", np.zeros_like(measured.T), AFFINE)
    export(case, "--patient=Åse Ødegård", series="")
    assert "Åse Ødegård" in (tmp_path / "pacs" / case.name / "report.html").read_text(encoding="utf-8")
    assert np.array_equal(voxels_of(tmp_path / "pacs" / case.name / "mask.nii.gz"), measured)


def test_a_gliomas_groups_have_each_region_and_ranos_diameters_of_the_enhancing_part(case):
    labels = np.zeros((12, 30, 40), np.uint8)
    labels[2:10, 2:28, 2:38], labels[4:7, 5:20, 5:30], labels[5, 10:12, 10:12] = 2, 3, 1
    mask = Mask(labels, Grid.from_affine(labels.shape[::-1], np.eye(4)), GLIOMA)
    result = read_result(case).model_copy(update=dict(measured := measure(mask)))

    groups = {group.name: list(group.values.values()) for group in groups_of(result, mask, own_tracks(result), "p")}

    calipers = measured.lesions[0].enhancing[0].calipers
    assert groups["Whole tumour"] == [7.488]
    assert (groups["Tumour core"], groups["Enhancing tumour"]) == ([1.125], [1.121])
    assert groups["Enhancing part 1"] == [1.121, calipers.long_mm, calipers.short_mm]


OWN = LabelScheme(
    (Segment("core", 7, "core", (1, 2, 3)), Segment("wall", 9, "Wand ä", (4, 5, 6))),
    (Region("all", "All", ("core", "wall")), Region("wall", "Wall", ("wall",))),
)


@pytest.mark.parametrize(("file", "labels"), [("a.seg.nrrd", ""), ("a.nii", "7=core 9=Wand ä")])
def test_a_moved_mask_keeps_its_users_own_segments(segmented, tmp_path, prepablation, file, labels):
    series = AddressResolver(segmented).source("dicom/0#1")
    values = np.zeros(series.grid().shape, np.uint8)
    values[3:6, 4:9, 5:7], values[7, 1:3, 2] = 7, 9
    stamp = Stamp(["t1ce"], signature_of(series.read()))
    write_seg_nrrd(Mask(values, series.grid(), OWN), tmp_path / "a.seg.nrrd", stamp.sequences, stamp.text)
    save_nifti(tmp_path / "a.nii", values.T, AFFINE)
    options = ["--series", segmented / "dicom/0", "--labels", labels, "--output", tmp_path / "seg.dcm"]

    assert prepablation("export", tmp_path / file, *options).status == 0

    seg = highdicom.seg.segread(tmp_path / "seg.dcm")
    uids = [pydicom.dcmread(frame.path).SOPInstanceUID for frame in series.stacked()[1]]
    assert [one.SegmentLabel for one in seg.SegmentSequence] == ["core", "Wand ä"]
    assert np.array_equal(np.array([0, 7, 9])[seg.get_pixels_by_source_instance(uids, combine_segments=True)], values)


def test_a_results_own_segments_and_regions_reach_every_object(case, export, tmp_path):
    record = json.loads((case / "result.json").read_text())
    inside = voxels_of(case / "mask.nii.gz") > 0
    values = (inside * np.where(np.indices(inside.shape)[0] < 20, 7, 9)).astype(np.uint8)
    mask = Mask(values, Grid.from_affine(values.shape[::-1], np.diag([-1, -1, 1, 1]) @ AFFINE), OWN)
    write_seg_nrrd(mask, case / "mask.seg.nrrd")
    record |= measure(mask).model_dump(mode="json") | {"label_scheme": asdict(OWN), "labels": "7=core 9=wall"}
    record["files"]["mask.seg.nrrd"] = file_digest(case / "mask.seg.nrrd")
    record["model"]["validation_dice"] = {}
    (case / "result.json").write_text(json.dumps(record))

    assert export(case).status == 0

    folder = tmp_path / "pacs" / case.name
    found, groups = (
        structure_voxels(folder / OBJECTS[1], mask.grid.ijk_to_lps, values.shape),
        measurement_groups(folder / OBJECTS[2]),
    )
    for name, own in {"core": values == 7, "Wand ä": values == 9, "All": inside}.items():
        assert np.array_equal(found[name], own)
        assert groups[name]["Volume"] == pytest.approx(own.sum() * 0.008, abs=0.001)
