import numpy as np
import pytest
import torch

from SlicerPrepAblation.models import predictor
from SlicerPrepAblation.models.card import Prediction
from SlicerPrepAblation.models.folder import open_model
from SlicerPrepAblation.models.locations import BUNDLED


@pytest.mark.parametrize("mirror", [False, True])
def test_prediction_in_tiles_equals_one_pass_over_the_whole_volume(monkeypatch, mirror):
    monkeypatch.setattr(predictor, "CANDIDATE_LOGIT", -np.inf)
    monkeypatch.setattr(predictor, "TILE", 7)
    loaded = predictor.Predictor.load(open_model("glioma"), torch.device("cpu"))
    tiled = predictor.Predictor(
        loaded.card.model_copy(update={"prediction": Prediction(mirror=mirror)}), loaded.network
    )
    images = torch.randn(1, 4, 16, 32, 48, generator=torch.Generator().manual_seed(0))
    images[..., 4:12, 6:20, 8:24] += 3

    with torch.no_grad():
        whole = loaded.network(images).sigmoid()
        if mirror:
            whole = (whole + loaded.network(images.flip(-1)).sigmoid().flip(-1)) / 2

    assert np.ptp(whole.numpy()) > 0.5
    assert np.abs(tiled.probabilities(images[0].numpy()) - whole[0].numpy()).max() < 1e-4


def test_the_bundled_model_is_small_and_its_card_accounts_for_its_scores():
    card = open_model("glioma").card
    assert sum(path.stat().st_size for path in BUNDLED.rglob("*")) < 25e6
    assert (len(card.training.patients), len(card.validation.patients)) == (66, 12)
    assert not set(card.training.patients) & set(card.validation.patients)
    assert card.training.command.startswith("prepablation train ")
    for region, floor in {"WT": 0.86, "TC": 0.78, "ET": 0.68}.items():
        assert card.validation.scores[region]["dice"] >= floor


def test_doubtful_parts_are_dropped_but_never_the_main_one():
    probability = np.zeros((3, 3, 20), np.float32)
    probability[:, :, :6], probability[:, :, 8:10], probability[1, 1, 15] = 0.6, 0.7, 0.95
    assert predictor.drop_doubtful_parts(probability, 0.75) == 18
    assert probability[1, 1, [0, 8, 15]].tolist() == pytest.approx([0.6, 0, 0.95])
    assert predictor.drop_doubtful_parts(probability * 0, 0.75) == 0
