"""The check for swapped sequences, on 78 glioma patients with their reference masks: as they are, and swapped."""

from collections import Counter

import numpy as np
import SimpleITK as sitk
from support.real_data import DATA
from tabulate import tabulate

from SlicerPrepAblation.data.inputs import find_cases
from SlicerPrepAblation.data.references import read_reference
from SlicerPrepAblation.data.sequences import Sequence
from SlicerPrepAblation.errors import InputError
from SlicerPrepAblation.preprocessing.contrasts import check_contrasts
from SlicerPrepAblation.preprocessing.study import Study

SWAPS = {"none": (), "T1 and T1CE": (Sequence.T1, Sequence.T1CE), "T2 and FLAIR": (Sequence.T2, Sequence.FLAIR)}


def verdict(images, mask):
    study = Study(images)
    study.set_brain(np.asarray(sitk.GetArrayViewFromImage(study.reference.image)) != 0)
    try:
        return "marked" if check_contrasts(study, mask) else "passed"
    except InputError:
        return "refused"


if __name__ == "__main__":
    counts = {name: Counter(passed=0, marked=0, refused=0) for name in SWAPS}
    for case in find_cases(DATA / "glioma_2mm" / "cohort.csv"):
        images, mask = case.read(tuple(Sequence)), read_reference(case)
        for name, pair in SWAPS.items():
            counts[name][verdict(images | {a: images[b] for a, b in zip(pair, pair[::-1], strict=True)}, mask)] += 1
    print(tabulate([{"swapped": name, **count} for name, count in counts.items()], "keys"))
