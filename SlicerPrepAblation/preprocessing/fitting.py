"""Fitting the steps of a recipe that learn from training cases, such as histogram standardisation."""

from collections.abc import Callable, Collection, Iterable, Iterator

from SlicerPrepAblation.core.errors import InputError, raise_shortage
from SlicerPrepAblation.core.progress import OnProgress, Progress, ignore
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.recipe import Steps, run_steps
from SlicerPrepAblation.preprocessing.step import LearningStep, Observation

FITTING = "Fitting the recipe"


def fit_recipe(recipe: Steps, observe: Callable[[Steps, LearningStep], Iterable[Observation]]) -> Steps:
    """Return the recipe with every learning step fitted, in order.

    `observe(steps, step)` gives what `step` learns from each training case once it has been through `steps`.
    """
    fitted: Steps = ()
    for step in recipe:
        if not (isinstance(step, LearningStep) and step.needs_fit):
            fitted += (step,)
        elif observations := list(observe(fitted, step)):
            fitted += (step.fitted(observations),)
        else:
            raise InputError(f"There is no usable training case to fit the step '{step.step}' on. Add some.")
    return fitted


def fit_on_cases(
    recipe: Steps,
    cases: list[Case],
    sequences_of: Callable[[Case], Collection[Sequence]],
    on_progress: OnProgress = ignore,
    on_notice: Callable[[str], None] = ignore,
) -> Steps:
    """Fit a recipe on cases that are read afresh. One that can't be used is left out, with a notice."""

    def observe(steps: Steps, step: LearningStep) -> Iterator[Observation]:
        causes = []
        for done, case in enumerate(cases):
            on_progress(Progress(FITTING, done, len(cases), case.name))
            try:
                state = CaseState(case.read(sequences_of(case)), case.read_brain())
                list(run_steps(steps, state))
                yield step.observe(state)
            except InputError as error:
                raise_shortage(error)
                causes.append(f"{case.name}: {error}")
        if causes and len(causes) == len(cases):
            raise InputError(causes[0])
        for cause in causes:
            on_notice(f"The step '{step.step}' was fitted without {cause}")
        if len(cases) - len(causes) == 1:
            on_notice(f"The step '{step.step}' had one case to learn from, so it matches that case to no one else.")

    return fit_recipe(recipe, observe)
