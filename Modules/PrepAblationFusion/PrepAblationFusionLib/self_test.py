"""What Reload and Test runs. It leaves the scene alone."""

import tempfile
import unittest

from SlicerPrepAblation.bridge import installation
from SlicerPrepAblation.bridge.runner import ended


def run_self_test(test: unittest.TestCase) -> None:
    installation.install_missing(ask=True)
    with tempfile.TemporaryDirectory() as folder:
        (outcome,) = ended(["fuse", "--demo", f"--output={folder}", "--json"]).rows()
    test.assertGreater(min(outcome["weights"].values()), 0)
    test.assertAlmostEqual(sum(weight**2 for weight in outcome["weights"].values()), 1, places=4)
