"""Setting up, running and reading an ablation study."""

import sys
import tomllib
from pathlib import Path

from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

# Installed, the package lies beside this file. In a checkout it lies in the root, which Slicer doesn't know.
_HERE = Path(__file__).resolve().parent
if not (_HERE / "SlicerPrepAblation").is_dir() and str(_HERE.parents[1]) not in sys.path:
    sys.path.append(str(_HERE.parents[1]))

from SlicerPrepAblation.bridge import module
from SlicerPrepAblation.bridge.module import Module


class PrepAblationStudy(Module, ScriptedLoadableModule):
    def __init__(self, parent: object) -> None:
        super().__init__(parent)
        self.describe(
            _("PrepAblation Study"),
            _("Shows which steps, sequences and training data matter on your own patients."),
            section="study",
            credit=_("The templates follow the papers that they name."),
            also_needs=["Plots", "Tables"],
        )


class PrepAblationStudyLogic(module.Logic):
    def run_study(self, study_file: Path | str, output: Path | str) -> list[dict]:
        """Run or resume a study, and return what `study --json` prints."""
        return self.run("study", study_file, f"--output={output}")


class PrepAblationStudyWidget(module.PanelWidget):
    LOGIC = PrepAblationStudyLogic


class PrepAblationStudyTest(module.SelfTest):
    def test_templates_are_installed(self) -> None:
        from PrepAblationStudyLib import study_file

        cohort = Path.home() / 'a "cohort".csv'
        for text in study_file.templates().values():
            study = tomllib.loads(study_file.with_cohort(text, cohort))
            self.assertEqual(Path(study["cohort"]), cohort)
            self.assertIn(study["baseline"], [arm["name"] for arm in study["arm"]])
