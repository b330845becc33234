"""Every other panel's job, in the application."""

import json
import re
from pathlib import Path

from support.real_data import DATA, REPOSITORY, needs_data
from support.reviews import shifted, write_changed_masks
from support.small_model import write_cohort
from support.small_study import write_study


def layout(app):
    return app.ask("slicer.app.layoutManager().layout")


def choose(app, button, *paths):
    app.click(button, wait=False)
    for path in paths:
        app.give_path(path)
    app.wait()


def script(app, code):
    """Run code as the Python console does, and return what it leaves in `value`."""
    app.ask(f"value = None\nqt.QTimer.singleShot(0, lambda: exec({code!r}, globals()))")
    while app.ask("value is None"):
        app.until("value is not None or qt.QApplication.activeModalWidget()")
        app.wait()
    return app.ask("value")


def test_the_manuals_script_runs_and_the_other_logics_take_its_scans(app):
    (example,) = re.findall(r"```py\n(.*?)```", (REPOSITORY / "docs" / "developer" / "scripting.md").read_text(), re.S)
    assert script(app, f"{example}value = result.node.GetName()") == "Synthetic demo mask"
    assert app.ask("masks_in_views()") == ["Synthetic demo mask"]
    scans = "{name: slicer.util.getNode(f'Synthetic demo {name}') for name in ('FLAIR', 'T1CE')}"
    fused = script(app, f"value = slicer.util.getModuleLogic('PrepAblationFusion').fuse({scans})")
    prepared = script(app, f"value = slicer.util.getModuleLogic('PrepAblationPreprocess').preprocess({scans})")
    assert sorted(fused["weights"]) == ["flair", "t1ce"]
    assert (Path(prepared["folder"]) / "flair.nii.gz").is_file()


def test_the_sample_study_is_preprocessed_fused_and_audited(app):
    app.open_module("SampleData")
    app.click("Synthetic glioma")
    app.until("scans_in_views()[0]")
    before = layout(app)

    app.open_module("PrepAblationPreprocess")
    assert [app.text(f"volume_{s}") for s in ("t1", "flair")] == ["Synthetic demo T1", "Synthetic demo FLAIR"]
    app.click("step_n4")
    app.click("run")
    app.pick("shown_kind", "Bias")
    assert app.ask("scans_in_views()") == ["Synthetic demo T1CE bias field"] * 3
    assert app.ask("masks_in_views()") == ["Synthetic demo brain"]
    app.click("histograms")
    assert app.ask("slicer.app.layoutManager().plotWidget(0).isVisible()")

    app.open_module("PrepAblationFusion")
    assert layout(app) == before
    app.click("run")
    assert app.text("summary").startswith("Weights: FLAIR")
    assert (app.ask("scans_in_views()"), app.ask("masks_in_views()")) == (["Synthetic demo Fusion"] * 3, [])

    app.open_module("PrepAblationAudit")
    app.pick("volume", "Synthetic demo FLAIR")
    app.click("audit")
    assert app.ask("widget('findings').rowCount") == 1


@needs_data
def test_the_inverse_crimes_are_run_and_plotted(app):
    app.open_module("PrepAblationAudit")
    app.pick("source", "A file")
    choose(app, "choose_file", DATA / "spectra" / "raw_kspace_t1.npy")
    app.ask("widget('How processing').setProperty('collapsed', False)")
    app.settle()
    for button in ("method_modl", "method_dictionary", "padding", "crimes"):
        app.click(button)
    assert "at JPEG quality 75" in app.text("notes")
    assert app.ask("slicer.app.layoutManager().plotWidget(0).isVisible()")


def test_a_study_is_run_and_read(app, tmp_path):
    write_cohort(tmp_path, "abcd")
    write_study(tmp_path, {"both": "", "flair": 'sequences = ["flair"]'})
    app.open_module("PrepAblationStudy")
    before = layout(app)
    choose(app, "choose_folder", tmp_path)
    app.click("run")

    assert app.ask("widget('verdicts').rowCount") == 2, app.text("status")
    arguments = (str(tmp_path / "study.toml"), str(tmp_path))
    assert len(script(app, f"value = slicer.util.getModuleLogic('PrepAblationStudy').run_study{arguments!r}")) == 2
    choose(app, "save_for_paper", tmp_path)
    assert (tmp_path / "paper" / "figures" / "forest.pdf").is_file(), app.text("status")
    app.click("tables")
    assert app.ask("slicer.app.layoutManager().tableWidget(0).isVisible()")
    app.click("plot")
    assert app.ask("slicer.app.layoutManager().plotWidget(0).isVisible()")
    app.click_row("patients", "c")
    app.wait()
    assert (app.ask("masks_in_views()"), layout(app)) == (["c both", "c reference"], before)


def set_up_review(app, folder):
    cohort = write_cohort(folder, "xy", first=10)
    masks = write_changed_masks(cohort, folder / "shifted", lambda labels, _: shifted(labels, 5))
    for name in ("key", "share"):
        (folder / name).mkdir()
    app.open_module("PrepAblationReview")
    if app.usable("stop"):
        app.click("stop")
    choose(app, "cohort", cohort)
    app.pick("add_source", "cohort's own")
    app.pick("add_source", "Automatic: a folder", wait=False)
    app.give_path(masks)
    app.type_into("raters", "Script")
    if app.ask("widget('align').checked"):
        app.click("align")


def test_a_reading_study_is_made_rated_corrected_summarised_and_retrained_on(app, tmp_path, small_model):
    set_up_review(app, tmp_path)
    choose(app, "create", tmp_path / "key", tmp_path / "share")
    choose(app, "open", tmp_path / "share")
    for _ in range(4):
        app.until("widget('choice_1').enabled")
        assert app.ask("coloured_pixels('Red')") > 100
        app.press("1")
    assert "All are done" in app.text("place")
    app.click("correct")
    assert all(app.ask(f"is_in_view({name!r})") for name in ("save", "UndoButton"))
    app.press("1")
    centre = app.ask(
        "slicer.util.arrayFromVTKMatrix(slicer.util.getNode('vtkMRMLSliceNodeRed').GetSliceToRAS())[:3, 3].tolist()"
    )
    app.desktop.drag(*(app.ask(f"in_slice('Red', np.add({centre}, [{x}, 0, 0]))") for x in (0, -26)))
    app.click("save")
    assert len(list(tmp_path.glob("share/rater-1/corrections/*"))) == 1

    choose(app, "open", tmp_path / "key")
    app.click("summarise")
    assert (tmp_path / "key" / "summary" / "report.html").is_file(), app.text("status")
    app.click("Advanced")
    choose(app, "add_model", small_model)
    app.type_into("steps", "2")
    app.click("retrain")
    assert "before and" in app.text("verdict"), app.text("status")
    logic, key = "slicer.util.getModuleLogic('PrepAblationReview')", str(tmp_path / "key")
    assert len(script(app, f"value = {logic}.summarise({key!r})")["ratings"]) == 4
    app.click("adopt")
    app.open_module("PrepAblationSegment")
    app.pick("model", "tuned-")


def test_a_queue_is_made_and_given_a_cause(app, tmp_path):
    set_up_review(app, tmp_path)
    choose(app, "queue", tmp_path / "key")
    assert "the masks agree" in app.text("caption")
    app.until("widget('choice_1').enabled")
    app.click("choice_2")
    (answer,) = tmp_path.glob("key/**/answers/*.json")
    assert json.loads(answer.read_text())["choice"] == 2
