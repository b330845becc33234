"""The panel, the views and the editor show one patient, and the review step keeps its word."""

import json

import numpy as np
import pytest
import slicer
from support.dicom_files import save_study
from support.images import voxels_of
from support.quick_glioma import save_quick_model
from support.small_model import write_cohort

SEQUENCES = ("t1ce", "flair")


def load(folder):
    """As dropping a case's files on Slicer does: the last one goes into the views."""
    add = slicer.modules.volumes.logic().AddArchetypeVolume
    volumes = {s: add(str(folder / f"{s}.nii"), slicer.mrmlScene.GenerateUniqueName(s), 0) for s in SEQUENCES}
    slicer.util.setSliceViewerLayers(background=volumes["flair"])
    return volumes


def scans_in_views():
    views = slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")
    return {
        node and node.GetName()
        for node in (slicer.mrmlScene.GetNodeByID(v.GetBackgroundVolumeID() or "") for v in views)
    }


def masks_in_views():
    return [
        one.GetName() for one in slicer.util.getNodesByClass("vtkMRMLSegmentationNode") if one.GetDisplayVisibility()
    ]


@pytest.fixture
def cases(add_model, tmp_path, small_model):
    """Folders of two patients, whose files have the same names, and a quick model."""
    write_cohort(tmp_path, "ab")
    add_model(small_model)
    return [(tmp_path / number).rename(tmp_path / name) for number, name in (("0", "ann"), ("1", "bob"))]


def test_whatever_brings_a_patient_into_view_takes_the_rest_along(host, panel, cases):
    ann = load(cases[0])
    panel.wait()
    panel.click("segment")
    assert (panel.text("owner"), scans_in_views(), masks_in_views()) == ("ann", {"ann T1CE"}, ["ann mask"])

    bob = load(cases[1])
    panel.wait()
    assert (panel.usable("correct"), masks_in_views()) == (False, [])
    assert {s: panel[f"volume_{s}"].currentNode() for s in SEQUENCES} == bob
    host.open_segment_editor()
    panel.wait()
    assert (scans_in_views(), masks_in_views()) == ({bob["flair"].GetName()}, [])

    panel.click("segment")
    editor = host.open_segment_editor()
    assert (editor.GetSegmentationNode().GetName(), scans_in_views()) == ("bob mask", {"bob T1CE"})

    host.views["Coronal"].GetSliceCompositeNode().SetBackgroundVolumeID(ann["t1ce"].GetID())
    panel.wait()
    assert (panel.text("owner"), scans_in_views(), masks_in_views()) == ("ann", {"ann T1CE"}, ["ann mask"])
    assert editor.GetSegmentationNode().GetName() == "ann mask"

    panel.widget.exit()
    slicer.util.getNode("bob mask").SetDisplayVisibility(True)
    panel.wait()
    assert ({name[:3] for name in scans_in_views()}, masks_in_views()) == ({"bob"}, ["bob mask"])
    editor.SetAndObserveSegmentationNode(slicer.util.getNode("ann mask"))
    panel.wait()
    assert ({name[:3] for name in scans_in_views()}, masks_in_views()) == ({"ann"}, ["ann mask"])

    panel.widget.enter()
    slicer.mrmlScene.Clear(0)
    panel.wait()
    assert (panel["segment"].isVisible(), panel.text("volume_flair"), panel.text("status")) == (True, "None", "")


def test_a_result_waits_for_its_user_and_nothing_of_another_patient_stays_with_it(host, panel, cases):
    ann, bob = map(load, cases)
    panel.wait()
    panel.pick("volume_t1ce", "t1ce")
    assert {s: panel[f"volume_{s}"].currentNode() for s in SEQUENCES} == ann
    panel.click("segment", wait=False)
    panel.widget.exit()
    slicer.util.setSliceViewerLayers(background=bob["flair"])
    theirs = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "drawn on Bob")
    panel.wait(until=lambda: slicer.util.getNodes("ann mask"))
    theirs.CreateDefaultDisplayNodes()
    panel.widget.enter()
    panel.wait()
    assert (scans_in_views(), masks_in_views()) == ({bob["flair"].GetName()}, ["drawn on Bob"])
    assert panel.text("status").startswith("ann mask is ready")

    expert = slicer.modules.volumes.logic().AddArchetypeVolume(str(cases[1] / "seg.nii"), "seg", 1)
    slicer.util.setSliceViewerLayers(label=expert)
    panel.click("review")

    layers = host.views["Axial"].GetSliceCompositeNode()
    assert (scans_in_views(), masks_in_views(), layers.GetLabelVolumeID()) == ({"ann T1CE"}, ["ann mask"], None)
    assert slicer.app.applicationLogic().GetSelectionNode().GetActiveVolumeID() == layers.GetBackgroundVolumeID()
    slicer.modules.segmentations.logic().LoadSegmentationFromFile(str(cases[0] / "seg.nii")).SetName("expert")
    slicer.util.setSliceViewerLayers(background=slicer.util.getNode("ann FLAIR"))
    panel.wait()
    assert (panel.text("shown"), masks_in_views()) == ("FLAIR", ["ann mask", "expert"])


