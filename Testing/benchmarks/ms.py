"""The MS model's scores, cross-validated by patient, and what fine-tuning from one site to another gains.

python -m benchmarks.ms FIRST_MODEL LINED_COHORT FOLDER [BUNDLE]

FIRST_MODEL is the one trained on synthetic lesions, some of which stay in training so that it remembers them.
Finished models in FOLDER are reused. With BUNDLE, the model is also trained on all patients and written there, with the
cross-validated scores in its card.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from support.real_data import DATA
from tabulate import tabulate

from SlicerPrepAblation.core.label_schemes import LESION
from SlicerPrepAblation.core.schema import settings_in, validated, write_stored
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.evaluation.scores import summarise
from SlicerPrepAblation.models.card import Validation
from SlicerPrepAblation.models.folder import open_model
from SlicerPrepAblation.models.locations import CARD
from SlicerPrepAblation.training.settings import Settings, merged
from SlicerPrepAblation.workflows.evaluate import evaluate
from SlicerPrepAblation.workflows.segment import segment
from SlicerPrepAblation.workflows.train import train

SETTINGS = Path(__file__).parents[2] / "model_recipes" / "ms.toml"
FOLDS = 3
SYNTHETIC_CASES = 3
SITE_STEPS = 160
METHOD = (
    "Three-fold cross-validation by patient, on only nine patients: four with a T1 and thin slices, five with a "
    "thick-slice FLAIR alone. Each was scored by a model that never saw them; these weights then learnt from all nine. "
    "A patient's visits are averaged."
)


def trained(start, cases, output, **optimisation):
    if not output.exists():
        content = merged(settings_in(SETTINGS), {"start": {"model": str(start)}, "optimisation": optimisation})
        cases = [replace(case, columns={**case.columns, "split": "train"}) for case in cases]
        train(cases, output, validated(Settings, content, SETTINGS.name), command="python -m benchmarks.ms")
    return output


def scored(model, cases, output):
    segment(cases, output, model=model)
    evaluation = evaluate(output, cases)
    assert not evaluation.failures, evaluation.failures
    return evaluation.scores


def mean_by_patient(cases, scores, name):
    patients = {case.patient for case in cases}
    visits = ([getattr(scores[c.name][LESION.key], name) for c in cases if c.patient == p] for p in patients)
    return round(float(np.mean([np.mean(own) for own in visits])), 4)


def show(groups):
    names = ["dice", "lesion_f1", "volume_difference_percent", "predicted_ml", "reference_ml"]
    rows = [[title, *(mean_by_patient(*group, name) for name in names)] for title, group in groups.items()]
    print(tabulate(rows, ["", *names], floatfmt=".3g"), flush=True)


def cross_validate(first, cases, synthetic, folder):
    patients = list(dict.fromkeys(case.patient for case in cases))  # Those with a T1 come first: each fold has some.
    thin, thick = ([case for case in cases if (Sequence.T1 in case.scans) == has] for has in (True, False))
    whole, flair = {}, {}
    for fold in range(FOLDS):
        held_out = [case for case in cases if case.patient in patients[fold::FOLDS]]
        model = trained(first, [case for case in cases + synthetic if case not in held_out], folder / f"fold{fold}")
        whole |= scored(model, held_out, folder / "whole")
        flair |= scored(model, [c.with_only([Sequence.FLAIR]) for c in held_out if c in thin], folder / "flair")
        show({case.name: ([case], whole) for case in held_out})
    show({"T1 + FLAIR": (thin, whole), "their FLAIR alone": (thin, flair), "thick slices": (thick, whole)})
    summary = summarise(list(whole.values()))[LESION.key]
    for name in ("dice", "hd95_mm", "surface_dice", "lesion_f1", "volume_error_ml"):
        summary[name] = mean_by_patient(cases, whole, name)
    return Validation(
        method=METHOD,
        patients=sorted(patients),
        scores={LESION.key: summary},
        subset_dice={
            "t1+flair": {LESION.key: mean_by_patient(thin, whole, "dice")},
            "flair": {LESION.key: mean_by_patient(cases, whole | flair, "dice")},
        },
        subset_patients={"t1+flair": len({case.patient for case in thin}), "flair": len(patients)},
    )


def across_sites(first, cases, folder):
    """From the thin-slice sites to the thick-slice one, whose patients are tuned on and scored in two halves."""
    scheme = [case for case in cases if case.columns["site"] == "clinical2d"]
    source = trained(first, [case for case in cases if case not in scheme], folder / "source", steps=SITE_STEPS)
    before, after = scored(source, scheme, folder / "before"), {}
    for half in (0, 1):
        tuned = trained(source, scheme[half::2], folder / f"tuned{half}", steps=SITE_STEPS // 2)
        after |= scored(tuned, scheme[1 - half :: 2], folder / "after")
    for title, scores in (("before", before), ("after", after)):
        show({**{case.name: ([case], scores) for case in scheme}, title: (scheme, scores)})


def main(first, lined, folder, bundle=None):
    cases = find_cases(DATA / "ms" / "cohort.csv")
    synthetic = find_cases(lined)[:SYNTHETIC_CASES]
    validation = cross_validate(first, cases, synthetic, folder)
    if bundle:
        card = open_model(trained(first, cases + synthetic, bundle)).card
        write_stored(card.model_copy(update={"validation": validation}), bundle / CARD)
    across_sites(first, cases, folder)


if __name__ == "__main__":
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))
