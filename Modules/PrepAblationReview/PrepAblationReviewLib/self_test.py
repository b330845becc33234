"""What Reload and Test runs. It leaves the scene alone."""

import tempfile
import unittest
from pathlib import Path

from PrepAblationReviewLib.sitting import Sitting
from SlicerPrepAblation.review.packet import Item, Packet


def run_self_test(test: unittest.TestCase) -> None:
    items = {name: Item("0", ["flair"], {"": name}, [0, 0, 0]) for name in "12"}
    with tempfile.TemporaryDirectory() as folder:
        Packet(Path(folder), "0", "study", ["lesion"], items, {"rater": ["2", "1"]}).write()
        Sitting(Packet.read(Path(folder)), "rater").give(3, "comment")
        resumed = Sitting(Packet.read(Path(folder)), "rater")
    test.assertEqual((resumed.position, resumed.answers["2"].choice), (1, 3))
