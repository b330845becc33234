"""The module's panel: a study, the sequences to fuse, and the map with its weights."""

from collections.abc import Collection
from pathlib import Path

import slicer
from slicer.i18n import tr as _

from SlicerPrepAblation.bridge import controls, hierarchy, nodes, views
from SlicerPrepAblation.bridge.case_panel import CasePanel
from SlicerPrepAblation.bridge.file_chooser import fitting_cohort_chooser
from SlicerPrepAblation.bridge.inputs import Choice
from SlicerPrepAblation.bridge.parameters import Parameters
from SlicerPrepAblation.core.choices import FUSION_METHODS
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.sequences import Sequence, listed
from SlicerPrepAblation.storage import file_names

# The first sequence's weight is the one that is always positive.
_ORDER = (Sequence.FLAIR, Sequence.T1CE, Sequence.T1, Sequence.T2)


class Panel(CasePanel):
    """The controls of PrepAblation Fusion."""

    def __init__(self, parameters: Parameters) -> None:
        super().__init__(parameters)
        self._boxes = {
            s: controls.check_box(
                s.name, f"fuse_{s}", _("Fuse the {name}").format(name=s.name), checked=s in _ORDER[:2]
            )
            for s in _ORDER
        }
        self._method, self._meaning = (
            controls.combo_box("method", _("How the weights are found")),
            controls.text_label("meaning"),
        )
        controls.fill(self._method, [(name, name) for name in FUSION_METHODS])
        self._cohort = fitting_cohort_chooser(self.runner, self.update)
        for signal in (self._method.activated, *(box.clicked for box in self._boxes.values())):
            self.runner.on(signal, self.update)
        parameters.keep_combo(self._method)
        for box in self._boxes.values():
            parameters.keep_check(box)
        options, layout = controls.form()
        layout.addRow(_("Sequences:"), controls.row(*self._boxes.values()))
        layout.addRow(_("Method:"), controls.row(self._method, self._cohort.widget, stretch_first=True))
        layout.addRow(self._meaning)

        self._shown, self._summary = (
            controls.combo_box("shown", _("The volume in the views")),
            controls.text_label("summary"),
        )
        self.runner.on(self._shown.activated, self._show)
        result, layout = controls.form()
        layout.addRow(_("Show:"), self._shown)
        layout.addRow(self._summary)
        self.assemble(
            controls.section(_("Fusion"), options), _("Fuse"), _("Align the sequences and combine them"), result
        )

    @property
    def _chosen(self) -> list[Sequence]:
        return [sequence for sequence, box in self._boxes.items() if box.isChecked()]

    @property
    def _is_fitted(self) -> bool:
        return controls.chosen_key(self._method) == "fitted"

    def update(self) -> None:
        meaning = FUSION_METHODS[controls.chosen_key(self._method)]
        self._meaning.setText(f"{meaning[0].upper()}{meaning[1:]}.")
        self._cohort.widget.setVisible(self._is_fitted)
        super().update()

    def sequences(self, choice: Choice) -> Collection[Sequence]:
        if len(self._chosen) < 2:
            raise InputError(_("Tick at least two sequences to fuse."))
        if missing := [sequence for sequence in self._chosen if sequence not in choice.sequences]:
            raise InputError(_("Choose the {missing}, or fuse other sequences.").format(missing=listed(missing)))
        if self._is_fitted and not self._cohort.path:
            raise InputError(_("Choose a cohort to fit the weights on."))
        return self._chosen

    def command(self, folder: Path) -> list[str]:
        method = [f"--method={controls.chosen_key(self._method)}", *[f"--fit-on={self._cohort.path}"] * self._is_fitted]
        return ["fuse", "--sequences", *map(str, self._chosen), *method, "--save-aligned"]

    def present(self, outcome: dict, study: int) -> None:
        files = {"Fusion": file_names.processed("fusion")} | {
            s.upper(): file_names.aligned_scan(s) for s in outcome["weights"]
        }
        volumes = {
            name: nodes.load_volume(Path(outcome["folder"]) / file, f"{hierarchy.node_prefix(study)} {name}")
            for name, file in files.items()
        }
        hierarchy.file_under(study, list(volumes.values()))
        controls.fill(self._shown, [(name, volume.GetID()) for name, volume in volumes.items()])
        about = ", about zero rather than the mean" if outcome["method"] == "uncentred" else ""
        self._summary.setText(
            _(
                "Weights: {items}.\nExplained variance: {explained_variance:.1%}{about}.\nSingular values: "
                "{singular_values}.\nThe files are in {folder}"
            ).format(
                items=", ".join((f"{s.upper()} {weight:.3f}" for s, weight in outcome["weights"].items())),
                explained_variance=outcome["explained_variance"],
                about=about,
                singular_values=", ".join(f"{value:.3f}" for value in outcome["singular_values"]),
                folder=outcome["folder"],
            )
        )
        self._show(reset=True)

    def _show(self, *, reset: bool = False) -> None:
        if (volume := slicer.mrmlScene.GetNodeByID(controls.chosen_key(self._shown))) is None:
            raise InputError(_("That volume was removed from the scene. Fuse again to get it back."))
        views.show(volume, reset=reset)
