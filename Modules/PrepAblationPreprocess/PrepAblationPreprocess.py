"""The Preprocess module, which shows a study before and after a recipe's steps."""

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
from SlicerPrepAblation.storage import file_names


class PrepAblationPreprocess(Module, ScriptedLoadableModule):
    TITLE = _("PrepAblation Preprocess")
    PURPOSE = _("Choose and tune preprocessing steps, and compare a study before and after them.")
    MANUAL_PAGE = "researcher/preprocessing.md#in-slicer"
    CREDIT = _("The atlas is nilearn's ICBM152 2009a (Fonov et al.).")
    ALSO_NEEDS = ("Plots",)


class PrepAblationPreprocessLogic(module.Logic):
    """The calls by which a script uses this module."""

    def preprocess(self, scans: module.Scans, recipe: Path | str = "stripped") -> dict:
        """Take a case through a recipe, by its name or file. The outcome's `folder` has the processed scans."""
        return self.run_on(scans, "preprocess", f"--recipe={recipe}", "--save-before")


class PrepAblationPreprocessWidget(module.PanelWidget):
    LOGIC = PrepAblationPreprocessLogic


class PrepAblationPreprocessTest(module.SelfTest):
    def test_demo_study_is_corrected_for_bias(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            options = ["--demo", "--recipe=n4", "--spacing=3", f"--output={folder}"]
            (outcome,) = PrepAblationPreprocessLogic().run("preprocess", *options)
            self.assertEqual([step["step"] for step in outcome["steps"]], ["align", "resample", "n4", "zscore"])
            self.assertTrue((Path(outcome["folder"]) / file_names.bias_field("flair")).is_file())
