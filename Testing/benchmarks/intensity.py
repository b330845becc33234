"""N4 against ANTsPy's, and SUSAN against our N4, on two raw heads at 1 mm. ANTsPy has an environment of its own:

python3 -m venv /tmp/peers && /tmp/peers/bin/pip install antspyx
python -m benchmarks.intensity /tmp/peers/bin/python
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from support.real_data import DATA
from tabulate import tabulate

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.steps.n4 import N4
from SlicerPrepAblation.preprocessing.steps.susan import Susan

PEER = """
import sys, time, ants
image, started = ants.image_read(sys.argv[1]), time.perf_counter()
field = ants.n4_bias_field_correction(image, return_bias_field=True)
print(time.perf_counter() - started)
field.to_file(sys.argv[2])
"""


def timed(step, image):
    study, started = CaseState({Sequence.T1: image}), time.perf_counter()
    step.apply(study)
    return time.perf_counter() - started, study


def measure(head, peer_python, folder):
    raw = sitk.ReadImage(DATA / "heads" / head / "t1.nii.gz", sitk.sitkFloat32)
    grid = Grid.of(raw).with_spacing(1)
    sitk.WriteImage(image := grid.image(grid.sample(raw)), folder / "head.nrrd")
    command = [peer_python, "-c", PEER, folder / "head.nrrd", folder / "field.nrrd"]
    theirs = float(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
    (n4, study), (susan, _) = timed(N4(), image), timed(Susan(), image)

    brain = grid.sample(sitk.ReadImage(DATA / "heads" / "reference" / f"{head}_brain.nii.gz"), nearest=True) > 0
    fields = [
        grid.sample(one)[brain] for one in (study.bias_fields[Sequence.T1], sitk.ReadImage(folder / "field.nrrd"))
    ]
    return head, theirs, n4, theirs / n4, np.corrcoef(fields)[0, 1], susan


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        rows = [measure(head, sys.argv[1], Path(scratch)) for head in ("ms_ljubljana_12", "glioma_tcga_fg_6692")]
    print(tabulate(rows, ["head", "ANTsPy, s", "N4, s", "ratio", "correlation", "SUSAN, s"], floatfmt=".3g"))
