"""A model that trains and runs in moments, and a cohort for it, for tests of the machinery around models."""

import csv
import tomllib

import numpy as np

from SlicerPrepAblation.models.pseudonyms import is_listed
from SlicerPrepAblation.training.settings import Settings, merged
from support.images import save_nifti, voxels_of

SHAPE = (40, 44, 40)

SETTINGS = """
sequences = ["t1ce", "flair"]
recipe = [{step = "resample", spacing_mm = 2}, {step = "zscore"}]
network = {widths = [8, 8]}
prediction = {mirror = false}

[optimisation]
steps = 40
batch = 2
learning_rate = 0.02
"""


def settings_with(**changes):
    return Settings.model_validate(merged(tomllib.loads(SETTINGS), changes))


def patients_in(listed, among="abcdefghipqrstxyz"):
    """Those of the one-letter names that a card's list of pseudonyms has."""
    found = "".join(name for name in among if is_listed(name, listed))
    assert len(found) == len(listed)
    return found


def write_cohort(folder, names, first=0, **columns):
    """A table of synthetic cases, each a block of noise with a brighter ball in it. `first` is the first one's seed.

    With grades, the balls are labelled as gliomas: enhancing if high-grade, else oedema.
    """
    if "grade" in columns:
        columns["labels"] = ["brats2023"] * len(names)
    rows = [["case", "t1ce", "flair", "seg", *columns]]
    for number, name in enumerate(names):
        rng = np.random.default_rng(first + number)
        ball = np.linalg.norm(np.moveaxis(np.indices(SHAPE), 0, -1) - rng.uniform(14, 26, 3), axis=-1) < 9
        label = 2 + (columns["grade"][number] in ("HGG", "IV")) if "grade" in columns else 1
        volumes = {s: (rng.normal(100, 10, SHAPE) + 60 * ball).astype(np.int16) for s in ("t1ce", "flair")}
        for kind, voxels in (volumes | {"seg": (label * ball).astype(np.uint8)}).items():
            save_nifti(folder / str(number) / f"{kind}.nii", voxels, np.diag([2, 2, 2, 1]))
        rows.append([name, *(f"{number}/{kind}.nii" for kind in rows[0][1:4]), *(c[number] for c in columns.values())])
    with (folder / "cohort.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return folder / "cohort.csv"


def add_dark_block(folder, value):
    """Give the case in `folder` a second structure, a dark block apart from its ball, with this label value."""
    volumes = {kind: voxels_of(folder / f"{kind}.nii").T.copy() for kind in ("t1ce", "flair", "seg")}
    block = np.zeros(SHAPE, bool)
    block[3:13, 30:41, 5:25] = True
    block &= volumes["seg"] == 0
    for kind, voxels in volumes.items():
        voxels[block] = value if kind == "seg" else voxels[block] - 55
        save_nifti(folder / f"{kind}.nii", voxels, np.diag([2, 2, 2, 1]))
