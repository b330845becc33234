"""Draws the docs' pictures of the panel, in the test host and on the synthetic study: `python screenshots.py`."""

import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import slicer
from PySide6 import QtGui
from slicer_host.application import Host
from slicer_host.driver import Driver
from slicer_host.rendering import render_view
from support.dicom_files import PROTOCOLS, make_series, save_series
from support.real_data import REPOSITORY
from support.reviews import shifted, write_changed_masks
from support.small_model import write_cohort
from support.small_study import MATCHED, write_study

from SlicerPrepAblation.cli.main import main as run
from SlicerPrepAblation.data.grid import Grid
from SlicerPrepAblation.data.phantom import draw_phantom

SIDE = 300


def save_screenshot(host, panel, path, *, with_views=True, height=540):
    panel.window.resize(480, height)
    panel.wait()
    widgets = panel.window.grab().toImage()
    width, height = widgets.width() + 2 * SIDE * with_views, max(widgets.height(), 2 * SIDE * with_views)
    picture = QtGui.QImage(width, height, QtGui.QImage.Format_RGB888)
    picture.fill(panel.window.palette().window().color())
    with QtGui.QPainter(picture) as painter:
        painter.drawImage(0, 0, widgets)
        for n, orientation in enumerate(host.views if with_views else ()):
            painter.drawImage(widgets.width() + n % 2 * SIDE, n // 2 * SIDE, render_view(host, orientation, SIDE))
    picture.save(str(path))


def main(home, output):
    host = Host(home)
    for number, (sequence, image) in enumerate(draw_phantom().scans.items(), 1):
        tags = {"PatientName": "Synthetic^Study", "StudyDescription": "Brain", "SeriesDescription": sequence.name}
        voxels = np.asarray(sitk.GetArrayFromImage(image).T)
        save_series(
            home / "pacs", make_series(number, voxels, Grid.of(image).ijk_to_ras, **tags, **PROTOCOLS[sequence])
        )
    host.import_dicom(home / "pacs")
    panel = Driver(REPOSITORY / "Modules" / "PrepAblationSegment", "PrepAblationSegment")
    panel.pick("patient", "Synthetic")
    panel["results_folder"].setText("Documents/PrepAblation")
    save_screenshot(host, panel, output / "choose.png", with_views=False)
    panel.click("segment")
    panel.click("correct")
    save_screenshot(host, panel, output / "correct.png")
    node = panel["editor"].logic.GetSegmentationNode()
    reference = node.GetNodeReference("PrepAblation.t1ce")
    front = np.indices(slicer.util.arrayFromVolume(reference).shape)[1] < 55
    panel["editor"].stroke("oedema", front, reference, erase=True)
    panel.wait()
    host.path_answers.append(home)
    panel.click("export")
    panel["status"].setText(panel.text("status").replace(str(home), "Documents"))
    save_screenshot(host, panel, output / "export.png", with_views=False)
    panel.close()
    preprocess(host, output)
    study(host, home, output)
    audit(host, output)
    review(host, home, output)


def preprocess(host, output):
    slicer.mrmlScene.Clear(0)
    panel = Driver(REPOSITORY / "Modules" / "PrepAblationPreprocess", "PrepAblationPreprocess")
    panel.pick("source", "Demo")
    panel.click("step_n4")
    panel.click("run")
    panel["summary"].setText(panel.text("summary").partition("\n")[0])
    save_screenshot(host, panel, output / "preprocess.png")
    panel.close()


def study(host, home, output):
    write_cohort(home, [f"synthetic-{n}" for n in range(8)])
    write_study(home, {"both": "", "FLAIR alone": 'sequences = ["flair"]', "matched": MATCHED}, steps=60)
    panel = Driver(REPOSITORY / "Modules" / "PrepAblationStudy", "PrepAblationStudy")
    host.path_answers.append(home)
    panel.click("choose_folder")
    panel.click("run")
    panel.click_row("patients", 0)
    save_screenshot(host, panel, output / "study.png", height=860)
    panel.close()


def audit(host, output):
    panel = Driver(REPOSITORY / "Modules" / "PrepAblationAudit", "PrepAblationAudit")
    panel.pick("source", "DICOM")
    panel.click("audit")
    save_screenshot(host, panel, output / "audit.png", with_views=False, height=860)
    panel.close()


def review(host, home, output):
    """The two sources are the synthetic study's true mask and a shifted copy."""
    slicer.mrmlScene.Clear(0)
    phantom, folder = draw_phantom(), home / "synthetic"
    folder.mkdir()
    for sequence, image in phantom.scans.items():
        sitk.WriteImage(image, folder / f"{sequence}.nii")
    sitk.WriteImage(phantom.truth.image(), folder / "seg.nii")
    (cohort := folder / "cohort.csv").write_text(
        "case,t1ce,flair,seg,labels\nsynthetic,t1ce.nii,flair.nii,seg.nii,brats2023"
    )
    masks = write_changed_masks(cohort, folder / "shifted", lambda labels, _: shifted(labels, 3))
    sources = [
        str(cohort),
        f"--manual=true={cohort}",
        f"--automatic=shifted={masks}",
        "--labels=brats2023",
        "--no-align",
    ]
    run(["review", "create", *sources, "--rater=Rater", f"--output={home / 'key'}", f"--share={home / 'reading'}"])
    panel = Driver(REPOSITORY / "Modules" / "PrepAblationReview", "PrepAblationReview")
    host.path_answers.append(home / "reading")
    panel.click("open")
    save_screenshot(host, panel, output / "review.png")
    panel.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), REPOSITORY / "Resources" / "Screenshots")
