"""Copies of patients after N4, which takes part of a large tumour for a bias field and so lowers its contrast."""

from pathlib import Path

import numpy as np

from model_recipes.derived_cases import Row, saved
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.references import read_reference
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.steps.n4 import N4

# The patients take turns, since sites run N4 with different settings.
CORRECTIONS = (N4(), N4(within="otsu"), N4(), N4(levels=3), N4(levels=5))


def write_corrected_cohort(cases: list[Case], output: Path) -> list[Row]:
    """Write a corrected copy of each case that has all four sequences, which must be aligned already."""
    rows = []
    for number, case in enumerate(one for one in cases if set(Sequence) <= set(one.scans)):
        state = CaseState(case.read(tuple(Sequence)))
        CORRECTIONS[number % len(CORRECTIONS)].apply(state)
        files = {str(sequence): np.nan_to_num(state.channel(sequence)) for sequence in Sequence}
        files["seg"] = read_reference(case).on(state.grid).labels
        rows.append(saved(f"{case.name}-n4", state.grid, files, "brats2023", output) | {"patient": case.patient})
    return rows
