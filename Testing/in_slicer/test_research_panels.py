"""The Preprocess, Fusion, Study and Audit panels, and the Segment panel's other kinds of model."""

import json
from pathlib import Path

import numpy as np
import pandas
import pytest
import SimpleITK as sitk
import slicer
from PIL import Image
from support.images import voxels_of
from support.real_data import DATA, SMALL_CASE, needs_data
from support.small_model import write_cohort
from support.small_study import write_study

from SlicerPrepAblation.core.choices import RECIPES
from SlicerPrepAblation.preprocessing.named_recipes import find_recipe


def in_the_views():
    return slicer.mrmlScene.GetNodeByID(
        slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")[0].GetBackgroundVolumeID()
    )


def visible_masks():
    return [node for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode") if node.GetDisplayVisibility()]


def shown_chart():
    return slicer.mrmlScene.GetNodeByID(slicer.app.applicationLogic().GetSelectionNode().GetActivePlotChartID())


def test_the_preprocess_panel_saves_each_named_recipe_as_the_command_line_has_it(host, open_panel, tmp_path):
    panel = open_panel("Preprocess")
    for name in RECIPES:
        panel["recipe"].setCurrentText(name)
        panel["recipe"].activated.emit(0)
        host.path_answers.append(tmp_path / name)
        panel.click("save_recipe", wait=False)
        assert find_recipe(str(tmp_path / f"{name}.json")) == find_recipe(name)
    for step in ("unpad", "atlas", "resize", "n4", "susan", "crop", "histogram"):
        panel.click(f"step_{step}", wait=False)
    host.path_answers.append(tmp_path / "all.json")
    panel.click("save_recipe")
    assert (len(find_recipe(str(tmp_path / "all.json"))), panel.text("recipe")) == (11, "Your own")
    panel.pick("source", "Demo")
    assert (panel.usable("run"), "Choose a cohort" in panel.text("hint")) == (False, True)


@needs_data
def test_the_preprocess_panel_gives_the_command_lines_voxels_and_shows_each_thing(
    open_panel, volumes, tmp_path, prepablation
):
    for sequence in ("t1", "t2"):
        slicer.mrmlScene.RemoveNode(volumes[sequence])
    panel = open_panel("Preprocess")
    panel.pick("source", "Loaded volumes")
    panel.click("step_n4")
    panel["resample_spacing_mm"].setValue(3)
    panel["n4_levels"].setValue(2)

    panel.click("run")

    (recipe,) = tmp_path.glob("Documents/**/steps.json")
    named = [word for s in ("t1ce", "flair") for word in (f"--{s}", SMALL_CASE / f"{s}.nii.gz")]
    prepablation("preprocess", *named, "--case", "same", "--recipe", recipe, "--output", tmp_path / "direct")
    assert in_the_views().GetSpacing() == (3, 3, 3)
    assert (
        np.abs(
            slicer.util.arrayFromVolume(in_the_views()) - voxels_of(tmp_path / "direct" / "same" / "t1ce.nii.gz")
        ).max()
        < 0.02
    )
    assert [mask.GetName()[-5:] for mask in visible_masks()] == ["brain"]
    panel.pick("shown_sequence", "FLAIR")
    panel.pick("shown_kind", "Before")
    assert slicer.util.arrayFromVolume(in_the_views()).max() > 100
    panel.pick("shown_kind", "Bias")
    assert np.median(slicer.util.arrayFromVolume(in_the_views())) == pytest.approx(1, abs=0.2)
    panel.click("show_brain")
    panel.click("histograms")
    assert (visible_masks(), shown_chart().GetNumberOfPlotSeriesNodes()) == ([], 2)
    slicer.mrmlScene.Clear(0)
    assert not panel.usable("histograms")


@needs_data
def test_the_fusion_panel_shows_the_command_lines_map_and_weights(open_panel, volumes, tmp_path, prepablation):
    panel = open_panel("Fusion")
    panel.pick("source", "Loaded volumes")
    panel.click("fuse_t1ce")
    assert "at least two" in panel.text("hint")
    panel.click("fuse_t1ce")

    panel.click("run")

    (row,) = prepablation("fuse", SMALL_CASE, "--output", tmp_path / "direct", "--json").rows
    assert f"FLAIR {row['weights']['flair']:.3f}" in panel.text("summary")
    assert f"{row['explained_variance']:.1%}" in panel.text("summary")
    assert (
        np.abs(slicer.util.arrayFromVolume(in_the_views()) - voxels_of(f"{row['folder']}/fusion.nii.gz")).max() < 1e-3
    )
    panel.pick("shown", "FLAIR")
    assert in_the_views().GetName().endswith("FLAIR")


def test_a_study_is_set_up_cancelled_resumed_and_read(host, open_panel, workers, tmp_path, monkeypatch):
    def send_for_one_process(worker, arguments, job_folder, send=workers.Worker.send):
        """A pool's processes would each load torch. The tests of the worker have one that needs none."""
        send(worker, [*arguments, *["--workers=1"] * (arguments[0] != "compare")], job_folder)

    monkeypatch.setattr(workers.Worker, "send", send_for_one_process)
    (folder := tmp_path / "my study").mkdir()
    cohort = write_cohort(tmp_path, ["a", "=b", "c", "d"])
    panel = open_panel("Study")
    panel.pick("template", "by grade")
    assert (panel.usable("run"), "HGG only" in panel["study_text"].toPlainText()) == (False, True)
    arms, own = {"both": "", "flair": 'sequences = ["flair"]'}, 'segments = {cyst = {value = 1, name = "A cyst"}}'
    panel["study_text"].setPlainText(write_study(tmp_path, arms, f'labels = "1=cyst"\n{own}').read_text())
    host.path_answers += [folder, cohort]
    panel.click("choose_folder")
    panel.click("choose_cohort")

    panel.click("run", wait=False)
    panel.wait(until=lambda: "8 of 8 runs are to do" in panel.text("expected"))
    panel.click("cancel")
    assert (panel.text("run"), "Finished work is kept" in panel.text("status")) == ("Resume", True)
    panel.click("run")

    comparison, scores = (pandas.read_csv(folder / name) for name in ("tables/comparison.csv", "scores.csv"))
    assert [(row[0], row[2], row[4]) for row in panel.rows("verdicts")] == [
        (row.arm, f"{row['mean']:.3f}", row.verdict) for _, row in comparison.iterrows()
    ]
    panel.click("tables")
    table = slicer.mrmlScene.GetNodeByID(slicer.app.applicationLogic().GetSelectionNode().GetActiveTableID())
    assert slicer.util.arrayFromTableColumn(table, "mean").tolist() == pytest.approx(comparison["mean"].tolist())
    panel.click("plot")
    plotted = slicer.util.arrayFromTableColumn(shown_chart().GetNthPlotSeriesNode(0).GetTableNode(), "y")
    assert plotted.tolist() == scores.query("arm == 'flair'").dice.tolist()

    host.path_answers.append(folder)
    panel.click("save_for_paper")
    panel.click("methods")
    panel.wait(until=lambda: {str(folder / "paper"), str(folder / "methods.txt")} <= set(host.opened_files))
    assert (folder / "paper" / "figures" / "forest.pdf").is_file()

    again = open_panel("Study")
    assert again.usable("patients")  # The parameter node has the folder.
    again.open_sections()
    host.path_answers.append(folder)
    again.click("choose_folder")
    cases = [row[0] for row in again.rows("patients")]
    again.click_row("patients", cases.index("=b"))
    again.pick("shown_arm", "flair")
    mask, reference = visible_masks()
    assert (in_the_views().GetName(), mask.GetName(), reference.GetName()) == ("=b FLAIR", "=b flair", "=b reference")
    (lesion,) = mask.GetSegmentation().GetSegmentIDs()
    assert mask.GetSegmentation().GetSegment(lesion).GetName() == "A cyst"
    shown = slicer.util.arrayFromSegmentBinaryLabelmap(mask, lesion, in_the_views())
    saved = sitk.DICOMOrient(sitk.ReadImage(folder / "masks" / "=b" / "arm-flair.nii.gz"), "LPS")
    assert np.array_equal(shown, sitk.GetArrayFromImage(saved))

    slicer.util.updateSegmentBinaryLabelmapFromArray(1 - shown, mask, lesion, in_the_views())
    for case in ("a", "c"):
        again.click_row("patients", cases.index(case))
    owners = {node.GetName().split()[0] for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode")}
    assert (owners, {node.GetName()[0] for node in visible_masks()}) == ({"=b", "c"}, {"c"})


@needs_data
def test_torchscript_runs_from_the_segment_panel_but_a_scene_cannot_name_one(
    host, panel, volumes, tmp_path, prepablation, small_result
):
    prepablation("models", "export", "glioma", "--output", tmp_path / "glioma.ts")
    host.path_answers.append(tmp_path / "glioma.ts")
    panel.pick("source", "Loaded volumes")
    panel.open_sections()
    panel.click("add_torchscript")

    panel.click("segment")

    eager = json.loads((small_result / "result.json").read_text())["volumes_ml"]["WT"]
    assert float(panel.text("volume_WT").split()[0]) == pytest.approx(eager, rel=0.005)
    host.settings.clear()
    panel.click("correct_brain")
    panel.click("correct")
    panel.click("rerun")
    assert "that you haven't added" in panel.text("status")


@needs_data
def test_the_audit_panel_examines_a_volume_a_database_and_raw_kspace(host, open_panel):
    host.import_dicom(DATA / "dicom" / "nema_slice_MR4" / "JPLY")
    slicer.modules.volumes.logic().AddArchetypeVolume(str(DATA / "spectra" / "padded_2x_t1.nii.gz"), "Quillfeather", 0)
    panel = open_panel("Audit")
    assert (panel.usable("audit"), panel.text("hint")) == (False, "Choose a volume.")
    panel.pick("volume", "Quillfeather")

    panel.click("audit")

    ((case, _, padding, lossy, *_),) = panel.rows("findings")
    assert (case, padding[:5], lossy, "The step 'unpad'" in panel.text("notes")) == ("volume", "? x 2", "no sign", True)
    panel.click("picture")
    panel.wait(until=lambda: host.opened_files)
    assert Image.open(host.opened_files[0]).format == "PNG"
    panel.pick("source", "DICOM")
    panel.pick("patient", "All")
    panel.click("audit")
    assert "The header shows JPEG" in panel.text("evidence")

    panel.pick("source", "A file")
    host.path_answers.append(DATA / "spectra" / "raw_kspace_t1.npy")
    panel.open_sections()
    for button in ("choose_file", "method_modl", "method_dictionary", "padding", "crimes", "report"):
        panel.click(button)
    panel.wait(until=lambda: host.opened_files[1:])
    scores = pandas.read_csv(Path(host.opened_files[1]).with_name("scores.csv"))
    plotted = slicer.util.arrayFromTableColumn(shown_chart().GetNthPlotSeriesNode(0).GetTableNode(), "y")
    assert (plotted.tolist(), "at JPEG quality 75" in panel.text("notes")) == (scores.nrmse.tolist(), True)


@pytest.mark.parametrize("name", ["Preprocess", "Fusion", "Study", "Review", "Audit"])
def test_each_modules_self_test_passes_and_adds_nothing_to_the_scene(open_panel, name):
    (panel := open_panel(name)).wait()
    module, before = panel.module, slicer.mrmlScene.GetNumberOfNodes()
    getattr(module, f"PrepAblation{name}Test")().runTest()
    assert slicer.mrmlScene.GetNumberOfNodes() == before
