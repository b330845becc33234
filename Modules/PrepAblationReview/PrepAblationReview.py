"""Rating masks blind, correcting them, and retraining on them."""

import sys
from pathlib import Path

from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

# Installed, the package lies beside this file. In a checkout it lies in the root, which Slicer doesn't know.
_HERE = Path(__file__).resolve().parent
if not (_HERE / "SlicerPrepAblation").is_dir() and str(_HERE.parents[1]) not in sys.path:
    sys.path.append(str(_HERE.parents[1]))

from SlicerPrepAblation.bridge.panel_widget import PanelWidget


class PrepAblationReview(ScriptedLoadableModule):
    def __init__(self, parent: object) -> None:
        super().__init__(parent)
        self.parent.title = "PrepAblation Review"
        self.parent.categories = ["Segmentation"]
        self.parent.contributors = ["The SlicerPrepAblation developers"]
        self.parent.helpText = (
            "Rate masks without knowing who made them, correct them, and fine-tune a model on the result. To rate, "
            "press Open and choose the folder that you were given. A research tool, not a medical device."
        )
        self.parent.acknowledgementText = "The queue of disagreements follows Rebsamen et al. (2019)."


class PrepAblationReviewWidget(PanelWidget):
    PANEL = "PrepAblationReviewLib.panel"


class PrepAblationReviewTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        self.test_a_rating_is_kept()

    def test_a_rating_is_kept(self) -> None:
        from PrepAblationReviewLib.self_test import run_self_test  # noqa: PLC0415

        run_self_test(self)
        self.delayDisplay("Test passed")
