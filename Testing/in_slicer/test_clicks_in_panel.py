"""Clicks and candidates in the Segment panel, with the real worker. The host has no effects, so no mouse is used."""

import importlib
import json

import numpy as np
import pytest
import slicer
import vtk
from slicer_host.widgets import qMRMLSegmentEditorWidget
from support.quick_glioma import save_quick_model

from SlicerPrepAblation.core.shapes import deepest_voxel, dice
from SlicerPrepAblation.datasets.references import read_mask


def library(name):
    return importlib.import_module(f"PrepAblationSegmentLib.{name}")


@pytest.fixture
def result(panel, tumour, add_model, tmp_path):
    add_model(save_quick_model(tmp_path / "quick"))
    panel.click("segment")
    return library("scene_result").SceneResult(slicer.mrmlScene.GetNodeByID(panel["result"].currentData()))


def place_in(result, voxels):
    nodes = importlib.import_module("SlicerPrepAblation.bridge.nodes")
    return nodes.world_position(result.reference, deepest_voxel(voxels, result.grid.spacing_mm))


def click(panel, node, place, key):
    """What the effect does with a click."""
    clicking, editor = library("clicking"), panel.window.findChild(qMRMLSegmentEditorWidget)
    clicking.start(clicking.target_of(node).correct([place], key, editor.saveStateForUndo))
    panel.wait()
    assert panel.text("status") == ""


def test_a_click_is_one_undo_step_and_goes_into_the_scene_and_the_record(panel, result, prepablation, tmp_path):
    clicks_of, automatic = library("click_history").clicks_of, result.mask().labels
    panel.pick("click_segment", "Background")
    assert panel["fix_by_clicks"].isChecked()
    click(panel, result.node, place_in(result, automatic == 2), "background")
    first = result.mask().labels
    click(panel, result.node, place_in(result, automatic == 1), "enhancing")
    assert np.count_nonzero(first) < np.count_nonzero(automatic) - 20

    panel.click("UndoButton")
    assert np.array_equal(result.mask().labels, first)
    assert [one.segment for one in clicks_of(result.node)] == ["background"]
    panel.click("RedoButton")
    folder, second = result.folder, result.mask()

    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    slicer.mrmlScene.Clear(0)
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"), False)
    panel.wait()
    (node,) = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    record = panel.widget.logic.save(library("scene_result").SceneResult(node))
    assert [one["segment"] for one in record["clicks"]] == ["background", "enhancing"]

    prepablation("correct", folder, "--clicks", folder / "corrections/001/clicks.csv", "--mask-only")
    assert np.array_equal(read_mask(folder / "corrections/002/mask.seg.nrrd").on(second.grid).labels, second.labels)


def test_what_was_painted_stays(panel, result):
    automatic = result.mask().labels
    place = place_in(result, automatic == 2)
    click(panel, result.node, place, "background")
    removed = (automatic > 0) & (result.mask().labels == 0)
    panel.click("UndoButton")
    painted = removed & (np.indices(removed.shape)[0] > deepest_voxel(automatic == 2, result.grid.spacing_mm)[0])
    panel.click("correct")
    panel.window.findChild(qMRMLSegmentEditorWidget).stroke("enhancing", painted, result.reference)

    click(panel, result.node, place, "background")

    assert painted.any()
    assert (result.mask().labels[painted] == 3).all()


def test_an_empty_mask_from_elsewhere_takes_clicks_under_a_transform(panel, result):
    automatic, shift = result.mask().labels, vtk.vtkTransform()
    other = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    other.SetReferenceImageGeometryParameterFromVolumeNode(result.reference)
    shift.Translate(3, -5, 2)
    moved = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    moved.SetMatrixTransformToParent(shift.GetMatrix())
    other.SetAndObserveTransformNodeID(moved.GetID())

    panel.widget.logic.click(other, [place_in(result, automatic == 3)], "enhancing")

    assert dice(library("clicking").target_of(other).mask().labels == 3, automatic == 3) > 0.6
    assert np.array_equal(result.mask().labels, automatic)


def test_a_part_that_the_model_was_unsure_of_is_accepted_with_one_click(panel, tumour, add_model, tmp_path):
    add_model(
        save_quick_model(
            tmp_path / "doubting", prediction={"mirror": False, "min_confidence": 1, "spared_from_ml": 1000}
        )
    )
    panel.click("segment")
    result = library("scene_result").SceneResult(slicer.mrmlScene.GetNodeByID(panel["result"].currentData()))
    assert not result.mask().labels.any()
    assert not panel.usable("accept_candidate")
    offered = panel.text("candidate")

    panel.click("next_candidate")
    volume_ml = float(panel.text("candidate").split()[-2])
    panel.click("accept_candidate")

    assert volume_ml > 20
    assert np.count_nonzero(result.mask().labels) * result.grid.voxel_ml == pytest.approx(volume_ml, abs=0.01)
    assert set(np.unique(result.mask().labels)) == {0, 1, 2, 3}
    panel.click("UndoButton")
    assert (offered.split()[-1] in panel.text("candidate"), result.mask().labels.any()) == (True, False)
    assert json.loads((result.folder / "result.json").read_text())["volumes_ml"]["WT"] == 0
