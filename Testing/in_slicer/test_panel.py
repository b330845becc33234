"""The panel when things are missing, go wrong or are stopped."""

import os
import shutil
import sys
from importlib import metadata

import numpy as np
import pytest
import slicer
from PySide6 import QtWidgets
from support.dicom_files import T1, T1CE, make_series, save_series, save_study
from support.real_data import needs_data
from support.worker_processes import in_group


@pytest.fixture
def study(host, panel, tmp_path):
    """Four series of noise, which can be recognised but not segmented."""
    save_study(tmp_path / "pacs")
    host.import_dicom(tmp_path / "pacs")
    panel.widget.enter()


def runs(host):
    return list((host.home / "Documents" / "PrepAblation").glob("*"))


def test_the_self_test_passes_and_leaves_the_scene_as_it_was(panel):
    mine = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    panel.module.PrepAblationSegmentTest().runTest()
    assert slicer.util.getNodesByClass("vtkMRMLVolumeNode") == [mine]
    assert not slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


@pytest.mark.parametrize("module", ["Segment", "Follow", "Preprocess", "Fusion", "Study", "Review", "Audit"])
def test_every_control_has_a_tool_tip(open_panel, module):
    q, window = QtWidgets, open_panel(module).window
    kinds = (q.QAbstractButton, q.QComboBox, q.QAbstractSpinBox, q.QLineEdit, q.QPlainTextEdit)
    slicers_own = ("", "qt_spinbox_lineedit", "qt_tableview_cornerbutton")
    ours = [widget for kind in kinds for widget in window.findChildren(kind) if widget.objectName() not in slicers_own]
    assert len(ours) > 8
    assert [widget.objectName() for widget in ours if not widget.toolTip()] == []


def test_a_missing_sequence_is_said_before_anything_starts(panel, study):
    panel.pick("patient", "Quillfeather")
    assert panel.usable("segment")
    panel.pick("series_t2", "None")
    assert panel.usable("segment")
    panel.pick("series_flair", "None")
    assert panel.usable("segment")
    panel.pick("series_t1ce", "None")
    assert (panel.usable("segment"), panel.text("hint")[:31]) == (False, "Choose the T1CE or T2 or FLAIR:")


def test_a_closed_database_is_said(host, panel):
    host.database.isOpen = False
    panel.widget.enter()
    assert "no DICOM database yet" in panel.text("hint")


def test_as_the_start_up_module_it_lists_the_patients_once_the_database_is_open(host, open_panel, tmp_path):
    save_study(tmp_path / "pacs")
    host.import_dicom(tmp_path / "pacs")
    host.database.isOpen = False
    panel = open_panel("Segment")
    host.database.isOpen = True
    host.application.startupCompleted.emit()
    assert (panel["patient"].count(), panel.text("hint")[:16]) == (2, "Choose a patient")


def test_the_users_own_series_is_used_and_a_failure_shows_its_cause(host, panel, study, tmp_path, caplog):
    caplog.set_level("INFO")
    extra = make_series(9, SeriesDescription="<b>odd", **T1)
    save_series(tmp_path / "more", extra[:3] + extra[5:])
    host.import_dicom(tmp_path / "more")
    panel.pick("patient", "Quillfeather")
    panel.pick("series_flair", "series 9 (<b>odd) (unusable)")

    panel.click("segment")

    assert "FLAIR: series 9 (<b>odd): it has missing slices" in panel.text("status")
    assert panel.usable("segment")
    assert runs(host) == []
    assert "missing slices" in caplog.text
    assert "Quillfeather" not in caplog.text


def test_the_series_that_are_shown_are_used_even_if_the_study_has_grown(host, panel, study, tmp_path):
    panel.pick("patient", "Quillfeather")
    save_series(tmp_path / "late", make_series(9, affine_ras=np.diag([9, 9, 11, 1]), **T1CE))
    host.import_dicom(tmp_path / "late")
    panel.click("segment", wait=False)
    panel.wait(until=lambda: panel.widget.panel.runner.job)
    assert f"--t1ce={panel['series_t1ce'].currentData()}" in panel.widget.panel.runner.job.arguments
    assert panel.text("series_t1ce") == "series 2"


def test_volumes_are_not_filled_in_when_they_may_be_two_patients(panel):
    for name in ("a_t1", "a_t1ce", "a_t2", "b_t1", "b_flair"):
        slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", name)
    panel.pick("source", "Loaded volumes")
    assert {panel.text(f"volume_{s}") for s in ("t1", "t1ce", "t2", "flair")} == {"None"}


