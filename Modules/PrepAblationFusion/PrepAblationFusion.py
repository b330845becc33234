"""One map from several sequences."""

import sys
import tempfile
from pathlib import Path

from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

# Installed, the package lies beside this file. In a checkout it lies in the root, which Slicer doesn't know.
_HERE = Path(__file__).resolve().parent
if not (_HERE / "SlicerPrepAblation").is_dir() and str(_HERE.parents[1]) not in sys.path:
    sys.path.append(str(_HERE.parents[1]))

from SlicerPrepAblation.bridge import installation, module
from SlicerPrepAblation.bridge.module import Module


class PrepAblationFusion(Module, ScriptedLoadableModule):
    def __init__(self, parent: object) -> None:
        super().__init__(parent)
        self.describe(
            _("PrepAblation Fusion"),
            _("Combines two or more sequences into one map, by their first singular vector inside the brain."),
            section="fusion",
            credit=_("Brain masks come from deepbet."),
        )


class PrepAblationFusionLogic(module.Logic):
    NEEDS = installation.Needs.SEGMENTING

    def fuse(self, scans: module.Scans, sequences: tuple[str, ...] = ("flair", "t1ce"), method: str = "") -> dict:
        """Combine a case's sequences. The outcome has the `weights`, and its `folder` has the map."""
        return self.run_on(scans, "fuse", "--sequences", *sequences, *[f"--method={method}"] * bool(method))


class PrepAblationFusionWidget(module.PanelWidget):
    LOGIC = PrepAblationFusionLogic


class PrepAblationFusionTest(module.SelfTest):
    def test_demo_study_is_fused(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            (outcome,) = PrepAblationFusionLogic().run("fuse", "--demo", f"--output={folder}")
        self.assertGreater(min(outcome["weights"].values()), 0)
        self.assertAlmostEqual(sum(weight**2 for weight in outcome["weights"].values()), 1, places=4)
