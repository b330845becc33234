"""A study before and after a recipe's steps."""

import sys
from pathlib import Path

from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

# Installed, the package lies beside this file. In a checkout it lies in the root, which Slicer doesn't know.
_HERE = Path(__file__).resolve().parent
if not (_HERE / "SlicerPrepAblation").is_dir() and str(_HERE.parents[1]) not in sys.path:
    sys.path.append(str(_HERE.parents[1]))

from SlicerPrepAblation.bridge.panel_widget import PanelWidget


class PrepAblationPreprocess(ScriptedLoadableModule):
    def __init__(self, parent: object) -> None:
        super().__init__(parent)
        self.parent.title = "PrepAblation Preprocess"
        self.parent.categories = ["Segmentation"]
        self.parent.contributors = ["The SlicerPrepAblation developers"]
        self.parent.helpText = (
            "Choose and tune preprocessing steps, and compare a study before and after them. A research tool, not"
            " a medical device."
        )
        self.parent.acknowledgementText = (
            "The default atlas is ICBM152 2009a (Fonov et al.), as nilearn ships it. Brain masks come from deepbet."
        )


class PrepAblationPreprocessWidget(PanelWidget):
    PANEL = "PrepAblationPreprocessLib.panel"


class PrepAblationPreprocessTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        self.test_demo_study_is_corrected_for_bias()

    def test_demo_study_is_corrected_for_bias(self) -> None:
        from PrepAblationPreprocessLib.self_test import run_self_test  # noqa: PLC0415

        run_self_test(self)
        self.delayDisplay("Test passed")
