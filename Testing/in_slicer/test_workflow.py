"""A clinician's way through the panel, with the real worker."""

import json
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import slicer
import vtk
from support.dicom_files import make_series, save_series
from support.images import region_dice, voxels_of
from support.real_data import NEMA, SMALL_CASE, needs_data

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.datasets.references import read_mask

pytestmark = needs_data


def shown_result(panel):
    return slicer.mrmlScene.GetNodeByID(panel["result"].currentData())


def reference_of(node):
    return node.GetNodeReference("PrepAblation.t1ce")


def labels_of(node):
    """Through Slicer's own function, which the product doesn't use for this."""
    arrays = (slicer.util.arrayFromSegmentBinaryLabelmap(node, key, reference_of(node)) for key in KEYS)
    return sum(value * (array > 0) for value, array in enumerate(arrays, 1))


KEYS = ("necrosis", "oedema", "enhancing")


def folder_of(node):
    return Path(json.loads(node.GetAttribute("PrepAblation.Result"))["folder"])


def block(shape, *box):
    voxels = np.zeros(shape, bool)
    voxels[box] = True
    return voxels


def translation(*ras):
    node, matrix = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode"), vtk.vtkTransform()
    matrix.Translate(*ras)
    node.SetMatrixTransformToParent(matrix.GetMatrix())
    return node


def test_from_the_database_to_an_exported_correction(host, panel, tmp_path, nema_result):
    host.import_dicom(NEMA)
    panel.widget.enter()
    assert not panel.usable("segment")

    panel.pick("patient", "MF-0000020")
    assert [panel.text(f"series_{s}").split()[1] for s in ("t1", "t1ce", "t2", "flair")] == ["5", "8", "4", "3"]
    panel.click("segment", wait=False)
    panel.wait(until=lambda: panel.text("status") == "Aligning the sequences…")
    assert 0 < panel["progress"].value() < panel["progress"].maximum()
    panel.wait()

    node, automatic = shown_result(panel), voxels_of(nema_result / "mask.nii.gz")
    reference, voxel_ml = reference_of(node), 0.820312**2 * 6 / 1000
    assert np.array_equal(labels_of(node), automatic)
    assert panel.text("volume_WT") == f"{np.count_nonzero(automatic) * voxel_ml:.2f} mL"
    assert "SCT^4147007^Mass" in node.GetSegmentation().GetSegment("oedema").GetTerminology()
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    study = hierarchy.GetItemParent(hierarchy.GetItemByDataNode(node))
    assert (hierarchy.GetItemUID(study, "DICOM"),) == host.database.select("StudyInstanceUID")
    assert panel.text("owner") == "Brain, RFrontalTumorWSpectro (MF-0000020)\n2006-12-19 Brain"
    assert node.GetName() == "MF-0000020 2006-12-19 mask"
    assert host.database.fileForInstance(reference.GetAttribute("DICOM.instanceUIDs"))
    assert hierarchy.GetItemAttribute(study, "DICOM.StudyDate") == "20061219"
    planes = np.array([slicer.util.arrayFromVTKMatrix(v.GetSliceNode().GetSliceToRAS()) for v in host.views.values()])
    normals, origins = planes[:, :3, 2], planes[:, :3, 3]
    r, a, s = np.linalg.solve(normals, (normals * origins).sum(axis=1))
    assert automatic[sitk.ReadImage(nema_result / "mask.nii.gz").TransformPhysicalPointToIndex((-r, -a, s))[::-1]]

    panel.click("correct")
    editor = panel["editor"]
    assert (editor.logic.GetSegmentationNode(), editor.logic.GetSourceVolumeNode()) == (node, reference)
    panel.pick("shown", "FLAIR")
    assert editor.logic.GetSourceVolumeNode().GetName().endswith("FLAIR")
    assert (
        host.views["Coronal"].GetSliceCompositeNode().GetBackgroundVolumeID()
        == editor.logic.GetSourceVolumeNode().GetID()
    )

    added = block(automatic.shape, slice(10, 12), slice(150, 160), slice(170, 180))
    assert not automatic[added].any()
    editor.stroke("enhancing", added, reference)
    editor.stroke("oedema", automatic == 2, reference, mode="Remove")
    panel.wait()
    assert panel.text("volume_WT") == panel.text("volume_TC")
    panel.click("UndoButton")
    corrected = np.where(added, 3, automatic)
    assert panel.text("volume_WT") == f"{np.count_nonzero(corrected) * voxel_ml:.2f} mL"

    panel.click("save")
    assert panel.text("status").startswith("Saved correction 1: 200 voxels added, 0 removed.")
    assert not panel.usable("save")
    (tmp_path / "export").mkdir()
    host.path_answers.append(tmp_path / "export")
    panel.click("export")

    (exported,) = (tmp_path / "export").iterdir()
    grid = read_mask(nema_result / "mask.seg.nrrd").grid
    (in_database,) = host.database.select("file", Modality="SEG")
    for path in (exported / "mask.nii.gz", exported / "mask.seg.nrrd", exported / "mask.seg.dcm", Path(in_database)):
        assert np.array_equal(read_mask(path, "brats2023").on(grid).labels, corrected)
    report = (exported / "report.html").read_text(encoding="utf-8")
    assert "Correction 1" in report
    assert f"<b>{np.count_nonzero(corrected) * voxel_ml:.1f}</b>" in report
    assert json.loads((exported / "result.json").read_text())["correction"]["seconds"] > 0
    assert np.array_equal(voxels_of(folder_of(node) / "mask.nii.gz"), automatic)
    panel.widget.exit()
    assert not editor.has_shortcuts


