"""Hidden earlier processing, and what it does to results."""

import sys
from pathlib import Path

from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleTest

# Installed, the package lies beside this file. In a checkout it lies in the root, which Slicer doesn't know.
_HERE = Path(__file__).resolve().parent
if not (_HERE / "SlicerPrepAblation").is_dir() and str(_HERE.parents[1]) not in sys.path:
    sys.path.append(str(_HERE.parents[1]))

from SlicerPrepAblation.bridge.panel_widget import PanelWidget


class PrepAblationAudit(ScriptedLoadableModule):
    def __init__(self, parent: object) -> None:
        super().__init__(parent)
        self.parent.title = "PrepAblation Audit"
        self.parent.categories = ["Segmentation"]
        self.parent.contributors = ["The SlicerPrepAblation developers"]
        self.parent.helpText = (
            "Looks for zero-padding, lossy compression and other earlier processing in a volume or a cohort, and shows "
            "how they flatter reconstruction. A research tool, not a medical device."
        )
        self.parent.acknowledgementText = "The experiments are those of Shimron et al. (PNAS 2022)."


class PrepAblationAuditWidget(PanelWidget):
    PANEL = "PrepAblationAuditLib.panel"


class PrepAblationAuditTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        self.test_demo_study_is_audited()

    def test_demo_study_is_audited(self) -> None:
        from PrepAblationAuditLib.self_test import run_self_test  # noqa: PLC0415

        run_self_test(self)
        self.delayDisplay("Test passed")
