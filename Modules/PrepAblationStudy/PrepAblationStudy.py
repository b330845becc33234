"""Setting up, running and reading an ablation study."""

import sys
from pathlib import Path

from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

# Installed, the package lies beside this file. In a checkout it lies in the root, which Slicer doesn't know.
_HERE = Path(__file__).resolve().parent
if not (_HERE / "SlicerPrepAblation").is_dir() and str(_HERE.parents[1]) not in sys.path:
    sys.path.append(str(_HERE.parents[1]))

from SlicerPrepAblation.bridge.panel_widget import PanelWidget


class PrepAblationStudy(ScriptedLoadableModule):
    def __init__(self, parent: object) -> None:
        super().__init__(parent)
        self.parent.title = "PrepAblation Study"
        self.parent.categories = ["Segmentation"]
        self.parent.contributors = ["The SlicerPrepAblation developers"]
        self.parent.helpText = (
            "Shows which steps, sequences and training data matter on your own patients. Choose a template, a "
            "cohort and a folder, and press Run. A research tool, not a medical device."
        )
        self.parent.acknowledgementText = "The templates follow the papers that they name."


class PrepAblationStudyWidget(PanelWidget):
    PANEL = "PrepAblationStudyLib.panel"


class PrepAblationStudyTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        self.test_templates_are_installed()

    def test_templates_are_installed(self) -> None:
        from PrepAblationStudyLib.self_test import run_self_test  # noqa: PLC0415

        run_self_test(self)
        self.delayDisplay("Test passed")
