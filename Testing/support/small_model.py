"""A model that trains and runs in moments, and a cohort for it, for tests of the machinery around models."""

import csv

import numpy as np

from support.images import save_nifti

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


def write_cohort(folder, names, **columns):
    """A table of synthetic cases, each a block of noise with a brighter ball in it."""
    rows = [["case", "t1ce", "flair", "seg", *columns]]
    for number, name in enumerate(names):
        rng = np.random.default_rng(number)
        ball = np.linalg.norm(np.moveaxis(np.indices(SHAPE), 0, -1) - rng.uniform(14, 26, 3), axis=-1) < 9
        volumes = {s: (rng.normal(100, 10, SHAPE) + 60 * ball).astype(np.int16) for s in ("t1ce", "flair")}
        for kind, voxels in (volumes | {"seg": ball.astype(np.uint8)}).items():
            save_nifti(folder / str(number) / f"{kind}.nii", voxels, np.diag([2, 2, 2, 1]))
        rows.append([name, *(f"{number}/{kind}.nii" for kind in rows[0][1:4]), *(c[number] for c in columns.values())])
    with (folder / "cohort.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return folder / "cohort.csv"
