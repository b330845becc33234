"""A patient with two visits goes from the database to the objects for a PACS, in the Follow module and headless."""

import pydicom
from slicer_application.driver import headless
from support.dicom_readers import measurement_groups
from support.dicom_visits import save_two_visits

OFFSETS = "[slicer.util.getNode('vtkMRMLSliceNode' + name).GetSliceOffset() for name in ('Red', 'Yellow', 'Green')]"
MODALITIES = """
    base = slicer.dicomDatabase
    studies = [study for patient in base.patients() for study in base.studiesForPatient(patient)]
    sorted(base.fieldForSeries('Modality', series) for study in studies for series in base.seriesForStudy(study))
"""


def volumes_in(folder):
    (report,) = folder.glob("2024*/measurements.sr.dcm")
    return {name: group["Volume"] for name, group in measurement_groups(report).items()}


def test_two_visits_are_compared_in_linked_views_and_exported(app, tmp_path):
    save_two_visits(tmp_path / "pacs")
    app.import_dicom(tmp_path / "pacs")
    app.open_module("PrepAblationFollow")
    app.pick("patient", "Visits")
    app.pick("model", "ms")
    app.click("follow")

    assert sorted(name.partition(":")[0] for name in app.ask("scans_in_views()")) == ["After", "Before", "Difference"]
    assert all(app.ask(f"is_in_view({name!r})") for name in ("owner", "changes", "reject", "export"))
    before = app.ask(OFFSETS)
    app.desktop.click([1250, 200])
    app.press("Up")
    assert len({round(offset, 3) for offset in app.ask(OFFSETS)} - {round(before[0], 3)}) == 1
    app.click_row("changes", "new")
    app.press("x")
    app.wait()
    assert "0 new, 1 enlarged" in app.text("notes")
    app.click("export", wait=False)
    app.give_path(tmp_path)
    app.wait()
    assert app.ask(MODALITIES) == ["DOC", "MR", "MR", "RTSTRUCT", "SEG", "SR"]

    output, patient = tmp_path / "out", "--patient-id=DEMO-2"
    with headless(app.desktop, app.home, "follow", patient, "--model=ms", "--output", output) as run:
        assert run.wait() == 0
    export = ["export", next(output.glob("*/follow.json")).parent, patient, "--output", tmp_path / "sent"]
    with headless(app.desktop, app.home, *export, "--to-database") as run:
        assert run.wait() == 0
    assert volumes_in(tmp_path / "sent") == volumes_in(tmp_path)
    assert [pydicom.dcmread(path).PatientID for path in (tmp_path / "sent").glob("*/*.dcm")] == ["DEMO-2"] * 8
    assert app.ask(MODALITIES).count("SR") == 3
