"""Brains without a glioma. With no tumour to widen their z-scores, normal tissue stands out more than in a patient."""

from pathlib import Path

import numpy as np

from model_recipes.derived_cases import Row, healthy_columns, saved
from SlicerPrepAblation.core.grid import Grid, in_lps_order
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.references import read_reference


def mirrored_scans(case: Case) -> tuple[Grid, dict[Sequence, np.ndarray]] | None:
    """Return a prepared case's scans with its healthy half mirrored onto the other; `None` if it has no such half."""
    images = {sequence: in_lps_order(image) for sequence, image in case.read(tuple(Sequence)).items()}
    grid = Grid.of(images[Sequence.T1CE])
    middle = round(np.nonzero(grid.sample(images[Sequence.T1CE]))[2].mean())
    if (columns := healthy_columns(read_reference(case).on(grid).labels > 0, middle, grid)) is None:
        return None
    return grid, {sequence: grid.sample(image)[..., columns] for sequence, image in images.items()}


def write_healthy_cohort(cases: list[Case], output: Path) -> list[Row]:
    """Write the mirrored healthy half of each case that has one."""
    return [_saved(case, "healthy", *found, output) for case in cases if (found := mirrored_scans(case))]


def write_ms_cohort(cases: list[Case], output: Path) -> list[Row]:
    """Write a copy of each synthetic MS case, as a brain without a glioma."""
    rows = []
    for case in cases:
        images = case.read(tuple(case.scans))
        grid = Grid.of(images[Sequence.FLAIR])
        rows.append(_saved(case, "ms", grid, {sequence: grid.sample(one) for sequence, one in images.items()}, output))
    return rows


def _saved(case: Case, kind: str, grid: Grid, scans: dict[Sequence, np.ndarray], output: Path) -> Row:
    files = {str(sequence): voxels for sequence, voxels in scans.items()} | {"seg": np.zeros(grid.shape, np.uint8)}
    return saved(f"{case.name}-{kind}", grid, files, "brats2023", output) | {"patient": case.patient}
