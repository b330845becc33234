"""Training on cohorts in which some masks outline only the whole tumour."""

import numpy as np
import pandas
import pytest
from support.images import voxels_of
from support.small_model import settings_with, write_cohort

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.workflows.train import train

NETWORK = {"name": "li", "widths": [4, 4], "patch": 16, "dropout": 0}


@pytest.fixture
def cohort(tmp_path):
    """Balls that all look alike. One is labelled enhancing throughout, and the others are only outlined."""
    path = write_cohort(tmp_path, "abcde", grade=["HGG", *["LGG"] * 4], split=[*["train"] * 4, "validation"])
    table = pandas.read_csv(path)
    table["labels"] = ["brats2023", *["2=lesion"] * 4]
    table.to_csv(path, index=False)
    return path


def test_an_outline_says_nothing_against_the_parts_inside_it(tmp_path, cohort, prepablation):
    """Were the outlines taken for oedema, they would outvote the one full mask."""
    optimisation = {"steps": 120, "batch": 16, "augmentation": "none", "learning_rate": 0.01}
    settings = settings_with(network=NETWORK, optimisation=optimisation, binary_masks="WT")

    card = train(find_cases(cohort), tmp_path / "model", settings)

    assert (card.regions, list(card.validation.scores)) == (("WT", "TC", "ET"), ["WT"])
    assert card.validation.scores["WT"]["dice"] > 0.8
    prepablation("segment", cohort, "--only", "e", "--model", tmp_path / "model", "--output", tmp_path / "out")
    mask = voxels_of(tmp_path / "out" / "e" / "mask.nii.gz")
    assert np.mean(mask[mask > 0] == 3) > 0.8


def test_binary_masks_are_not_taken_for_whole_tumours_unasked(tmp_path, cohort):
    with pytest.raises(InputError, match=r'b: the cohort mixes .* binary_masks = "WT"'):
        train(find_cases(cohort), tmp_path / "model", settings_with())
