"""Shows one case of an experiment: its aligned scans, with any arm's mask and the reference's outline."""

import json
import shutil
import tempfile
from pathlib import Path

import slicer
from slicer.i18n import tr as _

from PrepAblationStudyLib.results import Results
from SlicerPrepAblation.bridge import controls, hierarchy, installation, nodes, schemes, views
from SlicerPrepAblation.bridge.current_study import StudyObserver, current
from SlicerPrepAblation.bridge.jobs import Job
from SlicerPrepAblation.bridge.runner import JobRunner
from SlicerPrepAblation.bridge.scene import Node, is_present
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.shapes import deepest_voxel
from SlicerPrepAblation.storage import file_names

_WHITE = (1.0, 1.0, 1.0)


class PatientView:
    """Holds one case in the scene at a time. A mask that has been edited stays there, with its scans."""

    def __init__(self, runner: JobRunner) -> None:
        self._runner = runner
        self._sequence = controls.combo_box("shown_sequence", _("The sequence in the views"))
        self._arm = controls.combo_box("shown_arm", _("The arm whose mask is shown"))
        self._outline = controls.check_box(
            _("Reference"), "show_reference", _("Outline the reference mask in white"), checked=True
        )
        self._name = controls.text_label("shown_case")
        for signal in (self._sequence.activated, self._arm.activated, self._outline.clicked):
            runner.on(signal, self._show)
        self.widget = controls.column(self._name, controls.row(self._sequence, self._arm, self._outline))
        self._nodes: list[Node] = []
        self._reference: Node = None
        self._state: list = []
        self.observer = StudyObserver(runner, self._follow)
        self.widget.setVisible(False)

    def open(self, results: Results, case: str) -> None:
        """Align a case's scans in a job, and then show them with its masks."""
        if not results.record["cases"][case]["masks"]:
            raise InputError(
                _("{case} failed in every arm, so it has no masks. The report gives the cause.").format(case=case)
            )
        installation.install_for("preprocess")  # Before a folder is made for the run.
        folder = Path(tempfile.mkdtemp(prefix="prepablation-"))
        recipe = [{"step": step} for step in ("align", "zscore") if step != "align" or results.record["aligns"]]
        (folder / "steps.json").write_text(json.dumps({"recipe": recipe}))

        def on_end(job: Job) -> None:
            try:
                self._load(results, *job.rows())
            finally:
                shutil.rmtree(folder, ignore_errors=True)

        cohort = [str(results.folder / results.record["cohort"]), f"--only={case}", "--scans-only"]
        options = [f"--recipe={folder / 'steps.json'}", "--save-before", f"--output={folder}"]
        self._runner.start(["preprocess", *cohort, *options], on_end, _("Opening the patient"))

    def _follow(self) -> None:
        """Show the controls only while their case is in the views."""
        self.widget.setVisible(current().scan in self._nodes)

    def forget(self) -> None:
        """Let go of the case's nodes, and hide the controls."""
        self._nodes = []
        self.widget.setVisible(False)

    def _load(self, results: Results, outcome: dict) -> None:
        self._remove_untouched()
        case, own = outcome["case"], results.record["cases"][outcome["case"]]
        volumes = {
            s: nodes.load_volume(Path(outcome["folder"]) / file_names.before(s), f"{case} {s.upper()}")
            for s in outcome["channels"]
        }
        scan = volumes[outcome["reference"]]
        masks = {
            arm: nodes.load_segmentation(results.folder / file, f"{case} {arm}", scan)
            for arm, file in own["masks"].items()
        }
        self._reference = nodes.load_outline(results.folder / own["reference"], f"{case} reference", scan, _WHITE)
        for mask in masks.values():
            _name_segments(mask, results, coloured=True)
        _name_segments(self._reference, results, coloured=False)
        self._nodes = [*volumes.values(), *masks.values(), self._reference]
        hierarchy.file_under(hierarchy.new_study_item(case), self._nodes)

        controls.fill(
            self._sequence, [(s.upper(), v.GetID()) for s, v in volumes.items()], volumes.get("flair", scan).GetID()
        )
        controls.fill(
            self._arm,
            [(arm, mask.GetID()) for arm, mask in masks.items()],
            masks[results.baseline].GetID() if results.baseline in masks else "",
        )
        self._name.setText(_("{case} is in the views:").format(case=case))
        self.widget.setVisible(True)
        views.restore_layout()  # From a table or a plot.
        self._show(reset=True)
        lesion = sum(nodes.segment_array(self._reference, one, scan) for one in nodes.segment_ids(self._reference))
        if not isinstance(lesion, int) and lesion.any():
            views.centre_on(nodes.world_position(scan, deepest_voxel(lesion > 0, scan.GetSpacing())))
        self._state = self._edit_state()

    def _edit_state(self) -> list:
        """A value that changes with any edit of a mask."""
        masks = [node for node in self._nodes if node.IsA("vtkMRMLSegmentationNode")]
        return [
            [one, mask.GetBinaryLabelmapInternalRepresentation(one).GetMTime()]
            for mask in masks
            for one in nodes.segment_ids(mask)
        ]

    def _remove_untouched(self) -> None:
        if self._nodes and all(map(is_present, self._nodes)) and self._edit_state() == self._state:
            hierarchy.remove_with_subject(self._nodes)
        self.forget()

    def _show(self, *, reset: bool = False) -> None:
        volume, mask = (slicer.mrmlScene.GetNodeByID(controls.chosen_key(box)) for box in (self._sequence, self._arm))
        if volume is None or mask is None:
            raise InputError(_("That was removed from the scene. Click the patient again."))
        views.show(volume, [mask, self._reference] if self._outline.isChecked() else [mask], reset=reset)


def _name_segments(mask: Node, results: Results, *, coloured: bool) -> None:
    known = {segment.value: segment for segment in results.scheme.segments}
    schemes.attach(mask, results.scheme)
    mask.GetDisplayNode().SetOpacity2DFill(0.25)
    for segment in map(mask.GetSegmentation().GetSegment, nodes.segment_ids(mask)):
        if ours := known.get(segment.GetLabelValue()):
            segment.SetName(ours.name)
            if coloured:
                segment.SetColor(*(value / 255 for value in ours.colour))
