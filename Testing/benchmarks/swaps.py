"""The check of the sequences, on cohorts with their reference masks: as they are, and given wrongly.

Without arguments it takes the 78 glioma patients at 2 mm.
"""

import itertools
import sys
from collections import Counter, defaultdict
from pathlib import Path

from support.real_data import DATA
from tabulate import tabulate

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.datasets.references import read_reference
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.checks.appearance import BrainScans, odds_of
from SlicerPrepAblation.preprocessing.checks.contrasts import LesionEvidence, find_mismatches
from SlicerPrepAblation.preprocessing.steps.align import Align
from SlicerPrepAblation.preprocessing.steps.resample import Resample
from SlicerPrepAblation.preprocessing.steps.strip import Strip

T1, T1CE, T2, FLAIR = Sequence


def stripped(cases):
    """Each case with its state as the bundled models' recipe leaves it, unless that refuses it."""
    for case in cases:
        state = CaseState(case.read(list(case.scans)))
        try:
            for step in (Align(), Resample(spacing_mm=1), Strip()):
                step.apply(state)
        except InputError as error:
            print(f"{case.name} is left out: {error}", file=sys.stderr)
        else:
            yield case, state


def assignments(present):
    """Each mistake by name, with the true sequence of each scan that is then given."""
    right = {sequence: sequence for sequence in present}
    yield "nothing", right
    for one, other in itertools.combinations(present, 2):
        yield f"{one.name} and {other.name} swapped", right | {one: other, other: one}
    for true, given in itertools.permutations(present, 2):
        if {true, given} in ({T1, T1CE}, {T2, FLAIR}) or (true, given) == (T1, FLAIR):
            yield f"{true.name} alone, as {given.name}", {s: s for s in present if s != true} | {given: true}


def verdicts(state, mask):
    """A plain T1 that stands for the T1CE is judged as if the model had still found the enhancing tumour."""
    brain = BrainScans(state)
    odds = {sequence: odds_of(measures) for sequence, measures in brain.measures().items()}
    for mistake, truth in assignments(list(odds)):
        lesion = LesionEvidence.of(mask, brain.grid, {given: brain.scans[true] for given, true in truth.items()})
        signs = find_mismatches({given: odds[true] for given, true in truth.items()}, lesion._replace(is_glioma=True))
        yield mistake, "refused" if any(sign.is_wrong for sign in signs) else "marked" if signs else "passed"


if __name__ == "__main__":
    for table in sys.argv[1:] or [DATA / "glioma_2mm" / "cohort.csv"]:
        counts = defaultdict(lambda: Counter(passed=0, marked=0, refused=0))
        for case, state in stripped(find_cases(Path(table))):
            for mistake, verdict in verdicts(state, read_reference(case)):
                counts[mistake][verdict] += 1
        print(tabulate([{"wrong": mistake, **count} for mistake, count in counts.items()], "keys"))
