"""From a study to a mask, and from there to a corrected and exported one."""

import sys
from pathlib import Path

from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

# Installed, the package lies beside this file. In a checkout it lies in the root, which Slicer doesn't know.
_HERE = Path(__file__).resolve().parent
if not (_HERE / "SlicerPrepAblation").is_dir() and str(_HERE.parents[1]) not in sys.path:
    sys.path.append(str(_HERE.parents[1]))

from SlicerPrepAblation.bridge.panel_widget import PanelWidget


class PrepAblationSegment(ScriptedLoadableModule):
    def __init__(self, parent: object) -> None:
        super().__init__(parent)
        self.parent.title = "PrepAblation Segment"
        self.parent.categories = ["Segmentation"]
        self.parent.contributors = ["The SlicerPrepAblation developers"]
        self.parent.helpText = (
            "Segments a glioma in a brain-MRI study. Choose a patient, press Segment, then Correct. "
            "A research tool, not a medical device: check every mask."
        )
        self.parent.acknowledgementText = "Each model's card credits its training data. Brain masks come from deepbet."


class PrepAblationSegmentWidget(PanelWidget):
    PANEL = "PrepAblationSegmentLib.panel"


class PrepAblationSegmentTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        self.test_demo_study_is_segmented_corrected_and_exported()

    def test_demo_study_is_segmented_corrected_and_exported(self) -> None:
        from PrepAblationSegmentLib.self_test import run_self_test  # noqa: PLC0415

        self.delayDisplay("Segmenting the demo study")
        run_self_test(self)
        self.delayDisplay("Test passed")
