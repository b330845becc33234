"""The BraTS 2023 scores by lesion, on cases that are worked by hand."""

import numpy as np
import pytest

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.evaluation.scores import Outcome, Scores, score, summarise

GRID = Grid.from_affine((60, 24, 16), np.eye(4))


def blocks(*spans, side=5):
    """Blocks with a square section, which run along i between each pair of indices."""
    mask = np.zeros(GRID.shape, bool)
    for start, stop in spans:
        mask[3 : 3 + side, 4 : 4 + side, start:stop] = True
    return mask


@pytest.mark.parametrize(
    ("predicted", "reference", "dice", "hd95_mm"),
    [
        pytest.param([], [], 1, 0, id="nothing in either"),
        pytest.param([(7, 17)], [(5, 15)], 0.8, 2, id="shifted by two of ten voxels"),
        pytest.param([(5, 15)], [(5, 15), (40, 43)], 1 / 2, 374 / 2, id="a small miss weighs as much as a large hit"),
        pytest.param([(5, 15), (30, 31), (40, 41)], [(5, 15)], 1 / 3, 2 * 374 / 3, id="two false lesions"),
        pytest.param([(5, 15)], [(5, 15), (40, 42)], 1, 0, id="a missed lesion of 50 cubic mm is ignored"),
        pytest.param([(5, 15), (39, 45)], [(5, 15), (40, 42)], 1, 0, id="and so is what was predicted there"),
        pytest.param([], [(40, 42)], 1, 0, id="only an ignored lesion"),
        pytest.param([(5, 15)], [], 0, 374, id="no reference"),
        pytest.param([(5, 15)], [(5, 15), (21, 31)], 2 / 3, 16, id="parts six voxels apart are one lesion"),
        pytest.param([(5, 15)], [(5, 15), (22, 32)], 1 / 2, 374 / 2, id="parts seven voxels apart are two"),
        pytest.param([(17, 20)], [(5, 15)], 0, 12, id="a part in the dilation is matched"),
        pytest.param([(18, 20)], [(5, 15)], 0, 374, id="a part beyond it is false, and the lesion missed"),
        # The far end, at 20 mm, is only 4% of the predicted surface.
        pytest.param([(5, 35)], [(5, 15), (25, 35)], 1 / 2, 19, id="one part is compared with both lesions"),
    ],
)
def test_scores_by_lesion(predicted, reference, dice, hd95_mm):
    scores = score(blocks(*predicted), blocks(*reference), GRID)
    assert (scores.lesionwise_dice, scores.lesionwise_hd95_mm) == pytest.approx((dice, hd95_mm))


def test_sizes_and_distances_are_in_millimetres():
    coarse = Grid.from_affine(GRID.size, np.diag([1.5, 1, 1, 1]))
    scores = score(blocks((7, 17)), blocks((5, 15), (40, 42)), coarse)
    assert (scores.lesionwise_dice, scores.lesionwise_hd95_mm) == pytest.approx((0.8 / 2, (3 + 374) / 2))


def test_a_mean_is_left_out_if_some_case_was_stored_without_the_score():
    new, stored = score(blocks((7, 17)), blocks((5, 15)), GRID), Scores(*[1.0] * 10, Outcome.BOTH_PRESENT)
    assert summarise([{"WT": new}])["WT"]["lesionwise_dice"] == 0.8
    assert "lesionwise_dice" not in summarise([{"WT": new}, {"WT": stored}])["WT"]
