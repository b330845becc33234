"""The Review module, for rating masks blind, correcting them, and retraining on them."""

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


class PrepAblationReview(Module, ScriptedLoadableModule):
    TITLE = _("PrepAblation Review")
    PURPOSE = _("Rate masks without knowing who made them, correct them, and fine-tune a model on the result.")
    MANUAL_PAGE = "researcher/review.md"
    CREDIT = _("The queue of disagreements follows Rebsamen et al. (2019).")


class PrepAblationReviewLogic(module.Logic):
    """The calls by which a script uses this module."""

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
        from PrepAblationReviewLib.rating_session import RatingSession
        from SlicerPrepAblation.research.reader_study.packet import Item, Packet

        items = {name: Item("0", ["flair"], {"": name}, [0, 0, 0]) for name in "12"}
        with tempfile.TemporaryDirectory() as folder:
            Packet(Path(folder), "0", "study", ["lesion"], items, {"rater": ["2", "1"]}).write()
            RatingSession(Packet.read(Path(folder)), "rater").record_answer(3, "comment")
            resumed = RatingSession(Packet.read(Path(folder)), "rater")
        self.assertEqual((resumed.position, resumed.answers["2"].choice), (1, 3))