def test_a_volume_that_the_model_does_not_use_has_no_say_in_whose_the_result_is(panel, cases):
    ann, bob = map(load, cases)
    panel.wait()
    tree = slicer.mrmlScene.GetSubjectHierarchyNode()
    tree.SetItemParent(tree.GetItemByDataNode(ann["t1ce"]), tree.CreateStudyItem(tree.GetSceneItemID(), "ann"))
    result = panel.widget.logic.segment({**bob, "t1": ann["t1ce"]}, panel["model"].currentData())
    assert result.node.GetName() == "bob mask"


def test_a_patient_is_searched_for_and_is_then_chosen_in_every_module(host, open_panel, tmp_path):
    save_study(tmp_path / "pacs" / "1")
    save_study(tmp_path / "pacs" / "2", visit="b", PatientID="P-2", PatientName="Marigold^Ada", StudyDate="20250505")
    host.import_dicom(tmp_path / "pacs")
    write_cohort(tmp_path, "a")
    panel = open_panel("Segment")
    load(tmp_path / "0")
    panel.wait()
    panel.pick("source", "DICOM")

    panel["search"].setFocus()
    panel.press("ada")

    assert (panel.text("patient"), panel.text("study")[:10]) == ("Marigold, Ada (P-2)", "2025-05-05")
    assert scans_in_views() == {None}
    panel.widget.exit()
    for other in map(open_panel, ("Fusion", "Audit")):
        assert (other.usable("patient"), other.text("patient")) == (True, "Marigold, Ada (P-2)")


def test_choices_are_kept_in_a_scene_and_a_script_can_set_them(host, open_panel, tmp_path):
    panel = open_panel("Preprocess")
    panel.click("step_n4", wait=False)
    panel["n4_levels"].setValue(2)
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    panel.click("step_n4", wait=False)
    panel["n4_levels"].setValue(5)
    slicer.mrmlScene.Clear(0)
    panel.wait()

    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"))
    panel.wait()

    assert (panel["step_n4"].isChecked(), panel["n4_levels"].value(), panel.text("recipe")) == (True, 2, "Your own")
    panel.widget.logic.getParameterNode().SetParameter("source", "demo")
    panel.wait()
    assert panel.usable("run")


def test_the_review_step_fits_stays_put_and_keeps_the_inner_segments(panel, add_model, tumour, tmp_path, monkeypatch):
    monkeypatch.setattr("PrepAblationSegmentLib.lesion_controls.DOUBLE_CLICK_SECONDS", 0)
    layout = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLLayoutNode")
    layout.SetViewArrangement(layout.SlicerLayoutOneUpRedSliceView)
    add_model(save_quick_model(tmp_path / "quick"))
    panel.click("segment")
    node = slicer.util.getNode("tumour mask")
    scan = node.GetNodeReference("PrepAblation.t1ce")
    names = ("notes", "volume_WT", "drop_lesion", "UndoButton", "correct", "save", "report", "export", "status")

    def places():
        assert all(map(panel.is_in_view, names))
        return [panel[name].mapTo(panel.window, panel[name].rect().topLeft()) for name in names[2:]]

    def volumes():
        return [float(panel.text(f"volume_{region}").split()[0]) for region in ("WT", "TC", "ET")]

    def voxels(segment):
        return slicer.util.arrayFromSegmentBinaryLabelmap(node, segment, scan) > 0

    before, automatic = places(), volumes()
    assert layout.GetViewArrangement() == layout.SlicerLayoutFourUpView
    panel.press("s")
    assert scans_in_views() == {"tumour T2"}
    panel.click("correct")
    tumour = voxels("oedema") | voxels("necrosis") | voxels("enhancing")
    grown = tumour | np.roll(tumour, 2, axis=1)
    panel["editor"].stroke("oedema", grown, scan, mode="Set")
    panel.wait()
    assert volumes()[1:] == automatic[1:]
    assert np.array_equal(voxels("oedema"), grown & ~voxels("necrosis") & ~voxels("enhancing"))
    panel.click("UndoButton")
    assert volumes() == automatic
    panel.click("keep_inner")
    panel["editor"].stroke("oedema", voxels("necrosis"), scan)
    panel.wait()
    assert volumes() == [automatic[0], automatic[2], automatic[2]]
    panel.click("UndoButton")

    redrawn = []
    node.GetSegmentation().AddObserver(
        slicer.vtkSegmentation.SourceRepresentationModified, lambda *_: redrawn.append(voxels("oedema").any())
    )
    while panel.usable("drop_lesion"):
        panel.click("drop_lesion")
    assert (panel.text("lesion"), redrawn[-1], places()) == ("The mask is empty", False, before)
    panel.click("UndoButton")
    assert (volumes()[0] > 0, panel.usable("drop_lesion")) == (True, True)
    panel.click("correct")
    panel.click("drop_lesion")
    panel.open_sections()
    panel.click("revert")
    assert (volumes(), panel.usable("save")) == (automatic, False)
    panel.click("correct")

    panel["editor"].stroke("enhancing", grown & ~tumour, scan)
    panel.wait()
    panel.click("save")
    folder = panel.widget.panel._reviewing.result.folder / "corrections" / "001"
    assert (voxels_of(folder / "mask.nii.gz")[grown & ~tumour] == 3).all()
    panel.wait(until=lambda: "report.html" in json.loads((folder / "result.json").read_text())["files"])
    panel.widget.exit()
    assert layout.GetViewArrangement() == layout.SlicerLayoutOneUpRedSliceView
