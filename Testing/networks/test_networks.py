import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.small_model import settings_with

from SlicerPrepAblation.core.choices import NETWORKS
from SlicerPrepAblation.core.shapes import dice
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.inference import predictor, zooming
from SlicerPrepAblation.inference.confidence import confidence, doubtful_parts
from SlicerPrepAblation.inference.windows import slide
from SlicerPrepAblation.models.building import build_network
from SlicerPrepAblation.models.card import Card, Prediction
from SlicerPrepAblation.models.folder import open_model
from SlicerPrepAblation.models.locations import BUNDLED
from SlicerPrepAblation.models.network_specs import Windows
from SlicerPrepAblation.networks import zoomnet
from SlicerPrepAblation.networks.slicewise import Slicewise
from SlicerPrepAblation.networks.zoomnet import ZoomNet
from SlicerPrepAblation.workflows.train import train

CPU = torch.device("cpu")
# Each architecture with all its parts, as narrow as it can be and still learn.
TINY = {
    "zoomnet": {"widths": [8, 8]},
    "nnunet": {"widths": [4, 8, 8], "patch": 16, "deep_supervision": True},
    "unetr": {"width": 2, "hidden": 8, "heads": 2},
    "cmmnet": {"widths": [4, 4, 4, 4], "patch": 16, "pyramid": [1, 2], "pyramid_width": 2},
    "deepscan": {"stem": 4, "width": 4, "growth": 2, "units": 1, "patch": 24},
    "li": {"widths": [8, 8], "patch": 24, "neighbours": 1, "dropout": 0.1},
}


@pytest.mark.parametrize("name", NETWORKS)
def test_every_network_learns_segments_exports_and_fine_tunes(tmp_path, small_model, prepablation, name):
    cohort, model = small_model.parent / "cohort.csv", tmp_path / "model"
    if name == "zoomnet":
        model = small_model
    else:
        optimisation = {"augmentation": "none", "learning_rate": 0.03}
        train(find_cases(cohort), model, settings_with(network={"name": name, **TINY[name]}, optimisation=optimisation))
    assert open_model(model).card.validation.scores["lesion"]["dice"] > 0.7

    assert prepablation("models", "export", model, "--output", tmp_path / "model.ts").status == 0
    images = np.random.default_rng(0).normal(0.5, 2, (2, 21, 35, 18)).astype(np.float32)
    eager, scripted = (
        predictor.Predictor.load(open_model(m), CPU).probabilities(images) for m in (model, tmp_path / "model.ts")
    )
    assert eager.shape == (1, 21, 35, 18)
    assert np.ptp(eager) > 0.3
    assert np.abs(eager - scripted)[eager > 0].max() < 1e-4

    tuning = ["--from", model, "--layers", "last", "--steps", 1, "--output", tmp_path / "tuned"]
    assert prepablation("train", cohort, *tuning).status == 0
    before, after = (predictor.Predictor.load(open_model(m), CPU).networks[None] for m in (model, tmp_path / "tuned"))
    changed = [
        new for old, new in zip(before.parameters(), after.parameters(), strict=True) if not torch.equal(old, new)
    ]
    assert {*map(id, changed)} == {id(parameter) for layer in after.last_layers() for parameter in layer.parameters()}


@pytest.mark.parametrize("size", ["small", "paper"])
@pytest.mark.parametrize("name", NETWORKS)
def test_every_network_at_each_size_gives_a_logit_per_region_for_its_patches(name, size):
    content = {"sequences": ["t1", "t2"], "regions": ["WT", "TC", "ET"], "recipe": "aligned"}
    card = Card.model_validate(content | {"network": {"name": name, "size": size}})
    shape = getattr(card.network, "patch_shape", (32, 32, 32))
    with torch.device("meta") as no_memory:
        outputs = build_network(card, no_memory).training_logits(torch.empty(2, 2, *shape))
    expected = (2, 3, 1, *shape[1:]) if name in ("li", "deepscan") else (2, 3, *shape)
    assert [tuple(logits.shape) for logits in outputs] == [expected] * (3 if (name, size) == ("nnunet", "paper") else 1)


def test_the_papers_sizes_have_about_their_published_parameters(prepablation):
    sizes = {row["network"]: row for row in prepablation("models", "networks", "--json").rows if row["size"] == "paper"}
    assert sizes["unetr"]["parameters"] == pytest.approx(102e6, rel=0.03)
    assert sizes["cmmnet"]["ordinary"] / sizes["cmmnet"]["parameters"] == pytest.approx(20, rel=0.15)


