"""Marks for review, on a network whose probabilities are known."""

from types import SimpleNamespace

import numpy as np
import pytest
import SimpleITK as sitk
from pydantic import ValidationError
from scipy.special import logit

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.label_schemes import ENHANCING, NECROSIS
from SlicerPrepAblation.inference.predictor import Predictor
from SlicerPrepAblation.models.card import Card
from SlicerPrepAblation.preprocessing.prepared import Prepared
from SlicerPrepAblation.workflows.segment.doubts import doubts_about

LIMITS = {"WT": 0.86, "TC": 0.55, "ET": 0.7}
USUAL = {"WT": 0.9, "TC": 0.9, "ET": 0.8}


def card_with(**prediction):
    validation = {"method": "", "patients": [], "scores": {key: {"dice": dice} for key, dice in USUAL.items()}}
    content = {"sequences": ["t1ce"], "regions": list(USUAL), "recipe": "aligned", "network": "li"}
    return Card.model_validate(content | {"validation": validation, "prediction": {"mirror": False, **prediction}})


def predicted(card, core=1.0, enhancing=0.0, enhancing_slices=20, haze=0.0):
    """A tumour of 8 mL, all of it core, with 0.4 mL of enhancement in each slice, and a haze of it in the others."""
    chances = np.zeros((3, 32, 32, 32), np.float32)
    chances[:, :20, :20, :20] = np.reshape([1, core, haze], (3, 1, 1, 1))
    chances[2, :enhancing_slices, :20, :20] = enhancing
    runtime = SimpleNamespace(run=lambda *_: logit(chances).clip(-30, 30))
    grid = Grid.of(sitk.Image(32, 32, 32, sitk.sitkUInt8))
    prepared = Prepared(np.ones((1, 32, 32, 32), np.float32), np.ones((32, 32, 32), bool), grid, grid)
    return Predictor(card, runtime).predict(prepared)


@pytest.mark.parametrize(("core", "expected"), [(0.45, 0.5), (0.01, 1.0)])
def test_a_region_that_was_only_just_missed_lowers_the_confidence(core, expected):
    assert predicted(card_with(), core=core).confidence == expected


def test_each_region_is_held_to_its_own_limit_and_named():
    card = card_with(review_below=LIMITS)
    found = predicted(card, core=0.52, enhancing=0.52)  # Dice 2 x 0.52 / 1.52 in both.

    assert found.region_confidence == pytest.approx({"WT": 1, "TC": 0.684, "ET": 0.684}, abs=0.001)
    (reason,) = doubts_about(found, card, USUAL).reasons
    assert "enhancing tumour (0.68)" in reason
    assert "core" not in reason


def test_missing_sequences_raise_a_limit_and_mark_outright_only_without_one():
    card, poorer = card_with(review_below=LIMITS), {"WT": 0.9, "TC": 0.7}

    sure = doubts_about(predicted(card), card, poorer)
    unsure = doubts_about(predicted(card, core=0.52), card, poorer)
    one_limit = doubts_about(predicted(card), card_with(), poorer)

    assert not sure.reasons
    assert "TC was 0.70 rather than 0.90" in sure.remarks[0]
    assert "tumour core (0.68)" in unsure.reasons[0]
    assert "TC was 0.70 rather than 0.90" in one_limit.reasons[0]


@pytest.mark.parametrize(
    ("speck_ml", "slices", "haze", "is_dropped"),
    [(0.5, 1, 0.07, True), (0.5, 1, 0, False), (0.5, 2, 0.3, False), (0, 1, 0.07, False)],
)
def test_enhancement_becomes_core_only_if_it_is_both_small_and_doubtful(speck_ml, slices, haze, is_dropped):
    card = card_with(speck_ml=speck_ml, review_below=LIMITS)

    found = predicted(card, enhancing=0.55, enhancing_slices=slices, haze=haze)

    counts = np.bincount(found.mask.labels.ravel(), minlength=5)
    assert counts[ENHANCING.value] == (0 if is_dropped else 400 * slices)
    assert counts[ENHANCING.value] + counts[NECROSIS.value] == 8000
    assert any("speck (0.4 mL)" in remark for remark in doubts_about(found, card, USUAL).remarks) == is_dropped


def test_a_limit_for_an_unknown_region_is_refused():
    with pytest.raises(ValidationError, match="only the regions WT, TC, ET"):
        card_with(review_below={"core": 0.5})
