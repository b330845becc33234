import numpy as np
import pytest

from SlicerPrepAblation.core.shapes import dice
from SlicerPrepAblation.inference.confidence import confidence, low_confidence_parts
from SlicerPrepAblation.models.card import Prediction


def test_doubtful_parts_are_dropped_but_the_main_one_only_if_it_is_small():
    probability = np.zeros((3, 3, 20), np.float32)
    probability[:, :, :6], probability[:, :, 8:10], probability[1, 1, 15] = 0.6, 0.7, 0.95
    for spared_from_ml, dropped in ((54, [False, True, False]), (55, [True, True, False])):
        prediction = Prediction(min_confidence=0.75, spared_from_ml=spared_from_ml)
        assert low_confidence_parts(probability, prediction, 1.0)[1, 1, [0, 8, 15]].tolist() == dropped
    assert not low_confidence_parts(probability * 0, prediction, 1.0).any()


def test_confidence_is_the_mean_dice_with_masks_drawn_from_the_probabilities():
    rng = np.random.default_rng(0)
    probabilities = rng.beta(0.3, 0.6, (20, 20, 20))
    drawn = [dice(probabilities > 0.5, rng.random(probabilities.shape) < probabilities) for _ in range(50)]
    assert confidence(probabilities, probabilities > 0.5, 0.001) == pytest.approx(np.mean(drawn), abs=0.003)
    assert confidence(probabilities, probabilities > 1, 0.001) == 0
    assert confidence(probabilities, probabilities > 1, 0.0001) is None
