"""Takes the docs' pictures in the Slicer that `PREPABLATION_SLICER` names.

All but the README's are of synthetic data.
"""

import SimpleITK as sitk
from PIL import Image
from slicer_application.driver import started
from support.dicom_visits import save_two_visits
from support.real_data import DATA, REPOSITORY, files_of
from support.reviews import shifted, write_changed_masks
from support.small_model import write_cohort
from support.small_study import MATCHED, write_study
from support.synthetic_patients import save_synthetic_patient

from SlicerPrepAblation.cli.main import main as run
from SlicerPrepAblation.datasets.phantom import draw_phantom

OUTPUT = REPOSITORY / "Resources" / "Screenshots"
WINDOW, PANEL = (0, 80, 1600, 965), (0, 80, 480, 820)


def photograph(app, name, box=WINDOW):
    app.desktop.do("mousemove", 1590, 990)
    app.settle()
    app.desktop.photograph(path := OUTPUT / f"{name}.png")
    Image.open(path).crop(box).quantize(256, dither=Image.Dither.NONE).save(path, optimize=True)


def real_result(app):
    """A validation patient of BraTS-Africa, whose terms (CC BY 4.0) allow a picture."""
    scans = {sequence: str(path) for sequence, path in files_of(DATA / "glioma_1mm" / "BraTS-SSA-00007-000").items()}
    app.open_module("PrepAblationSegment")
    app.ask(f"[slicer.util.loadVolume(path) for path in {list(scans.values())!r}]")
    app.until("widget('segment').enabled")
    app.click("segment")
    photograph(app, "result")


def segment(app):
    save_synthetic_patient(app.home / "pacs", "Synthetic^Study", "DEMO-1")
    app.import_dicom(app.home / "pacs")
    app.open_module("PrepAblationSegment")
    app.pick("patient", "Synthetic")
    app.until("text('series_flair')")
    photograph(app, "choose", PANEL)
    app.click("segment")
    app.click("correct")
    app.press("1")
    photograph(app, "correct")
    app.click("correct")
    app.pick("shown", "each view")
    photograph(app, "sequences")


def follow(app):
    save_two_visits(app.home / "visits")
    app.import_dicom(app.home / "visits")
    app.open_module("PrepAblationFollow")
    app.pick("patient", "Visits")
    app.pick("model", "ms")
    app.click("follow")
    photograph(app, "follow")


def preprocess_and_audit(app):
    app.open_module("PrepAblationPreprocess")
    app.click("step_n4")
    app.click("run")
    app.ask("widget('summary').setText(text('summary').splitlines()[0])")  # The rest is a path of this computer.
    photograph(app, "preprocess")
    app.open_module("PrepAblationAudit")
    app.click("audit")
    photograph(app, "audit", PANEL)


def study(app):
    write_cohort(folder := app.home / "study", [f"synthetic-{n}" for n in range(8)])
    write_study(folder, {"both": "", "FLAIR alone": 'sequences = ["flair"]', "matched": MATCHED}, steps=60)
    app.open_module("PrepAblationStudy")
    app.click("choose_folder", wait=False)
    app.give_path(folder)
    app.click("run")
    app.click_row("patients", "synthetic")
    app.wait()
    photograph(app, "study")


def review(app):
    """The two sources are the synthetic study's true mask and a shifted copy."""
    phantom, folder = draw_phantom(), app.home / "synthetic"
    folder.mkdir()
    for name, image in [*phantom.scans.items(), ("seg", phantom.truth.image())]:
        sitk.WriteImage(image, folder / f"{name}.nii")
    cohort = folder / "cohort.csv"
    cohort.write_text("case,t1ce,flair,seg,labels\nsynthetic,t1ce.nii,flair.nii,seg.nii,brats2023")
    masks = write_changed_masks(cohort, folder / "shifted", lambda labels, _: shifted(labels, 3))
    sources = [f"--manual=true={cohort}", f"--automatic=shifted={masks}", "--labels=brats2023", "--no-align"]
    places = [f"--output={app.home / 'key'}", f"--share={app.home / 'reading'}"]
    run(["review", "create", str(cohort), *sources, "--rater=Rater", *places])
    app.open_module("PrepAblationReview")
    app.click("open", wait=False)
    app.give_path(app.home / "reading")
    photograph(app, "review")


if __name__ == "__main__":
    with started() as application:
        real_result(application)
    with started() as application:
        follow(application)
    with started() as application:
        for part in (segment, preprocess_and_audit, study, review):
            part(application)
