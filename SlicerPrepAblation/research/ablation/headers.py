"""What the headers alone give away about a study, before any work is done."""

from SlicerPrepAblation.core.errors import InputError, about
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.models.card import ForOneGrade
from SlicerPrepAblation.models.folder import Model
from SlicerPrepAblation.research.ablation.cohort import Cohort
from SlicerPrepAblation.research.ablation.design import Arm, Design
from SlicerPrepAblation.research.ablation.runs import Run, model_of, read_by
from SlicerPrepAblation.training.store import Sequences


def check_headers(design: Design, cohort: Cohort) -> dict[tuple[str, str], list[str]]:
    """The arms in which a case will fail, by its name and the cause. Refuses an arm that would lose most cases."""
    present = {sequence for case in cohort.cases for sequence in case.scans}
    causes: dict[tuple[int, Sequences], str] = {}
    failures: dict[tuple[str, str], list[str]] = {}

    def cause(case: Case, sequences: Sequences, arm: Arm, model: Model | None) -> str:
        if (id(case), sequences) not in causes:
            causes[id(case), sequences] = _fault_in_files(case, sequences)
        return causes[id(case), sequences] or _fault_in_grade(case, arm, model)

    for arm in design.arms:
        with about(f"The arm '{arm.name}'"):
            sequences = read_by(arm, model := model_of(arm), present)
            failed = {case.name: why for case in cohort.cases if (why := cause(case, sequences, arm, model))}
            check_most_are_left(failed, len(cohort.cases))
            for case in cohort.source if arm.pretrained else ():
                if why := cause(case, sequences, arm, model):
                    raise InputError(f"{case.name}, in the source: {why}")
        for failure in failed.items():
            failures.setdefault(failure, []).append(arm.name)
    return failures


def check_trainable(runs: list[Run], foreseen: dict[tuple[str, str], list[str]]) -> None:
    """Refuse a run that would lose all of its training cases, as one that trains on a single group may."""
    causes = {(name, arm): cause for (name, cause), arms in foreseen.items() for arm in arms}
    for run in runs:
        if run.optimisation and all((known.case.name, run.arm) in causes for known in run.training):
            name = run.training[0].case.name
            raise InputError(
                f"The arm '{run.arm}' has no case to train on in fold {run.fold}. {name}: {causes[name, run.arm]}"
            )


def check_most_are_left(failed: dict[str, str], cases: int) -> None:
    if 2 * len(failed) > cases:
        name, cause = next(iter(failed.items()))
        raise InputError(f"{len(failed)} of {cases} cases can't be used. {name}: {cause}")


def _fault_in_files(case: Case, sequences: Sequences) -> str:
    try:
        case.check(sequences)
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
