"""Which patients train a model and which judge it."""

import random

from SlicerPrepAblation.data.cases import Case
from SlicerPrepAblation.errors import InputError

HELD_OUT_SHARE = 0.2
_SPLITS = {"train": "train", "training": "train", "validation": "validation", "val": "validation", "test": "test"}


def split_cases(cases: list[Case], seed: int) -> tuple[list[Case], list[Case]]:
    """Training and validation cases, with no patient in both.

    The `split` column decides, and its `test` cases are in neither. Without one, a fifth of the patients is held out.
    """
    if not any(case.columns.get("split") for case in cases):
        patients = sorted({case.patient.casefold() for case in cases})
        held_out = set(random.Random(seed).sample(patients, int(len(patients) * HELD_OUT_SHARE)))
        split_of = {patient: "validation" if patient in held_out else "train" for patient in patients}
    else:
        split_of = {}
        for case in cases:
            stated = case.columns.get("split", "")
            if (split := _SPLITS.get(stated.casefold())) is None:
                raise InputError(f"{case.name}: its split is '{stated}'. Write train, validation or test.")
            if split_of.setdefault(case.patient.casefold(), split) != split:
                raise InputError(f"{case.name}: another case of this patient is in another split. Put them in one.")
    training, validation = (
        [case for case in cases if split_of[case.patient.casefold()] == split] for split in ("train", "validation")
    )
    if not training:
        raise InputError("No case has the split 'train'. Mark the cases to train on.")
    return training, validation
