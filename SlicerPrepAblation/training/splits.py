"""Splitting a cohort by patient into training, validation and test cases."""

import random
from collections.abc import Callable

from SlicerPrepAblation.core.errors import InputError, about
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.drawn_slices import check_is_whole, drawn_plane
from SlicerPrepAblation.models.card import Card
from SlicerPrepAblation.training.labelled_cases import LabelledCase
from SlicerPrepAblation.training.leaks import Identifiers, duplicates_among

HELD_OUT_SHARE = 0.2
STOPPING_SHARE = 0.15
_SPLITS = {"train": "train", "training": "train", "validation": "validation", "val": "validation", "test": "test"}


def split_called(text: str) -> str | None:
    """Return 'train', 'validation' or 'test' for a table's word for it, and `None` for any other word."""
    return _SPLITS.get(text.casefold())


def split_cases(cases: list[Case]) -> tuple[list[Case], list[Case]]:
    """Training and validation cases, with no patient in both.

    The `split` column decides, and its `test` cases are in neither. Without one, a fifth of the patients is held out:
    the same ones whatever the seed, so that models can be compared, and only from those whose masks are whole.
    """
    if not has_stated_split(cases):
        patients = sorted({case.patient_key for case in cases})
        whole = sorted(set(patients) - {case.patient_key for case in cases if _is_partly_drawn(case)})
        held_out = set(random.Random(0).sample(whole, int(len(whole) * HELD_OUT_SHARE)))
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
    for case in validation:
        with about(case.name):
            check_is_whole(case)
    return training, validation


def _is_partly_drawn(case: Case) -> bool:
    with about(case.name):
        return drawn_plane(case) is not None


def kept_apart(
    training: list[LabelledCase],
    validation: list[LabelledCase],
    tests: list[tuple[Case, Identifiers]],
    start: Card | None,
    on_notice: Callable[[str], None],
) -> tuple[list[LabelledCase], list[LabelledCase]]:
    """Return training and validation cases that share no patient, under any name, with each other or with `tests`.

    Nor may the `start`ing model know a validation or test patient. If the table states the split, such a leak is
    refused; otherwise the patient moves to training.
    """
    cases = [*((one.case, one.identifiers) for one in (*training, *validation)), *tests]
    sides = ["training"] * len(training) + ["validation"] * len(validation) + ["test"] * len(tests)
    is_stated, pairs = has_stated_split([case for case, _ in cases]), list(duplicates_among(cases))
    learnt = {one.case.patient_key for one in training}
    for (case, identifiers), side in zip(cases[len(training) :], sides[len(training) :], strict=True):
        if identifiers.are_known_to(start, case):
            if is_stated:
                raise InputError(
                    f"{case.name}: the starting model was trained on it, so it can't be a {side} case. Mark it 'train'."
                )
            learnt.add(case.patient_key)
    for pair in pairs if is_stated else ():
        if sides[pair.earlier] != sides[pair.later]:
            raise InputError(
                f"{cases[pair.later][0].name}: it has {pair.shared} the {sides[pair.earlier]} case "
                f"{cases[pair.earlier][0].name}. Remove one of them, or put both in one split."
            )
    while across := next((p for p in pairs if sum(cases[n][0].patient_key in learnt for n in p[:2]) == 1), None):
        earlier, later = cases[across.earlier][0], cases[across.later][0]
        on_notice(f"{later.name}: it has {across.shared} {earlier.name}, so neither is used for validation.")
        learnt |= {earlier.patient_key, later.patient_key}
    moved = [one for one in validation if one.case.patient_key in learnt]
    return training + moved, [one for one in validation if one.case.patient_key not in learnt]


def hold_out(cases: list[LabelledCase], seed: int) -> tuple[list[LabelledCase], list[LabelledCase]]:
    """Split training cases by patient into those to learn from and those that decide when to stop early."""
    patients = sorted({one.case.patient_key for one in cases})
    if len(patients) < 2:
        raise InputError("Early stopping needs at least two training patients. Add some, or leave 'patience' out.")
    stopping = set(random.Random(seed).sample(patients, max(round(len(patients) * STOPPING_SHARE), 1)))
    learning = [one for one in cases if one.case.patient_key not in stopping]
    return learning, [one for one in cases if one.case.patient_key in stopping]


def has_stated_split(cases: list[Case]) -> bool:
    """Whether the cohort table has anything in its `split` column."""
    return any(case.columns.get("split") for case in cases)
