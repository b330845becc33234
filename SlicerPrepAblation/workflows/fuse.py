"""The work of `fuse`: writing each case's fusion map, on its reference scan's own grid."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from SlicerPrepAblation.core.progress import OnProgress, ignore
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.io.volumes import write_image
from SlicerPrepAblation.preprocessing.case_state import FUSION, CaseState
from SlicerPrepAblation.preprocessing.steps.align import Align
from SlicerPrepAblation.preprocessing.steps.fusion import Fuse
from SlicerPrepAblation.preprocessing.steps.strip import Strip
from SlicerPrepAblation.results.files import write_aligned_scans
from SlicerPrepAblation.storage import file_names
from SlicerPrepAblation.storage.case_folders import CaseFolders
from SlicerPrepAblation.workflows.pools import THIS_PROCESS, Pool
from SlicerPrepAblation.workflows.processed_cases import Processed, Processing, RecipeRun
from SlicerPrepAblation.workflows.runner import Runner


class Fusion(Processing):
    """The content of `fusion.json`: the weights of the sequences, and how much of them the map explains."""

    method: str
    weights: dict[Sequence, float]
    singular_values: tuple[float, ...]
    explained_variance: float
    correlation: float


def fuse(
    cases: list[Case],
    step: Fuse,
    output: Path,
    *,
    fit_on: list[Case] | None = None,
    save_aligned: bool = False,
    pool: Pool = THIS_PROCESS,
    on_progress: OnProgress = ignore,
    on_notice: Callable[[str], None] = ignore,
    on_outcome: Callable[[Processed], None] = ignore,
) -> list[Processed]:
    """Align and strip each case, and write its fusion map. The method 'fitted' learns from `fit_on` or `cases`."""
    folders = CaseFolders[Processing](output, file_names.FUSION, Fusion)
    write, recipe = partial(_write, save_aligned=save_aligned), (Align(), Strip(crop=False), step)
    run = RecipeRun(recipe, step.sequences, folders, write, save_aligned)
    runner = Runner(on_progress, pool, shared=(output,))
    return run.fitted(fit_on or cases, on_progress, on_notice).over(cases, runner, on_outcome)


def _write(_: Case, state: CaseState, record: Processing, folder: Path, *, save_aligned: bool) -> Fusion:
    inside = state.grid.image(np.nan_to_num(state.channel(FUSION)) * state.brain_on(state.grid))
    grid = state.patient_grid
    write_image(grid.image(grid.sample(inside, nearest=True)), folder / file_names.processed(FUSION))
    if save_aligned:
        write_aligned_scans(state, folder)
    last = record.steps[-1]
    return Fusion.model_validate(dict(record) | last.findings | {"method": last.parameters["method"]})
