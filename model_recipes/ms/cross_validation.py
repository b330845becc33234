"""The MS model's scores, cross-validated by patient."""

from dataclasses import fields, replace
from pathlib import Path

import numpy as np

from model_recipes.stages import ModelRecipe
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.label_schemes import LESION
from SlicerPrepAblation.core.labels import RegionKey
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.evaluation.scores import Scores, summarise
from SlicerPrepAblation.models.card import Validation
from SlicerPrepAblation.models.folder import open_model
from SlicerPrepAblation.training.leaks import Identifiers
from SlicerPrepAblation.workflows.evaluate import evaluate
from SlicerPrepAblation.workflows.segment import segment

FOLDS = 3
ByCase = dict[str, dict[RegionKey, Scores]]
_SHOWN = ("dice", "lesion_f1", "volume_difference_percent", "predicted_ml", "reference_ml")


def cross_validate(
    recipe: ModelRecipe, start: Path, cases: list[Case], synthetic: list[Case], work: Path
) -> Validation:
    """Fine-tune `start` once for each fold, print the held-out patients' scores, and summarise them for a card.

    Patients are dealt to the folds in the order of their tables, which gives each fold its share of every site.
    """
    patients = list(dict.fromkeys(case.patient for case in cases))
    with_t1 = [case for case in cases if Sequence.T1 in case.scans]
    whole: ByCase = {}
    flair: ByCase = {}
    for fold in range(FOLDS):
        held_out = [case for case in cases if case.patient in patients[fold::FOLDS]]
        training = for_training([case for case in cases + synthetic if case not in held_out])
        model = recipe.trained("real", training, work / f"fold{fold}", start)
        whole |= scored(model, held_out, work / "whole")
        flair |= scored(model, [c.with_only([Sequence.FLAIR]) for c in held_out if c in with_t1], work / "flair")
    groups = {case.name: ([case], whole) for case in cases}
    for site in filter(None, dict.fromkeys(case.columns.get("site") for case in cases)):
        groups[f"site {site}"] = ([case for case in cases if case.columns.get("site") == site], whole)
    groups |= {"T1 + FLAIR": (with_t1, whole), "their FLAIR alone": (with_t1, flair), "all": (cases, whole)}
    show(recipe, groups)

    summary = summarise(list(whole.values()))[LESION.key]
    for name in summary.keys() & {score.name for score in fields(Scores)}:
        summary[name] = mean_by_patient(cases, whole, name)
    return Validation(
        method=f"{FOLDS}-fold cross-validation by patient, on only {len(patients)} patients. Each was scored by a "
        "model that never saw them; these weights then learnt from all. A patient's visits are averaged.",
        patients=tuple(sorted(patients)),
        scores={LESION.key: summary},
        subset_dice={
            "t1+flair": {LESION.key: mean_by_patient(with_t1, whole, "dice")},
            "flair": {LESION.key: mean_by_patient(cases, whole | flair, "dice")},
        },
        subset_patients={"t1+flair": len({case.patient for case in with_t1}), "flair": len(patients)},
    )


def for_training(cases: list[Case]) -> list[Case]:
    """Mark every case for training, so that none is held out."""
    return [replace(case, columns={**case.columns, "split": "train"}) for case in cases]


def scored(model: Path, cases: list[Case], output: Path) -> ByCase:
    """Segment and evaluate cases as a user would. One that fails, or that the model was trained on, is an error."""
    if not cases:
        return {}
    card = open_model(model).card
    if known := next((case for case in cases if Identifiers().are_known_to(card, case)), None):
        raise InputError(f"{model} was trained on {known.name}, whom it is to score. Move it away, and run again.")
    for outcome in segment(cases, output, model=model):
        if outcome.status == "failed":
            raise InputError(f"{outcome.case}: {outcome.message}")
    evaluation = evaluate(output, cases)
    for name, cause in evaluation.failures.items():
        raise InputError(f"{name}: {cause}")
    return evaluation.scores


def mean_by_patient(cases: list[Case], scores: ByCase, name: str) -> float:
    """Average one score over each patient's visits, and then over the patients."""
    visits: dict[str, list[float]] = {}
    for case in cases:
        if (score := getattr(scores[case.name][LESION.key], name)) is not None:
            visits.setdefault(case.patient, []).append(score)
    return round(float(np.mean([np.mean(own) for own in visits.values()])), 4)


def show(recipe: ModelRecipe, groups: dict[str, tuple[list[Case], ByCase]]) -> None:
    """Print a row of means by patient for each group of cases."""
    rows = ([title, *(f"{mean_by_patient(*group, name):.3g}" for name in _SHOWN)] for title, group in groups.items())
    recipe.console.table(["", *_SHOWN], rows)
