"""Recipes: ordered steps with their parameters."""

import time
from collections.abc import Callable
from typing import Annotated

from pydantic import Field

from SlicerPrepAblation.errors import InputError
from SlicerPrepAblation.preprocessing.align import Align
from SlicerPrepAblation.preprocessing.resample import Resample
from SlicerPrepAblation.preprocessing.strip import Strip
from SlicerPrepAblation.preprocessing.study import Findings, Study
from SlicerPrepAblation.preprocessing.zscore import ZScore
from SlicerPrepAblation.progress import ignore
from SlicerPrepAblation.schema import Schema

AnyStep = Annotated[Align | Resample | Strip | ZScore, Field(discriminator="step")]
Recipe = Annotated[tuple[AnyStep, ...], Field(min_length=1)]

STRIPPED: Recipe = (Align(), Resample(), Strip(), ZScore())


class StepRecord(Schema):
    """What one step did to one case."""

    step: str
    parameters: Findings
    findings: Findings
    seconds: float


def run_recipe(recipe: Recipe, study: Study, on_stage: Callable[[str], None] = ignore) -> list[StepRecord]:
    if study.given_brain is not None and not any(isinstance(step, Strip) for step in recipe):
        raise InputError("a brain mask was given, but the model's recipe doesn't strip the skull. Leave the mask out.")
    records = []
    for step in recipe:
        on_stage(step.stage)
        started = time.perf_counter()
        findings = step.apply(study)
        seconds = round(time.perf_counter() - started, 3)
        parameters = step.model_dump(mode="json", exclude={"step"})
        records.append(StepRecord(step=step.step, parameters=parameters, findings=findings, seconds=seconds))
    return records