def test_loaded_volumes_of_two_patients_are_refused(host, panel, study, tmp_path):
    save_series(tmp_path / "other", other := make_series(visit="b", PatientID="P-2"))
    host.import_dicom(tmp_path / "other")
    uids = [other[0].SOPInstanceUID, *host.database.select("SOPInstanceUID", PatientID="P-1")[::12]]
    for name, uid in zip(("3: AX T1", "7: AX T1 +C", "4: T2 TSE", "5: T2 FLAIR"), uids, strict=False):
        slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", name).SetAttribute("DICOM.instanceUIDs", uid)
    panel.pick("source", "Loaded volumes")
    for sequence, number in (("t1", "3:"), ("t1ce", "7:"), ("t2", "4:"), ("flair", "5:")):
        panel.pick(f"volume_{sequence}", number)

    panel.click("segment")

    assert "not all from one patient and day" in panel.text("status")


@pytest.mark.parametrize("stop", ["cancel", "closing the scene"])
def test_stopping_ends_the_launcher_and_its_child(host, panel, workers, stop):
    panel.pick("source", "Demo")
    panel.click("segment", wait=False)
    panel.wait(until=lambda: panel.widget.panel.runner.job)
    (group,) = (worker.process.pid for worker in workers.running if worker.is_busy)
    panel.wait(until=lambda: len(in_group(group)) == 2)
    assert not panel.usable("segment")

    panel.click("cancel") if stop == "cancel" else slicer.mrmlScene.Clear(0)

    panel.wait(until=lambda: not in_group(group))
    assert panel.text("status") == ("Cancelled." if stop == "cancel" else "")
    assert panel.usable("segment")
    assert runs(host) == []
    assert [worker.is_busy for worker in workers.running] == [False]  # Another is ready for the next try.


def test_a_crashed_worker_shows_its_last_words(panel, workers, tmp_path, monkeypatch):
    (tmp_path / "tabulate.py").write_text("raise ImportError('DLL load failed')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    workers.end_idle()
    panel.pick("source", "Demo")
    panel.click("segment")
    assert panel.text("status").endswith("ImportError: DLL load failed")
    assert panel.usable("segment")
    workers.end_idle()


@needs_data
def test_an_added_model_is_remembered_and_used_and_its_loss_is_said(host, panel, volumes, small_model, tmp_path):
    host.path_answers += [tmp_path, shutil.copytree(small_model, tmp_path / "mine")]
    panel.pick("source", "Loaded volumes")
    panel.open_sections()
    panel.click("add_model")
    assert "is not a model" in panel.text("status")
    panel.click("add_model")
    assert "Takes T1CE, FLAIR, and needs them all" in panel.text("model_details")
    assert "mine" in host.settings.value("PrepAblation/ModelFolders")
    panel.pick("volume_t2", "None")
    panel.pick("device", "CPU")

    panel.click("segment")

    assert panel["volume_lesion"].isVisible()
    assert not panel.window.findChild(QtWidgets.QLabel, "volume_WT")
    assert not panel.usable("correct_brain")
    shutil.rmtree(tmp_path / "mine")
    panel.click("back")
    assert (panel.usable("segment"), "is not a model" in panel.text("hint")) == (False, True)


def test_only_a_start_offers_to_install_and_segmenting_moves_no_package_and_takes_no_torch(host, panel, study):
    host.packaging.absent, host.packaging.user_accepts = {"torch", "monai", "nibabel"}, False
    panel.pick("patient", "Quillfeather")
    assert (panel.text("status"), "when you start" in panel.text("hint")) == ("", True)
    panel.click("segment")
    assert ("declined" in panel.text("status"), "internet" in panel.text("status")) == (True, False)
    assert host.packaging.installs == []

    host.packaging.user_accepts = True
    panel.click("segment")

    (install,) = host.packaging.installs
    assert (install["names"], panel.text("series_t1ce")) == (["nibabel"], "series 2")
    assert {f"{name}=={metadata.version(name)}" for name in ("typing_extensions", "numpy")} < set(install["held"])


def test_the_gpu_needs_torch_which_comes_first_and_through_its_extension(host, panel, monkeypatch):
    host.packaging.absent, host.packaging.user_accepts = {"torch", "monai"}, False
    panel.pick("source", "Demo")
    panel.open_sections()
    panel.pick("device", "GPU")
    with monkeypatch.context() as patch:
        patch.delitem(sys.modules, "PyTorchUtils")
        panel.click("segment")
    assert "needs the PyTorch extension" in panel.text("status")
    panel.click("segment")
    assert "PyTorch was not installed" in panel.text("status")

    host.packaging.user_accepts = True
    panel.click("segment", wait=False)

    torch, rest = host.packaging.installs
    assert (torch["names"][0][:7], rest["names"]) == ("torch>=", ["monai"])
    assert f"torch=={metadata.version('torch')}" in rest["held"]


def test_an_installed_package_that_is_too_old_is_named_and_left_alone(host, panel):
    host.packaging.too_old = {"pydantic"}
    panel.pick("source", "Demo")
    panel.click("segment")
    assert ("pip_install('pydantic>=2.7')" in panel.text("status"), host.packaging.installs) == (True, [])
