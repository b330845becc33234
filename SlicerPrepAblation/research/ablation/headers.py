"""Finding, from the files' headers and before any work, the cases that an experiment will lose."""

from collections.abc import Callable

from SlicerPrepAblation.core.errors import InputError, about
from SlicerPrepAblation.core.grouping import grouped
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.models.folder import Model
from SlicerPrepAblation.research.ablation.cohort import Cohort
from SlicerPrepAblation.research.ablation.design import Arm, Design
from SlicerPrepAblation.research.ablation.runs import Run, inputs_of, model_of
from SlicerPrepAblation.training.labelled_cases import Inputs


def check_headers(design: Design, cohort: Cohort) -> dict[tuple[str, str], list[str]]:
    """Return the arms in which a case will fail, by its name and the cause. Refuse an arm that loses most cases."""
    causes: dict[tuple[int, Inputs], str] = {}
    failures = []

    def cause(case: Case, inputs: Inputs, arm: Arm, model: Model | None) -> str:
        if (id(case), inputs) not in causes:
            causes[id(case), inputs] = _refusal(inputs.of, case)
        return causes[id(case), inputs] or _fault_in_grade(case, arm, model)

    for arm in design.arms:
        with about(f"The arm '{arm.name}'"):
            inputs = inputs_of(arm, model := model_of(arm), cohort.sequences)
            failed = {case.name: why for case in cohort.cases if (why := cause(case, inputs, arm, model))}
            check_most_are_left(failed, len(cohort.cases))
            for case in cohort.source if arm.pretrained else ():
                if why := cause(case, inputs, arm, model):
                    raise InputError(f"{case.name}, in the source: {why}")
        failures += [(failure, arm.name) for failure in failed.items()]
    return grouped(failures)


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


def _refusal(check: Callable[..., object], subject: object) -> str:
    """Return the message with which `check` refuses its subject, or nothing if it accepts it."""
    try:
        check(subject)
    except InputError as error:
        return str(error)
    return ""


def _fault_in_grade(case: Case, arm: Arm, model: Model | None) -> str:
    """Say why an arm's model refuses a case's grade, if it does. A grade that can't be read is an error."""
    if not (model and model.card.grading) and arm.settings.grade == "none":
        return ""
    with about(case.name):
        grade = case.grade
    return _refusal(model.card.check_grade, grade) if model else ""
