"""One map from several sequences."""

import sys
from pathlib import Path

from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

# Installed, the package lies beside this file. In a checkout it lies in the root, which Slicer doesn't know.
_HERE = Path(__file__).resolve().parent
if not (_HERE / "SlicerPrepAblation").is_dir() and str(_HERE.parents[1]) not in sys.path:
    sys.path.append(str(_HERE.parents[1]))

from SlicerPrepAblation.bridge.panel_widget import PanelWidget


class PrepAblationFusion(ScriptedLoadableModule):
    def __init__(self, parent: object) -> None:
        super().__init__(parent)
        self.parent.title = "PrepAblation Fusion"
        self.parent.categories = ["Segmentation"]
        self.parent.contributors = ["The SlicerPrepAblation developers"]
        self.parent.helpText = (
            "Combines two or more sequences into one map, by their first singular vector inside the brain. A "
            "research tool, not a medical device."
        )
        self.parent.acknowledgementText = "Brain masks come from deepbet."


class PrepAblationFusionWidget(PanelWidget):
    PANEL = "PrepAblationFusionLib.panel"


class PrepAblationFusionTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        self.test_demo_study_is_fused()

    def test_demo_study_is_fused(self) -> None:
        from PrepAblationFusionLib.self_test import run_self_test  # noqa: PLC0415

        run_self_test(self)
        self.delayDisplay("Test passed")