@pytest.fixture
def node(panel, volumes):
    panel.pick("source", "Loaded volumes")
    panel.click("segment")
    assert panel.text("status") == ""
    return shown_result(panel)


def saved(panel, node, number):
    panel.wait()
    panel.click("save")
    return voxels_of(folder_of(node) / "corrections" / f"{number:03}" / "mask.nii.gz")


def test_no_arrangement_of_segments_shifts_a_label_and_every_version_is_kept(panel, node, small_result):
    automatic, segmentation = labels_of(node), node.GetSegmentation()
    assert np.array_equal(automatic, voxels_of(small_result / "mask.nii.gz"))
    assert not any("Quillfeather" in str(path.name) for path in folder_of(node).parent.rglob("*"))
    panel.click("correct")

    segmentation.SetSegmentIndex("enhancing", 0)
    node.GetDisplayNode().SetSegmentVisibility("oedema", False)
    segmentation.RemoveSegment("necrosis")
    cyst, more = (block(automatic.shape, slice(2, 4), slice(2, 4), slice(at, at + 2)) for at in (2, 8))
    panel["editor"].stroke(segmentation.AddEmptySegment("", "Cyst"), cyst, reference_of(node))
    panel["editor"].stroke(segmentation.AddEmptySegment("", "Edema"), more, reference_of(node))
    first = np.where(more, 2, np.where(automatic == 1, 0, automatic))
    assert np.array_equal(saved(panel, node, 1), first)
    assert "'Cyst' is not counted" in panel.text("notes")

    panel["editor"].stroke("enhancing", automatic == 3, reference_of(node), mode="Remove")
    second = np.where(first == 3, 0, first)
    assert np.array_equal(saved(panel, node, 2), second)

    node.SetAndObserveTransformNodeID(translation(0, 0, 4).GetID())
    assert np.array_equal(saved(panel, node, 3), np.roll(second, 2, axis=0))
    reference_of(node).SetAndObserveTransformNodeID(node.GetTransformNodeID())
    assert np.array_equal(saved(panel, node, 4), second)
    for moved in (node, reference_of(node)):
        moved.HardenTransform()
    panel["editor"].stroke("oedema", cyst, reference_of(node))
    assert np.array_equal(saved(panel, node, 5), np.where(cyst, 2, second))

    assert np.array_equal(voxels_of(folder_of(node) / "corrections" / "001" / "mask.nii.gz"), first)
    assert np.array_equal(voxels_of(folder_of(node) / "mask.nii.gz"), automatic)


def test_a_false_lesion_is_dropped_in_one_action_and_work_survives_reopening_the_scene(host, panel, node, tmp_path):
    automatic = labels_of(node)
    panel.click("correct")
    false = block(automatic.shape, slice(2, 3), slice(2, 4), slice(2, 4))
    panel["editor"].stroke("enhancing", false, reference_of(node))
    panel.wait()
    panel.click("previous_lesion")
    assert panel.text("lesion").endswith(": 0.03 mL")

    node.SetAndObserveTransformNodeID(translation(-10, -6, 4).GetID())
    panel.wait()
    panel.click("previous_lesion")
    panel.click("drop_lesion")
    node.SetAndObserveTransformNodeID(None)
    panel.wait()
    assert np.array_equal(labels_of(node), automatic)
    assert panel.text("lesion").startswith("Lesion 1 of")
    assert not panel.usable("save")
    panel.click("UndoButton")
    edited, volume = np.where(false, 3, automatic), panel.text("volume_ET")
    assert np.array_equal(labels_of(node), edited)

    folder = folder_of(node)
    assert not (node.GetStorageNode().GetFileName() or "").startswith(str(folder))
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    slicer.mrmlScene.Clear(0)
    panel.wait()
    assert not panel.usable("correct")
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"))
    panel.wait()

    assert (panel.usable("correct"), panel.text("volume_ET")) == (True, volume)
    folder.rename(tmp_path / "away")
    panel.click("save")
    assert "edits are still in the scene" in panel.text("status")
    (tmp_path / "away").rename(folder)
    panel.click("report")
    panel.wait(until=lambda: host.opened_files)
    assert host.opened_files == [str(folder / "corrections" / "001" / "report.html")]
    assert np.array_equal(voxels_of(folder / "corrections" / "001" / "mask.nii.gz"), edited)


