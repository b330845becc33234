"""What Reload and Test runs. It leaves the scene alone."""

import tempfile
import unittest

from SlicerPrepAblation.bridge import installation
from SlicerPrepAblation.bridge.runner import ended


def run_self_test(test: unittest.TestCase) -> None:
    installation.install_missing(installation.Needs.RESEARCH, ask=True)
    with tempfile.TemporaryDirectory() as folder:
        rows = ended(["audit", "--demo", f"--output={folder}", "--json"]).rows()
    test.assertEqual([(row["lossy_compression"], row["skull_stripped"]) for row in rows], [(False, False)] * 4)
