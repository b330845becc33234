"""Fits the weights in `checks/appearance.py` to the `train` patients of the cohort tables that it is given."""

import copy
import sys
from pathlib import Path

import numpy as np
from scipy import ndimage
from sklearn.linear_model import LogisticRegression

from benchmarks.swaps import stripped
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.preprocessing.checks.appearance import BrainScans

T1, T1CE, T2, FLAIR = Sequence
QUESTIONS = (([T2], [T1, T1CE, FLAIR]), ([FLAIR], [T1, T1CE]), ([T1CE], [T1]))


def degraded(voxels, rng):
    """With thicker slices, more noise or a bias field."""
    kind, usual = rng.integers(3), np.nanmedian(voxels)
    if kind == 0:
        return ndimage.uniform_filter1d(np.nan_to_num(voxels, nan=usual), 3, axis=0) + 0 * voxels
    if kind == 1:
        return voxels + rng.normal(0, 0.05 * usual, voxels.shape)
    return voxels * np.exp(np.tensordot(rng.normal(0, 0.004, 3), np.indices(voxels.shape), 1))


def examples_of(state, rng):
    brain = BrainScans(state)
    worse = copy.copy(brain)
    worse.scans = {sequence: degraded(voxels, rng) for sequence, voxels in brain.scans.items()}
    return [*brain.measures().items(), *worse.measures().items()]


def fitted(examples):
    names, columns = list(examples[0][1])[1:], []
    for yes, no in QUESTIONS:
        own = [(sequence in yes, [one[name] for name in names]) for sequence, one in examples if sequence in yes + no]
        answers, table = map(np.array, zip(*own, strict=True))
        mean, spread = table.mean(axis=0), table.std(axis=0)
        model = LogisticRegression(max_iter=1000).fit((table - mean) / spread, answers)
        weights = model.coef_[0] / spread
        columns.append([model.intercept_[0] - weights @ mean, *weights])
    return dict(zip(examples[0][1], map(tuple, np.round(columns, 2).T.tolist()), strict=True))


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    cases = [case for table in sys.argv[1:] for case in find_cases(Path(table)) if case.columns["split"] == "train"]
    print(fitted([example for _, state in stripped(cases) for example in examples_of(state, rng)]))
