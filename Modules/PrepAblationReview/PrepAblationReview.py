"""Rating masks blind, correcting them, and retraining on them."""

import sys
import tempfile
from pathlib import Path

from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

# Installed, the package lies beside this file. In a checkout it lies in the root, which Slicer doesn't know.
_HERE = Path(__file__).resolve().parent
if not (_HERE / "SlicerPrepAblation").is_dir() and str(_HERE.parents[1]) not in sys.path:
    sys.path.append(str(_HERE.parents[1]))

from SlicerPrepAblation.bridge import module
from SlicerPrepAblation.bridge.module import Module


class PrepAblationReview(Module, ScriptedLoadableModule):
    def __init__(self, parent: object) -> None:
        super().__init__(parent)
        self.describe(
            _("PrepAblation Review"),
            _("Rate masks without knowing who made them, correct them, and fine-tune a model on the result."),
            section="review",
            credit=_("The queue of disagreements follows Rebsamen et al. (2019)."),
        )


class PrepAblationReviewLogic(module.Logic):
    def summarise(self, key_folder: Path | str) -> dict:
        """Unblind the ratings so far, or count a queue's causes."""
        return self.run("review", "summary", key_folder)[0]

    def retrain(self, key_folder: Path | str, model: Path | str) -> dict:
        """Fine-tune a model on the accepted and corrected masks, and compare it with the one that it started from."""
        return self.run("review", "retrain", key_folder, f"--from={model}")[0]


class PrepAblationReviewWidget(module.PanelWidget):
    LOGIC = PrepAblationReviewLogic


class PrepAblationReviewTest(module.SelfTest):
    def test_a_rating_is_kept(self) -> None:
        from PrepAblationReviewLib.sitting import Sitting
        from SlicerPrepAblation.research.reader_study.packet import Item, Packet

        items = {name: Item("0", ["flair"], {"": name}, [0, 0, 0]) for name in "12"}
        with tempfile.TemporaryDirectory() as folder:
            Packet(Path(folder), "0", "study", ["lesion"], items, {"rater": ["2", "1"]}).write()
            Sitting(Packet.read(Path(folder)), "rater").give(3, "comment")
            resumed = Sitting(Packet.read(Path(folder)), "rater")
        self.assertEqual((resumed.position, resumed.answers["2"].choice), (1, 3))
