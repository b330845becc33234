"""What Reload and Test runs. It leaves the scene alone."""

import tempfile
import unittest
from pathlib import Path

from SlicerPrepAblation.bridge import installation
from SlicerPrepAblation.bridge.runner import ended
from SlicerPrepAblation.data import file_names


def run_self_test(test: unittest.TestCase) -> None:
    installation.install_missing(ask=True)
    with tempfile.TemporaryDirectory() as folder:
        (outcome,) = ended(
            ["preprocess", "--demo", "--recipe=n4", "--spacing=3", f"--output={folder}", "--json"]
        ).rows()
        test.assertEqual([step["step"] for step in outcome["steps"]], ["align", "resample", "n4", "zscore"])
        test.assertTrue((Path(outcome["folder"]) / file_names.bias_field("flair")).is_file())