def test_a_mask_stays_with_its_own_scan_and_a_corrected_brain_mask_gives_a_new_result(host, panel, node, volumes):
    automatic = labels_of(node)
    slicer.util.setSliceViewerLayers(background=volumes["t2"])
    slicer.mrmlScene.RemoveNode(reference_of(node))
    panel.wait()
    assert "was removed from the scene" in panel.text("status")
    panel.click("correct")
    assert node.GetDisplayVisibility()
    assert host.views["Axial"].GetSliceCompositeNode().GetBackgroundVolumeID() == reference_of(node).GetID()

    panel.click("correct")
    panel.open_sections()
    panel.click("correct_brain")
    brain = panel["editor"].logic.GetSegmentationNode()
    level = int(np.argwhere(automatic)[:, 0].mean())
    cut = block(automatic.shape, slice(level, level + 2))
    panel["editor"].stroke(brain.GetSegmentation().GetNthSegmentID(0), cut, reference_of(node), mode="Remove")

    panel.click("correct")
    panel.click("rerun")

    new = shown_result(panel)
    assert labels_of(new).any()
    assert not labels_of(new)[cut].any()
    assert np.array_equal(labels_of(node), automatic)
    assert (node.GetDisplayVisibility(), brain.GetDisplayVisibility(), new.GetDisplayVisibility()) == (0, 0, 1)


def test_loaded_volumes_in_any_axis_order_are_segmented_and_corrected_where_they_are_shown(
    panel, volumes, small_result, tmp_path
):
    sitk.WriteImage(sitk.DICOMOrient(sitk.ReadImage(SMALL_CASE / "t1ce.nii.gz"), "PIL"), tmp_path / "sagittal.nrrd")
    volumes["t1ce"] = slicer.modules.volumes.logic().AddArchetypeVolume(str(tmp_path / "sagittal.nrrd"), "sagittal", 0)
    moved = translation(30, -20, 10)
    for volume in volumes.values():
        volume.SetAndObserveTransformNodeID(moved.GetID())
    panel.pick("source", "Loaded volumes")
    panel.pick("volume_t1ce", "sagittal")
    assert panel.text("volume_flair") == "None"  # It is from another folder, so nothing says that they go together.
    for sequence in ("t1", "t2", "flair"):
        panel.pick(f"volume_{sequence}", f"Quillfeather_{sequence}")

    panel.click("segment")

    node, expected = shown_result(panel), sitk.ReadImage(small_result / "mask.nii.gz")
    mask = sitk.DICOMOrient(sitk.ReadImage(folder_of(node) / "mask.nii.gz"), "LPS")
    assert mask.GetOrigin() == pytest.approx(np.add(expected.GetOrigin(), (-30, 20, 10)))
    automatic = sitk.GetArrayFromImage(mask)
    assert min(region_dice(automatic, sitk.GetArrayFromImage(expected))) > 0.99
    assert volumes["t1ce"].GetParentTransformNode() is moved

    panel.click("correct")
    added = block(automatic.shape, slice(2, 4), slice(2, 5), slice(2, 9))
    panel["editor"].stroke("necrosis", added, reference_of(node))
    saved(panel, node, 1)
    corrected = sitk.DICOMOrient(sitk.ReadImage(folder_of(node) / "corrections" / "001" / "mask.nii.gz"), "LPS")
    assert np.array_equal(sitk.GetArrayFromImage(corrected), np.where(added, 1, automatic))


@pytest.mark.parametrize("is_moved", [False, True])
def test_volumes_loaded_from_the_database_get_a_seg_unless_they_were_moved(
    host, panel, volumes, tmp_path, small_model, is_moved
):
    image = sitk.ReadImage(SMALL_CASE / "t1ce.nii.gz")
    slices = make_series(1, sitk.GetArrayFromImage(image).T.astype(np.int16), Grid.of(image).ijk_to_ras)
    save_series(tmp_path / "pacs", slices)
    host.import_dicom(tmp_path / "pacs")
    volumes["t1ce"].SetAttribute("DICOM.instanceUIDs", " ".join(one.SOPInstanceUID for one in slices))
    for volume in volumes.values() if is_moved else ():
        volume.SetAndObserveTransformNodeID(translation(10, 0, 0).GetID())
        volume.HardenTransform()
    host.path_answers += [small_model, tmp_path]
    panel.pick("source", "Loaded volumes")
    panel.open_sections()
    for button in ("add_model", "segment", "export"):
        panel.click(button)

    segs = host.database.select("file", Modality="SEG")
    assert ("not as a DICOM SEG" in panel.text("status") and "not made on series 1" in panel.text("status")) == is_moved
    assert [pydicom.dcmread(seg).ContentLabel for seg in segs] == ([] if is_moved else ["AUTOMATIC"])
