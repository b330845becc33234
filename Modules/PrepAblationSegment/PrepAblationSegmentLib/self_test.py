"""What Reload and Test runs. It leaves the scene's other nodes alone, and removes its own."""

import tempfile
import unittest
from pathlib import Path

from PrepAblationSegmentLib import saving
from PrepAblationSegmentLib.runs import Run
from SlicerPrepAblation.bridge import hierarchy, installation
from SlicerPrepAblation.bridge.inputs import DemoChoice
from SlicerPrepAblation.bridge.runner import ended
from SlicerPrepAblation.data import file_names
from SlicerPrepAblation.data.labels import ENHANCING, Region
from SlicerPrepAblation.models.locations import DEFAULT_MODEL


def run_self_test(test: unittest.TestCase) -> None:
    installation.install_missing(ask=True)
    with tempfile.TemporaryDirectory() as scratch:
        run = Run.of(DemoChoice(), DEFAULT_MODEL, "auto", Path(scratch) / "run")
        result = run.finish(ended(run.arguments))
        try:
            automatic = result.mask()
            enhancing = automatic.labels == ENHANCING.value
            test.assertAlmostEqual(enhancing.sum() * automatic.grid.voxel_ml, 16, delta=8, msg="enhancing tumour, mL")

            result.erase(enhancing)
            save = saving.Saving.of(result)
            record = save.finish(ended(save.arguments))
            test.assertEqual(record["voxels_removed"][Region.ET], enhancing.sum())
            test.assertTrue((saving.export(result, Path(scratch)) / file_names.REPORT).is_file())
        finally:
            hierarchy.remove_with_subject(result.all_nodes())
