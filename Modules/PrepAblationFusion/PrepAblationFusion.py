"""The Fusion module, which combines several sequences into one map."""

import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

# Installed, the package lies beside this file. In a checkout it lies in the root, which Slicer doesn't know.
if find_spec("SlicerPrepAblation") is None:
    sys.path.append(str(Path(__file__).resolve().parents[2]))

from SlicerPrepAblation.bridge import module
from SlicerPrepAblation.bridge.module import Module


class PrepAblationFusion(Module, ScriptedLoadableModule):
    TITLE = _("PrepAblation Fusion")
    PURPOSE = _("Combines two or more sequences into one map, by their first singular vector inside the brain.")
    MANUAL_PAGE = "researcher/preprocessing.md#in-slicer"


class PrepAblationFusionLogic(module.Logic):
    """The calls by which a script uses this module."""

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
