"""Which patients train a model and which judge it."""

import random

from SlicerPrepAblation.data.cases import Case
from SlicerPrepAblation.errors import InputError
from SlicerPrepAblation.training.store import KnownCase

HELD_OUT_SHARE = 0.2
STOPPING_SHARE = 0.15
_SPLITS = {"train": "train", "training": "train", "validation": "validation", "val": "validation", "test": "test"}


def split_called(text: str) -> str | None:
    return _SPLITS.get(text.casefold())


def split_cases(cases: list[Case]) -> tuple[list[Case], list[Case]]:
    """Training and validation cases, with no patient in both.

    The `split` column decides, and its `test` cases are in neither. Without one, a fifth of the patients is held out:
    the same ones whatever the seed, so that models can be compared.
    """
    if not has_stated_split(cases):
        patients = sorted({case.patient_key for case in cases})
        held_out = set(random.Random(0).sample(patients, int(len(patients) * HELD_OUT_SHARE)))
        split_of = {patient: "validation" if patient in held_out else "train" for patient in patients}
    else:
        split_of = {}
        for case in cases:
            stated = case.columns.get("split", "")
            if (split := split_called(stated)) is None:
                raise InputError(f"{case.name}: its split is '{stated}'. Write train, validation or test.")
            if split_of.setdefault(case.patient_key, split) != split:
                raise InputError(f"{case.name}: another case of this patient is in another split. Put them in one.")
    training, validation = (
        [case for case in cases if split_of[case.patient_key] == split] for split in ("train", "validation")
    )
    if not training:
        raise InputError("No case has the split 'train'. Mark the cases to train on.")
    return training, validation


def hold_out(cases: list[KnownCase], seed: int) -> tuple[list[KnownCase], list[KnownCase]]:
    """Of training cases, those to learn from and those that say when to stop."""
    patients = sorted({known.case.patient_key for known in cases})
    if len(patients) < 2:
        raise InputError("Early stopping needs at least two training patients. Add some, or leave 'patience' out.")
    stopping = set(random.Random(seed).sample(patients, max(round(len(patients) * STOPPING_SHARE), 1)))
    learning = [known for known in cases if known.case.patient_key not in stopping]
    return learning, [known for known in cases if known.case.patient_key in stopping]


def has_stated_split(cases: list[Case]) -> bool:
    return any(case.columns.get("split") for case in cases)
