"""Recipes, which are ordered preprocessing steps with their parameters, and the loop that runs them."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.progress import ignore
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.step import Findings, LearningStep, Step
from SlicerPrepAblation.preprocessing.steps.align import Align
from SlicerPrepAblation.preprocessing.steps.atlas import Atlas
from SlicerPrepAblation.preprocessing.steps.coarsen import Coarsen
from SlicerPrepAblation.preprocessing.steps.crop import Crop
from SlicerPrepAblation.preprocessing.steps.fusion import Fuse
from SlicerPrepAblation.preprocessing.steps.histogram import Histogram
from SlicerPrepAblation.preprocessing.steps.n4 import N4
from SlicerPrepAblation.preprocessing.steps.resample import Resample, Resize
from SlicerPrepAblation.preprocessing.steps.strip import Strip
from SlicerPrepAblation.preprocessing.steps.susan import Susan
from SlicerPrepAblation.preprocessing.steps.unpad import Unpad
from SlicerPrepAblation.preprocessing.steps.zscore import ZScore
from SlicerPrepAblation.storage.digests import digest, file_digest
from SlicerPrepAblation.storage.schema import Schema

AnyStep = Annotated[
    Unpad | Align | Atlas | Resample | Resize | Coarsen | Crop | N4 | Susan | Strip | Histogram | Fuse | ZScore,
    Field(discriminator="step"),
]
Steps = tuple[AnyStep, ...]

# Steps that must come before others, and why.
_ORDER = (
    ({"align"}, {"atlas", "n4", "susan", "strip", "histogram", "fuse", "zscore"}, "that needs aligned scans"),
    ({"atlas"}, {"resample", "resize", "coarsen", "crop"}, "it sets the grid anew"),
    ({"n4", "susan"}, {"histogram", "fuse", "zscore"}, "it needs the scanner's own intensities"),
    ({"histogram"}, {"fuse"}, "the map is made from the matched sequences"),
    ({"fuse"}, {"zscore"}, "the map has to be normalised too"),
)


def _checked(steps: Steps) -> Steps:
    names = [step.step for step in steps]
    for position, name in enumerate(names):
        if name in names[:position]:
            raise ValueError(f"'{name}' is there twice")
        if name == "unpad" and position:
            raise ValueError("'unpad' must come first: it needs the scans as they were stored")
        for early, late, reason in _ORDER:
            if name in early and (before := late & set(names[:position])):
                raise ValueError(f"'{name}' must come before '{min(before)}': {reason}")
    return steps


Recipe = Annotated[Steps, Field(min_length=1), AfterValidator(_checked)]


class StepRecord(Schema):
    """What one step did to one case."""

    step: str
    parameters: Findings
    findings: Findings
    seconds: float


def run_recipe(recipe: Steps, state: CaseState, on_stage: Callable[[str], None] = ignore) -> list[StepRecord]:
    """Take a case through a whole recipe, changing `state`, and return what each step did."""
    check_brain_is_used(recipe, is_given=state.given_brain is not None)
    return list(run_steps(recipe, state, on_stage))


def run_steps(steps: Steps, state: CaseState, on_stage: Callable[[str], None] = ignore) -> Iterator[StepRecord]:
    """Apply any stretch of a recipe to `state`, and yield each step's record as soon as that step is done."""
    for step in steps:
        on_stage(step.stage)
        yield _run_step(step, state)


def check_brain_is_used(recipe: Steps, *, is_given: bool) -> None:
    """Refuse a user's brain mask if the recipe has no step that would use it."""
    if is_given and not has_step(recipe, Strip):
        raise InputError("a brain mask was given, but the recipe doesn't strip the skull. Leave the mask out.")


def _run_step(step: AnyStep, state: CaseState) -> StepRecord:
    if isinstance(step, LearningStep) and step.needs_fit:
        raise InputError(f"the step '{step.step}' has not been fitted. Use the recipe that fitting wrote.")
    started = time.perf_counter()
    findings = step.apply(state)
    seconds = round(time.perf_counter() - started, 3)
    parameters = step.model_dump(mode="json", exclude={"step"})
    return StepRecord(step=step.step, parameters=parameters, findings=findings, seconds=seconds)


def has_step(recipe: Steps, kind: type[Step]) -> bool:
    """Whether the recipe has a step of that class."""
    return any(isinstance(step, kind) for step in recipe)


def with_step(recipe: Steps, step: AnyStep) -> Steps:
    """Return the recipe with one more step, which is put ahead of any z-score."""
    at = next((position for position, other in enumerate(recipe) if isinstance(other, ZScore)), len(recipe))
    return (*recipe[:at], step, *recipe[at:])


def atlas_files(recipe: Steps) -> list[Path]:
    """The user's own atlas images that the recipe needs."""
    return [step.file for step in recipe if isinstance(step, Atlas) and step.file]


def recipe_key(recipe: Steps) -> str:
    """A digest that is equal for recipes with the same steps, parameters and atlas images."""
    return digest([[step.model_dump(mode="json") for step in recipe], list(map(file_digest, atlas_files(recipe)))])
