"""The Study module, for setting up, running and reading an ablation experiment."""

import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path

from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

# Installed, the package lies beside this file. In a checkout it lies in the root, which Slicer doesn't know.
if find_spec("SlicerPrepAblation") is None:
    sys.path.append(str(Path(__file__).resolve().parents[2]))

from SlicerPrepAblation.bridge import module
from SlicerPrepAblation.bridge.module import Module


class PrepAblationStudy(Module, ScriptedLoadableModule):
    TITLE = _("PrepAblation Study")
    PURPOSE = _("Shows which steps, sequences and training data matter on your own patients.")
    MANUAL_PAGE = "researcher/experiments.md#in-slicer"
    CREDIT = _("The templates follow the papers that they name.")
    ALSO_NEEDS = ("Plots", "Tables")


class PrepAblationStudyLogic(module.Logic):
    """The calls by which a script uses this module."""

    def run_study(self, study_file: Path | str, output: Path | str) -> list[dict]:
        """Run or resume an experiment, and return what `study --json` prints."""
        return self.run("study", study_file, f"--output={output}")


class PrepAblationStudyWidget(module.PanelWidget):
    LOGIC = PrepAblationStudyLogic


class PrepAblationStudyTest(module.SelfTest):
    def test_templates_are_installed(self) -> None:
        from PrepAblationStudyLib import experiment_file

        cohort = Path.home() / 'a "cohort".csv'
        for text in experiment_file.templates().values():
            experiment = tomllib.loads(experiment_file.with_cohort(text, cohort))
            self.assertEqual(Path(experiment["cohort"]), cohort)
            self.assertIn(experiment["baseline"], [arm["name"] for arm in experiment["arm"]])
