"""A clinician's way through the Segment module, in the application and from a new profile."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from slicer_application.driver import headless
from support.images import voxels_of
from support.real_data import NEMA, needs_data
from support.synthetic_patients import save_synthetic_patient
from support.worker_processes import in_group, worker_group_of

from SlicerPrepAblation.datasets.references import read_mask

ABOVE_THE_FOLD = ("owner", "volume_WT", "drop_lesion", "UndoButton", "correct", "save", "report", "export")


def volumes(app):
    return [float(app.text(f"volume_{region}").split()[0]) for region in ("WT", "TC", "ET")]


def state(app, mask):
    return json.loads(app.ask(f"slicer.util.getNode({mask!r}).GetAttribute('PrepAblation.Result')"))


def in_editor(app):
    app.open_module("SegmentEditor")
    editor = "slicer.util.getModuleWidget('SegmentEditor').editor"
    return app.ask(f"[{editor}.segmentationNode().GetName(), {editor}.sourceVolumeNode().GetName()]")


def segment(app, patient):
    app.open_module("PrepAblationSegment")
    if app.usable("back"):
        app.click("back")
    app.type_into("search", patient)
    app.click("segment")
    app.until("widget('correct') or text('status') and not widget('progress')")
    app.wait()
    assert app.text("status") == ""


@needs_data
def test_the_real_study_goes_from_the_database_to_an_exported_correction_and_to_a_mask_headless(app, tmp_path):
    app.import_dicom(NEMA)
    segment(app, "MF-0000020")

    assert app.text("owner") == "Brain, RFrontalTumorWSpectro (MF-0000020)\n2006-12-19 Brain"
    assert all(app.ask(f"is_in_view({name!r})") for name in ABOVE_THE_FOLD)
    assert all(app.ask(f"coloured_pixels({view!r})") > 200 for view in ("Red", "Green", "Yellow", ""))
    places, before = [app.ask(f"where({name!r})") for name in ABOVE_THE_FOLD[2:]], volumes(app)
    folder = Path(state(app, "MF-0000020 2006-12-19 mask")["folder"])
    automatic = read_mask(folder / "mask.seg.nrrd")

    app.click("correct")
    app.click_row("SegmentsTable", "Enhancing")
    app.press("1")
    level = app.ask("slicer.util.getNode('vtkMRMLSliceNodeRed').GetSliceOffset()")
    app.desktop.drag(*(app.ask(f"in_slice('Red', [{r}, -20, {level}])") for r in (-35, -15)))
    app.wait()
    assert volumes(app)[2] > before[2] + 0.3
    assert [app.ask(f"where({name!r})") for name in ABOVE_THE_FOLD[2:]] == places
    app.click("save")
    assert app.text("status").startswith("Saved correction 1")
    app.click("export", wait=False)
    app.give_path(tmp_path)
    app.wait()
    assert app.text("status").endswith("The DICOM objects are in the database too.")
    app.click("report")

    (exported,) = tmp_path.glob("*-correction-001")
    corrected = read_mask(exported / "mask.seg.dcm").on(automatic.grid)
    assert np.count_nonzero(corrected.labels) * corrected.grid.voxel_ml == pytest.approx(volumes(app)[0], abs=0.01)
    assert (corrected.grid.positions_mm(np.argwhere(corrected.labels != automatic.labels)[:, ::-1])[:, 0] > 0).all()
    ((report, library_path),) = app.opened_files()
    assert (report, "licer" in library_path) == (str(folder / "corrections" / "001" / "report.html"), False)

    with headless(app.desktop, app.home, "segment", "--patient-id=MF-0000020", "--output", tmp_path / "out") as run:
        assert run.wait() == 0
    assert np.array_equal(voxels_of(tmp_path / "out" / folder.name / "mask.nii.gz"), voxels_of(folder / "mask.nii.gz"))


@pytest.fixture(scope="module")
def patients(running, tmp_path_factory):
    """Two patients in the database, with tumours on opposite sides."""
    folder = tmp_path_factory.mktemp("pacs")
    series = {
        "A": save_synthetic_patient(folder / "a", "Synthetic^Ann", "A-1"),
        "B": save_synthetic_patient(folder / "b", "Synthetic^Bob", "B-2", is_mirrored=True),
    }
    running.import_dicom(folder)
    return series


def name_of(app, ending):
    (name,) = app.ask(f"list(slicer.util.getNodes({ending!r}))")
    return name


def test_the_panel_the_views_and_the_editor_show_one_patient(app, patients, tmp_path):
    segment(app, "ann")
    first = name_of(app, "A-1 * mask")
    app.click("export", wait=False)
    app.give_path(tmp_path)
    app.wait()
    seg = app.ask(f"slicer.dicomDatabase.fileValue({str(next(tmp_path.glob('*/mask.seg.dcm')))!r}, '0020,000E')")
    app.load_series(seg)
    assert len(app.ask("masks_in_views()")) == 2

    app.load_series(patients["B"]["flair"])
    assert (app.text("patient"), app.ask("masks_in_views()")) == ("Synthetic, Bob (B-2)", [])
    mask, scan = in_editor(app)
    assert (mask.startswith("Segmentation"), {scan}) == (True, set(app.ask("scans_in_views()")))
    assert scan.endswith(": FLAIR")
    for module in ("Preprocess", "Fusion", "Audit", "Segment"):
        app.open_module(f"PrepAblation{module}")
        assert app.text("patient") == "Synthetic, Bob (B-2)"
    app.click("segment")
    second = name_of(app, "B-2 * mask")
    assert in_editor(app) == [second, name_of(app, "B-2 * T1CE")]
    assert first not in app.ask("masks_in_views()")

    app.open_module("Data")
    app.click_row("SubjectHierarchyTreeView", "Synthetic, Ann", button=3)
    app.choose_entry("Segment glioma")
    assert app.text("owner").startswith("Synthetic, Ann")
    assert {name[:3] for name in app.ask("scans_in_views()")} == {"A-1"}
    assert first in app.ask("masks_in_views()")
    assert second not in app.ask("masks_in_views()")

    app.ask(f"slicer.util.saveScene({str(tmp_path / 'scene.mrb')!r})")
    app.close_scene()
    assert (app.text("patient"), app.text("status")) == ("Choose a patient", "")
    app.ask(f"slicer.util.loadScene({str(tmp_path / 'scene.mrb')!r})")
    app.wait()
    assert app.text("owner").startswith("Synthetic, Ann")
    assert in_editor(app)[0] == first


def test_margin_drop_undo_keys_layouts_and_slicers_own_exporter(app, patients, tmp_path):
    one_view = app.ask("slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpRedSliceView")
    app.open_module("Data")
    app.ask(f"slicer.app.layoutManager().setLayout({one_view})")
    segment(app, "ann")
    automatic, mask = volumes(app), name_of(app, "A-1 * mask")
    app.ask(f"""
        import DICOMSegmentationPlugin
        exporter = DICOMSegmentationPlugin.DICOMSegmentationExporter(slicer.util.getNode({mask!r}))
        exporter.export({str(tmp_path)!r}, "slicer.dcm", {{}})
    """)
    ours = read_mask(Path(state(app, mask)["folder"]) / "mask.seg.nrrd")
    assert np.array_equal(read_mask(tmp_path / "slicer.dcm").on(ours.grid).labels, ours.labels)

    app.desktop.click(app.ask("where('owner')"))
    app.press("s")
    assert [name[-2:] for name in app.ask("scans_in_views()")] == ["T2"] * 3
    level = app.ask("slicer.util.getNode('vtkMRMLSliceNodeRed').GetSliceOffset()")
    app.pick("shown", "each view")
    assert app.ask("slicer.util.getNode('vtkMRMLSliceNodeSlice4').GetSliceOffset()") == pytest.approx(level)
    assert sorted(name.split()[-1] for name in app.ask("scans_in_views()")) == ["FLAIR", "T1", "T1CE", "T2"]
    assert all(app.ask(f"coloured_pixels({view!r})") > 200 for view in ("Red", "Green", "Yellow", "Slice4"))
    app.pick("shown", "FLAIR")

    for open_editor in (lambda: app.click("correct"), lambda: in_editor(app)):
        open_editor()
        app.click_row("SegmentsTable", "Oedema")
        app.click("Margin")
        app.click("SegmentEditorMarginEffectApply")
        app.open_module("PrepAblationSegment")
        grown = volumes(app)
        assert (grown[0] > automatic[0] + 5, grown[1:]) == (True, automatic[1:])
        automatic = grown

    while app.usable("drop_lesion"):
        app.click("drop_lesion")
    assert (volumes(app), app.ask("coloured_pixels('Red')")) == ([0, 0, 0], 0)
    app.press("ctrl+z")
    assert volumes(app)[0] > 20
    assert app.ask("coloured_pixels('Red')") > 200
    app.click("Advanced")
    app.click("revert")
    assert (volumes(app)[0] < automatic[0] - 10, app.usable("save")) == (True, False)
    assert app.ask("coloured_pixels('')") > 200
    assert app.ask("slicer.app.layoutManager().layout") == one_view


@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_stopping_a_headless_slicer_stops_its_worker(app, tmp_path, stop):
    with headless(app.desktop, app.home, "demo", "--output", tmp_path) as run:
        while not (group := worker_group_of(run.pid)):
            assert run.poll() is None
        subprocess.run(["kill", "-s", stop, "--", f"-{run.pid}"], check=True)
    while in_group(group):
        pass
    assert not list(tmp_path.rglob("result.json"))
