"""The cohort of the last two stages: the patients, with what can be made of them and of single slices."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from model_recipes.derived_cases import derived_cohort
from model_recipes.glioma.corrected_cohort import write_corrected_cohort
from model_recipes.glioma.slice_cohort import write_slice_cohort
from model_recipes.glioma.tumourless_cohorts import write_healthy_cohort, write_ms_cohort
from model_recipes.ms.lined_cohort import synthetic_cases
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.training.labelled_cases import WEIGHT_COLUMN
from SlicerPrepAblation.training.splits import split_cases

# For each stage, how often a case of each kind is drawn. Training doubles that for any mask but an outline.
WEIGHTS = {
    "varied": {"full": 6, "outlined": 8, "n4": 3, "slices": 2, "ms": 4},
    "balanced": {"full": 6, "outlined": 12, "n4": 6, "slices": 2, "ms": 5, "healthy": 3},
}


def cases_by_kind(
    first: list[Case], last: list[Case], slices: Path, shapes: Path, work: Path, on_notice: Callable[[str], None]
) -> dict[str, list[Case]]:
    """Return the cases of `last` and the derived ones, which `work` keeps.

    Only the training patients of `first` get N4, lose their tumour, or get MS lesions in its place.
    """
    training = split_cases(first)[0]
    writers = {
        "slices": partial(write_slice_cohort, slices),
        "n4": partial(write_corrected_cohort, training),
        "ms": partial(write_ms_cohort, synthetic_cases(first, shapes, work, on_notice)),
        "healthy": partial(write_healthy_cohort, training),
    }
    return {
        "full": [case for case in last if case.labels != "binary"],
        "outlined": [case for case in last if case.labels == "binary"],
        **{kind: derived_cohort(work / kind, write) for kind, write in writers.items()},
    }


def weighted(kinds: dict[str, list[Case]], stage: str) -> list[Case]:
    """Return the cases of a stage, each with the sampling weight of its kind."""
    return [
        replace(case, columns={**case.columns, WEIGHT_COLUMN: str(weight)})
        for kind, weight in WEIGHTS[stage].items()
        for case in kinds[kind]
    ]
