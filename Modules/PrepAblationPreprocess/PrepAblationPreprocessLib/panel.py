"""The module's panel: a study, the steps to take it through, and the comparison."""

import json
from collections.abc import Collection
from pathlib import Path

from slicer.i18n import tr as _

from PrepAblationPreprocessLib.comparison import Comparison
from PrepAblationPreprocessLib.step_controls import StepControls
from SlicerPrepAblation.bridge import controls
from SlicerPrepAblation.bridge.case_panel import CasePanel
from SlicerPrepAblation.bridge.inputs import Choice
from SlicerPrepAblation.bridge.installation import Packages
from SlicerPrepAblation.bridge.parameters import Parameters
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.storage.atomic import replacing


class Panel(CasePanel):
    """The controls of PrepAblation Preprocess."""

    def __init__(self, parameters: Parameters) -> None:
        super().__init__(parameters)
        self._steps, self._comparison = StepControls(self.runner, parameters, self.update), Comparison(self.runner)
        save = self.runner.button(
            _("Save recipe…"), "save_recipe", _("Save these steps, for a cohort or an experiment"), self._save
        )
        self._options = controls.section(_("Steps"), controls.column(self._steps.widget, save))
        self.assemble(self._options, _("Preprocess"), _("Take the study through these steps"), self._comparison.widget)

    def update(self) -> None:
        self._steps.show_state()
        super().update()

    @property
    def packages(self) -> Packages:
        uses_default_atlas = "atlas" in self._steps.steps and not self._steps.atlas.path
        return Packages.RESEARCH if uses_default_atlas else Packages.SEGMENTING

    def sequences(self, choice: Choice) -> Collection[Sequence]:
        if not choice.sequences:
            raise InputError(_("Choose at least one sequence."))
        if not self._steps.steps:
            raise InputError(_("Choose at least one step."))
        if "histogram" in self._steps.steps and not self._steps.cohort.path:
            raise InputError(_("Choose a cohort for histogram matching to learn from."))
        return choice.sequences

    def command(self, folder: Path) -> list[str]:
        self._write_recipe(recipe := folder / "steps.json")
        fit_on = [f"--fit-on={self._steps.cohort.path}"] if "histogram" in self._steps.steps else []
        return ["preprocess", f"--recipe={recipe}", "--save-before", *fit_on]

    def present(self, outcome: dict, study: int) -> None:
        self._comparison.present(outcome, study)
        self._options.setProperty("collapsed", True)

    def _write_recipe(self, path: Path) -> None:
        with replacing(path) as draft:
            draft.write_text(
                json.dumps({"format_version": 1, "recipe": self._steps.recipe()}, indent=2), encoding="utf-8"
            )

    def _save(self) -> None:
        if path := controls.ask_for_file(self.widget, _("Save the recipe"), _("Recipes"), [".json"], to_save=True):
            # The dialog asked about replacing only the name that it returned.
            if path.suffix.lower() != ".json" and (path := path.with_name(f"{path.name}.json")).exists():
                raise InputError(
                    _("{name} already exists. Choose it in the dialog to replace it.").format(name=path.name)
                )
            self._write_recipe(path)
            self.runner.show_status(
                _("Saved {path}. Give it as --recipe, or as an arm's recipe in an experiment.").format(path=path)
            )
