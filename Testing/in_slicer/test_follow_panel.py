"""The Follow panel, with the real worker."""

import json
import time

import numpy as np
import pydicom
import slicer
from support.dicom_files import make_series, save_series, save_study
from support.dicom_readers import measurement_groups, position_of
from support.dicom_visits import COMES, GROWS, save_two_visits


def in_views(host):
    layers = (host.views[plane].GetSliceCompositeNode() for plane in ("Axial", "Sagittal", "Coronal"))
    scans = [slicer.mrmlScene.GetNodeByID(one.GetBackgroundVolumeID() or "") for one in layers]
    return [scan and scan.GetName() for scan in scans]


def views_are_at(host, lps):
    centres = [
        slicer.util.arrayFromVTKMatrix(view.GetSliceNode().GetSliceToRAS())[:3, 3] for view in host.views.values()
    ]
    return bool((np.linalg.norm(centres - np.multiply(lps, (-1, -1, 1)), axis=1) < 9).all())


def row_of(panel, kind):
    return next(number for number, row in enumerate(panel.rows("changes")) if kind in row[0])


def lesion_near(lps, report, dicom):
    groups = (one for one in measurement_groups(report).values() if "Image Region" in one)
    (found,) = (one for one in groups if np.linalg.norm(position_of(one, dicom) - lps) < 5)
    return found["Tracking Identifier"], found["Tracking Unique Identifier"]


def test_only_mr_studies_are_offered_and_two_are_needed(host, open_panel, tmp_path):
    save_study(tmp_path / "pacs/a")
    save_series(tmp_path / "pacs/ct", make_series(visit="ct", Modality="CT", StudyDate="20240606"))
    host.import_dicom(tmp_path / "pacs")
    panel = open_panel("Follow")
    panel.pick("patient", "Quillfeather")
    assert ("fewer than two MR" in panel.text("hint"), panel.usable("follow")) == (True, False)

    save_study(tmp_path / "later", "b", StudyDate="20250101", StudyDescription="Head & neck")
    host.import_dicom(tmp_path / "later")
    panel.widget.enter()
    assert (panel.text("visit_2"), panel.usable("follow")) == ("2025-01-01 Head && neck", True)
    panel.click("visit_1")
    assert (panel.text("hint"), panel.usable("follow")) == ("Tick at least two visits.", False)


def test_from_the_database_through_decisions_and_a_correction_to_the_pacs(host, open_panel, tmp_path):
    save_two_visits(tmp_path / "pacs")
    host.import_dicom(tmp_path / "pacs")
    panel = open_panel("Follow")
    panel.pick("patient", "Synthetic")
    panel.pick("model", "ms")
    panel.click("follow")

    assert panel.text("status") == ""
    assert in_views(host) == ["Before: 2023-03-01 FLAIR", "After: 2024-04-15 FLAIR", "Difference: FLAIR"]
    assert "1 new, 1 enlarged" in panel.text("notes")
    assert all(map(panel.is_in_view, ("reject", "export", "status")))
    panel.click_row("changes", row_of(panel, "grown"))
    assert views_are_at(host, GROWS)
    panel.click("accept", wait=False)
    time.sleep(0.31)
    panel["changes"].selectRow(row_of(panel, "new"))
    panel["changes"].cellClicked.emit(0, 0)
    assert views_are_at(host, COMES)
    panel.click("reject")
    assert "0 new, 1 enlarged" in panel.text("notes")
    (record,) = tmp_path.rglob("follow.json")
    changes = json.loads(record.read_bytes())["visits"][1]["comparison"]["changes"]
    assert {one["kind"]: one["decision"] for one in changes} == {"grown": "accepted", "new": "rejected"}
    panel.click("report")
    panel.wait(until=lambda: host.opened_files == [str(record.with_name("report.html"))])

    panel.widget.exit()
    segment = open_panel("Segment")
    segment.pick("study", "2023")
    segment.pick("model", "ms")
    for button in ("segment", "drop_lesion", "save"):
        segment.click(button)
    corrected_ml = segment.text("volume_lesion").removesuffix(" mL")
    segment.widget.exit()
    panel.widget.enter()
    panel.wait()
    assert panel.rows("volumes")[1] == ["2023-03-01, corrected", corrected_ml]

    for date in ("2023", "2024"):
        panel.pick("exported_visit", date)
        host.path_answers.append(tmp_path / date)
        panel.click("export")
    reports = {pydicom.dcmread(one).SeriesNumber: one for one in host.database.select("file", Modality="SR")}
    assert len({lesion_near(GROWS, reports[number], tmp_path / "pacs") for number in (29000, 29001)}) == 1
    assert [len(host.database.select("file", Modality=kind)) for kind in ("SEG", "RTSTRUCT", "DOC")] == [2, 2, 2]

    slicer.util.setSliceViewerLayers(background=slicer.util.addVolumeFromArray(np.zeros((2, 2, 2)), name="other"))
    panel.wait()
    assert (panel.usable("reject"), panel.usable("follow")) == (False, True)
    assert not slicer.util.getNodesByClass("vtkMRMLPlotChartNode")
