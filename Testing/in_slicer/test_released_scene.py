"""A scene that release 0.1.0 saved, with a result made from loaded volumes and an edit that is not yet saved."""

from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from support.released import VOXEL_ML, unpack


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(unpack(tmp_path / "records"))
    return next(Path("slicer-results").rglob("result.json")).parent


@pytest.fixture
def edited(folder):
    labels = labels_in(folder)
    labels[8:10, 22:24, 11:13] = 3
    return labels


def labels_in(folder):
    return sitk.GetArrayFromImage(sitk.DICOMOrient(sitk.ReadImage(folder / "mask.nii.gz"), "LPS"))


def check_volumes(panel, labels):
    panel.wait()
    for region, values in {"WT": (1, 2, 3), "TC": (1, 3), "ET": (3,)}.items():
        assert panel.text(f"volume_{region}") == f"{np.isin(labels, values).sum() * VOXEL_ML:.2f} mL"


def test_its_result_is_shown_and_its_edit_is_saved_once_its_folder_is_there(open_panel, folder, edited):
    folder.rename("away")
    assert slicer.mrmlScene.ReadFromMRB(str(Path("scene.mrb").resolve()))
    panel = open_panel("Segment")

    check_volumes(panel, edited)
    panel.click("save")
    assert "edits are still in the scene" in panel.text("status")

    Path("away").rename(folder)
    panel.click("save")
    assert panel.text("status").startswith("Saved correction 1: 8 voxels added, 0 removed.")
    assert np.array_equal(labels_in(folder / "corrections" / "001"), edited)


def test_a_panel_that_is_already_open_shows_its_result(panel, edited):
    assert slicer.mrmlScene.ReadFromMRB(str(Path("scene.mrb").resolve()))
    check_volumes(panel, edited)
