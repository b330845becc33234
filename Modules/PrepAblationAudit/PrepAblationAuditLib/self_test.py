"""What Reload and Test runs. It leaves the scene alone."""

import tempfile
import unittest

from SlicerPrepAblation.bridge import installation
from SlicerPrepAblation.bridge.runner import ended


def run_self_test(test: unittest.TestCase) -> None:
    installation.install_missing(installation.Needs.RESEARCH, ask=True)
    with tempfile.TemporaryDirectory() as folder:
        rows = ended(["audit", "--demo", f"--output={folder}", "--json"]).rows()
    test.assertEqual([row["skull_stripped"] for row in rows], [False] * 4)
    test.assertFalse(any(row["lossy_compression"] for row in rows))
