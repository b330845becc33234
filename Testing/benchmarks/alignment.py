"""How well alignment recovers known motion, and how often it notices another patient's scan."""

import numpy as np
from support.motion import error_mm, moved
from support.real_data import DATA

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.steps.align import Align

MOVING = (Sequence.T1, Sequence.T2, Sequence.FLAIR)


def attempt(fixed, sequence, image, motion):
    study = CaseState({Sequence.T1CE: fixed, sequence: image})
    try:
        agreement = Align().apply(study)[sequence]["edge_agreement"]
    except InputError:
        return "refused", np.nan, np.nan
    error = error_mm(study.alignment.get(sequence), motion, study.reference.brain_points_mm)
    return "warned" if study.warnings else "accepted", agreement, error


def main():
    rng = np.random.default_rng(0)
    cases = find_cases(DATA / "glioma_2mm" / "cohort.csv")
    results = {"own scan, moved": [], "another patient's scan": []}
    for index, case in enumerate(cases):
        sequence = MOVING[index % 3]
        fixed = case.read([Sequence.T1CE])[Sequence.T1CE]
        for kind, owner in zip(results, (case, cases[index - 1]), strict=True):
            image, motion = moved(owner.read([sequence])[sequence], *rng.uniform(-10, 10, (2, 3)))
            results[kind].append(attempt(fixed, sequence, image, motion))
    for kind, rows in results.items():
        verdicts, agreements, errors = zip(*rows, strict=True)
        print(kind, {verdict: verdicts.count(verdict) for verdict in ("accepted", "warned", "refused")})
        print("  edge agreement, unless refused:", np.sort([a for a in agreements if not np.isnan(a)]))
        print("  error in mm (median, 95th percentile, largest):", np.nanpercentile(errors, [50, 95, 100]).round(2))


if __name__ == "__main__":
    main()
