"""Finding, from the files' headers and before any work, the cases that an experiment will lose."""

from SlicerPrepAblation.core.errors import InputError, about
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.models.card import ForOneGrade
from SlicerPrepAblation.models.folder import Model
from SlicerPrepAblation.research.ablation.cohort import Cohort
from SlicerPrepAblation.research.ablation.design import Arm, Design
from SlicerPrepAblation.research.ablation.runs import Run, inputs_of, model_of
from SlicerPrepAblation.training.labelled_cases import Inputs


def check_headers(design: Design, cohort: Cohort) -> dict[tuple[str, str], list[str]]:
    """Return the arms in which a case will fail, by its name and the cause. Refuse an arm that would lose most
    cases.
    """
    present = {sequence for case in cohort.cases for sequence in case.scans}
    causes: dict[tuple[int, Inputs], str] = {}
    failures: dict[tuple[str, str], list[str]] = {}

    def cause(case: Case, inputs: Inputs, arm: Arm, model: Model | None) -> str:
        if (id(case), inputs) not in causes:
            causes[id(case), inputs] = _fault_in_files(case, inputs)
        return causes[id(case), inputs] or _fault_in_grade(case, arm, model)

    for arm in design.arms:
        with about(f"The arm '{arm.name}'"):
            inputs = inputs_of(arm, model := model_of(arm), present)
            failed = {case.name: why for case in cohort.cases if (why := cause(case, inputs, arm, model))}
            check_most_are_left(failed, len(cohort.cases))
            for case in cohort.source if arm.pretrained else ():
                if why := cause(case, inputs, arm, model):
                    raise InputError(f"{case.name}, in the source: {why}")
        for failure in failed.items():
            failures.setdefault(failure, []).append(arm.name)
    return failures


def check_trainable(runs: list[Run], foreseen: dict[tuple[str, str], list[str]]) -> None:
    """Refuse a run that would lose all of its training cases, as one that trains on a single group may."""
    causes = {(name, arm): cause for (name, cause), arms in foreseen.items() for arm in arms}
    for run in runs:
        if run.optimisation and all((labelled.name, run.arm) in causes for labelled in run.training):
            name = run.training[0].name
            raise InputError(
                f"The arm '{run.arm}' has no case to train on in fold {run.fold}. {name}: {causes[name, run.arm]}"
            )


def check_most_are_left(failed: dict[str, str], cases: int) -> None:
    """Refuse to go on if more than half of the cases have failed. `failed` has the causes by name."""
    if 2 * len(failed) > cases:
        name, cause = next(iter(failed.items()))
        raise InputError(f"{len(failed)} of {cases} cases can't be used. {name}: {cause}")


def _fault_in_files(case: Case, inputs: Inputs) -> str:
    try:
        inputs.of(case)
    except InputError as error:
        return str(error)
    return ""


def _fault_in_grade(case: Case, arm: Arm, model: Model | None) -> str:
    grading = model.card.grading if model else None
    if not grading and arm.settings.grade == "none":
        return ""
    with about(case.name):
        grade = case.grade
    if isinstance(grading, ForOneGrade) and grade not in (None, grading.grade):
        return f"its grade is {grade}, and this model is for {grading.grade} only. Use another model."
    return ""
