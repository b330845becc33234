"""Making and writing the cohorts that a recipe derives from its patients."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.io.tables import write_table
from SlicerPrepAblation.storage.atomic import new_folder

TABLE = "cohort.csv"
MAX_TUMOUR_ML = 0.3
Row = dict[str, str]


def healthy_columns(tumour: np.ndarray, middle: int, grid: Grid) -> np.ndarray | None:
    """Return the columns that mirror a half without tumour about the column `middle`; `None` if both have some."""
    for side in (-1, 1):
        columns = (middle + side * np.abs(np.arange(grid.size[0]) - middle)).clip(0, grid.size[0] - 1)
        if tumour[..., columns].sum() * grid.voxel_ml <= 2 * MAX_TUMOUR_ML:
            return columns
    return None


def saved(case: str, grid: Grid, volumes: Mapping[str, np.ndarray], labels: str, output: Path) -> Row:
    """Write a training case's scans and its mask, `seg`, and return its row in the cohort table."""
    (output / case).mkdir(parents=True)
    for name, voxels in volumes.items():
        stored = voxels.astype(np.float32) if voxels.dtype == float else voxels
        sitk.WriteImage(grid.image(stored), str(output / case / f"{name}.nii"))
    return {"case": case, **{name: f"{case}/{name}.nii" for name in volumes}, "labels": labels, "split": "train"}


def derived_cohort(folder: Path, write: Callable[[Path], list[Row]]) -> list[Case]:
    """Return the cases in `folder`. If it is missing, `write` first fills a new one and returns the table's rows."""
    if not folder.exists():
        with new_folder(folder) as temporary:
            rows = write(temporary)
            write_table(temporary / TABLE, list(rows[0]), rows)
    return find_cases(folder / TABLE)