def test_slices_are_put_back_where_they_came_from_in_every_plane():
    class MiddleSlice(torch.nn.Module):
        def forward(self, slabs):
            return slabs[:, :, 2]

    images = torch.randn(2, 3, 9, 10, 11)
    assert torch.allclose(Slicewise(MiddleSlice(), 2, 3)(images), images, atol=1e-6)


@given(st.tuples(*[st.integers(1, 30)] * 3), st.sampled_from([None, 4]), st.sampled_from([0, 0.25, 0.5]), st.booleans())
def test_windows_cover_any_volume_and_never_exceed_their_size(shape, multiple, overlap, mirror):
    def network(window):
        assert np.all(np.less_equal(window.shape[2:], (8, 12, 16)))
        assert multiple or window.shape[2:] == (8, 12, 16)
        return 2 * window

    images = torch.randn(2, *shape, generator=torch.Generator().manual_seed(0))
    found = slide(network, images, Windows((8, 12, 16), multiple), Prediction(overlap=overlap, mirror=mirror), CPU)
    assert np.abs(found - (2 * images).sigmoid().numpy()).max() < 1e-5


@pytest.mark.parametrize("mirror", [False, True])
def test_prediction_in_tiles_equals_one_pass_over_the_whole_volume(monkeypatch, mirror):
    for module in (zooming, zoomnet) if mirror else ():  # A mirrored pair has one set of candidates, from its mean.
        monkeypatch.setattr(module, "CANDIDATE_LOGIT", -np.inf)
    monkeypatch.setattr(zooming, "TILE", (7, 5, 9))
    network = predictor.Predictor.load(open_model("glioma"), CPU).networks[None]
    images = torch.randn(1, 4, 16, 32, 48, generator=torch.Generator().manual_seed(0))
    images[..., 4:12, 6:20, 8:24] += 3

    with torch.no_grad():
        whole = network(images).sigmoid()
        if mirror:
            whole = (whole + network(images.flip(-1)).sigmoid().flip(-1)) / 2
        tiled = zooming.zoom(network, images[0], mirror, CPU)

    assert np.ptp(whole.numpy()) > 0.5
    assert np.abs(tiled - whole[0].numpy()).max() < 1e-4


def test_the_bundled_model_is_small_and_its_card_accounts_for_its_scores():
    card = open_model("glioma").card
    assert sum(path.stat().st_size for path in BUNDLED.rglob("*")) < 25e6
    assert (len(card.training.patients), len(card.validation.patients)) == (136, 12)
    assert not set(card.training.patients) & set(card.validation.patients)
    assert card.training.command.startswith("prepablation train ")
    for region, floor in {"WT": 0.86, "TC": 0.78, "ET": 0.68}.items():
        assert card.validation.scores[region]["dice"] >= floor


def test_doubtful_parts_are_dropped_but_the_main_one_only_if_it_is_small():
    probability = np.zeros((3, 3, 20), np.float32)
    probability[:, :, :6], probability[:, :, 8:10], probability[1, 1, 15] = 0.6, 0.7, 0.95
    for spared_from_ml, dropped in ((54, [False, True, False]), (55, [True, True, False])):
        prediction = Prediction(min_confidence=0.75, spared_from_ml=spared_from_ml)
        assert doubtful_parts(probability, prediction, 1.0)[1, 1, [0, 8, 15]].tolist() == dropped
    assert not doubtful_parts(probability * 0, prediction, 1.0).any()


def test_confidence_is_the_mean_dice_with_masks_drawn_from_the_probabilities():
    rng = np.random.default_rng(0)
    probabilities = rng.beta(0.3, 0.6, (1, 20, 20, 20))
    drawn = [dice(probabilities > 0.5, rng.random(probabilities.shape) < probabilities) for _ in range(50)]
    assert confidence(probabilities, probabilities > 0.5, 0.001) == pytest.approx(np.mean(drawn), abs=0.003)
    assert confidence(probabilities, probabilities > 1, 0.001) is None


def test_a_zoomnet_with_fewer_inputs_starts_as_the_whole_one_with_the_others_blank():
    torch.manual_seed(0)
    whole, narrow = ZoomNet(4, 3, (8, 8)).eval(), ZoomNet(2, 3, (8, 8)).eval()
    own = narrow.state_dict()
    narrow.load_state_dict(own | {name: t for name, t in whole.state_dict().items() if t.shape == own[name].shape})
    narrow.take_inputs_from(whole, [0, 3])
    images = torch.randn(1, 4, 16, 16, 16) * torch.tensor([1, 0, 0, 1]).view(4, 1, 1, 1)
    assert torch.allclose(narrow(images[:, [0, 3]]), whole(images), atol=1e-5)
