"""The work of `preprocess`: writing each case's images and transforms as a recipe leaves them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from SlicerPrepAblation.core.label_conventions import own_convention
from SlicerPrepAblation.core.progress import OnProgress, ignore
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.cases import Case, unused_sequences
from SlicerPrepAblation.datasets.drawn_slices import check_is_whole
from SlicerPrepAblation.datasets.references import read_reference
from SlicerPrepAblation.io.volumes import write_image, write_transform
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.mask_space import reference_for
from SlicerPrepAblation.preprocessing.named_recipes import RecipeFile
from SlicerPrepAblation.preprocessing.recipe import Steps
from SlicerPrepAblation.storage import file_names
from SlicerPrepAblation.storage.case_folders import CaseFolders
from SlicerPrepAblation.storage.output_folder import write_files
from SlicerPrepAblation.workflows.pools import THIS_PROCESS, Pool
from SlicerPrepAblation.workflows.processed_cases import Processed, Processing, RecipeRun
from SlicerPrepAblation.workflows.runner import Runner


class Preprocessing(Processing):
    """The content of `preprocessing.json`. `labels` is the convention of the reference mask, if the case has one."""

    reference: str
    channels: tuple[str, ...]
    labels: str | None


def preprocess(
    cases: list[Case],
    recipe: Steps,
    output: Path,
    *,
    fit_on: list[Case] | None = None,
    sequences: tuple[Sequence, ...] = (),
    save_before: bool = False,
    scans_only: bool = False,
    pool: Pool = THIS_PROCESS,
    on_progress: OnProgress = ignore,
    on_notice: Callable[[str], None] = ignore,
    on_outcome: Callable[[Processed], None] = ignore,
) -> list[Processed]:
    """Write a folder for each case into `output`, and the recipe with whatever it has learnt from `fit_on` or `cases`.

    `save_before` adds the scans as they are when only the spatial steps are applied. `scans_only` leaves out the
    reference masks. Without `sequences`, it takes the standard ones that each case has.
    """
    if scans_only:
        cases = [replace(case, seg=None, labels="") for case in cases]
    for notice in () if sequences else unused_sequences(cases, (), "To write it too, list them all after --sequences."):
        on_notice(notice)
    folders = CaseFolders[Processing](output, file_names.PREPROCESSING, Preprocessing)
    run = RecipeRun(recipe, sequences, folders, partial(_write, save_before=save_before), save_before)
    run = run.fitted(fit_on or cases, on_progress, on_notice)
    outcomes = run.over(cases, Runner(on_progress, pool, shared=(output,)), on_outcome)
    if any(outcome.status == "done" for outcome in outcomes):
        fitted = RecipeFile(recipe=run.recipe).model_dump_json(indent=2).encode()
        for kept in write_files(output, "preprocess", [(file_names.RECIPE, fitted)], keep_earlier=True):
            on_notice(f"The output's earlier cases went through another recipe or fit, which is kept as {kept.name}.")
    return outcomes


def _write(case: Case, state: CaseState, record: Processing, folder: Path, *, save_before: bool) -> Preprocessing:
    grid, brain = state.grid, state.brain_on(state.grid)
    for name in state.channels:
        write_image(grid.image(np.nan_to_num(state.channel(name)) * brain), folder / file_names.processed(name))
    if state.brain is not None:
        write_image(grid.image(brain), folder / file_names.BRAIN_MASK)
    labels = None
    if case.seg:
        check_is_whole(case)
        is_aligned = any(step.step == "align" for step in record.steps)
        mask = (reference_for(case, state.reference.sequence) if is_aligned else read_reference(case)).on(
            grid, state.warp.to_patient if state.warp else None
        )
        write_image(mask.image(), folder / file_names.processed("seg"))
        labels = own_convention(mask.scheme).name

    (transforms := folder / file_names.TRANSFORMS).mkdir()
    for sequence, transform in state.alignment.items():
        write_transform(transform, transforms / f"{state.reference.sequence}_to_{sequence}.tfm")
    if state.warp:
        write_transform(state.warp.to_patient, transforms / f"atlas_to_{state.reference.sequence}.h5")
        write_transform(state.warp.from_patient, transforms / f"{state.reference.sequence}_to_atlas.h5")
    for sequence, field in state.bias_fields.items():
        write_image(field, folder / file_names.bias_field(sequence))
    for sequence in state.scans if save_before else ():
        write_image(grid.image(np.nan_to_num(state.aligned(sequence, grid))), folder / file_names.before(sequence))
    return Preprocessing(
        **dict(record), reference=state.reference.sequence, channels=tuple(state.channels), labels=labels
    )
