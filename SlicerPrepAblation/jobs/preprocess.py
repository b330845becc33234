"""Writing cases as a recipe leaves them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from SlicerPrepAblation.data import file_names
from SlicerPrepAblation.data.cases import Case
from SlicerPrepAblation.data.references import read_reference
from SlicerPrepAblation.data.volumes import write_image, write_transform
from SlicerPrepAblation.jobs.processed_cases import Job, Processed, Processing
from SlicerPrepAblation.jobs.report_folder import check_folder, write_files
from SlicerPrepAblation.preprocessing.mask_space import reference_for
from SlicerPrepAblation.preprocessing.named_recipes import RecipeFile
from SlicerPrepAblation.preprocessing.recipe import Steps
from SlicerPrepAblation.preprocessing.study import Study
from SlicerPrepAblation.progress import OnProgress, ignore


class Preprocessing(Processing):
    """`labels` is the convention of the reference mask, if the case has one."""

    reference: str
    channels: tuple[str, ...]
    labels: str | None


def preprocess(
    cases: list[Case],
    recipe: Steps,
    output: Path,
    *,
    fit_on: list[Case] | None = None,
    save_before: bool = False,
    on_progress: OnProgress = ignore,
    on_notice: Callable[[str], None] = ignore,
    on_outcome: Callable[[Processed], None] = ignore,
) -> list[Processed]:
    """Write a folder for each case into `output`, and the recipe with whatever it has learnt from `fit_on` or `cases`.

    `save_before` adds the scans as they are when only the spatial steps are applied.
    """
    check_folder(output)
    write = partial(_write, save_before=save_before)
    job = Job(recipe, (), file_names.PREPROCESSING, Preprocessing, write, on_progress, save_before).fitted(
        fit_on or cases, on_notice
    )
    outcomes = []
    for outcome in job.run(cases, output):
        outcomes.append(outcome)
        on_outcome(outcome)
    if any(outcome.status == "done" for outcome in outcomes):
        fitted = RecipeFile(recipe=job.recipe).model_dump_json(indent=2).encode()
        for kept in write_files(output, "preprocess", [(file_names.RECIPE, fitted)], keep_earlier=True):
            on_notice(f"The output's earlier cases went through another recipe or fit, which is kept as {kept.name}.")
    return outcomes


def _write(case: Case, study: Study, record: Processing, folder: Path, *, save_before: bool) -> Preprocessing:
    grid, brain = study.grid, study.brain_on(study.grid)
    for name in study.channels:
        write_image(grid.image(np.nan_to_num(study.channel(name)) * brain), folder / file_names.processed(name))
    if study.brain is not None:
        write_image(grid.image(brain), folder / file_names.BRAIN_MASK)
    labels = None
    if case.seg:
        is_aligned = any(step.step == "align" for step in record.steps)
        mask = (reference_for(case, study.reference.sequence) if is_aligned else read_reference(case)).on(
            grid, study.warp.to_patient if study.warp else None
        )
        write_image(mask.image(), folder / file_names.processed("seg"))
        labels = mask.target.convention

    (transforms := folder / file_names.TRANSFORMS).mkdir()
    for sequence, transform in study.alignment.items():
        write_transform(transform, transforms / f"{study.reference.sequence}_to_{sequence}.tfm")
    if study.warp:
        write_transform(study.warp.to_patient, transforms / f"atlas_to_{study.reference.sequence}.h5")
        write_transform(study.warp.from_patient, transforms / f"{study.reference.sequence}_to_atlas.h5")
    for sequence, field in study.bias_fields.items():
        write_image(field, folder / file_names.bias_field(sequence))
    for sequence in study.scans if save_before else ():
        write_image(grid.image(np.nan_to_num(study.aligned(sequence, grid))), folder / file_names.before(sequence))
    return Preprocessing(
        **dict(record), reference=study.reference.sequence, channels=tuple(study.channels), labels=labels
    )
