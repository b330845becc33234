"""The brain mask against two independent ones, and how much of each tumour it keeps in the validation heads.

python -m benchmarks.brain [LGG_COHORT_TABLE]
"""

import sys
from pathlib import Path

import SimpleITK as sitk
from support.real_data import DATA
from tabulate import tabulate

from benchmarks.swaps import stripped
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.shapes import dice
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.datasets.references import read_reference
from SlicerPrepAblation.preprocessing.steps.strip import BRAIN_PROBABILITY


def scores(state, grid, score):
    """The score of the mask that `strip` made, and of each sequence's own estimate."""
    own = {s.name: state.to_working_grid(scan.brain, grid, s) > BRAIN_PROBABILITY for s, scan in state.scans.items()}
    return {name: score(mask) for name, mask in ({"all": state.brain_on(grid)} | own).items()}


def dice_with_reference(head):
    ((_, state),) = stripped(find_cases(DATA / "heads" / head))
    reference = sitk.ReadImage(DATA / "heads" / "reference" / f"{head}_brain.nii.gz")
    theirs = sitk.GetArrayFromImage(reference) > 0
    return {"Dice": head} | scores(state, Grid.of(reference), lambda ours: dice(ours, theirs))


def tumour_kept(case, state):
    tumour = read_reference(case)
    return {"tumour kept": case.name} | scores(state, tumour.grid, lambda ours: ours[tumour.main_region()].mean())


if __name__ == "__main__":
    print(tabulate(map(dice_with_reference, ("glioma_tcga_fg_6692", "ms_ljubljana_12")), "keys", floatfmt=".3f"))
    for table in sys.argv[1:]:
        cases = [case for case in find_cases(Path(table)) if case.columns["split"] == "validation"]
        print(tabulate([tumour_kept(case, state) for case, state in stripped(cases)], "keys", floatfmt=".3f"))
