import numpy as np
import pytest
import torch
from support.small_model import settings_with

from SlicerPrepAblation.core.choices import NETWORKS
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.inference.predictor import Predictor
from SlicerPrepAblation.models.building import build_network
from SlicerPrepAblation.models.card import Card
from SlicerPrepAblation.models.folder import open_model
from SlicerPrepAblation.models.locations import BUNDLED
from SlicerPrepAblation.models.weights import load_networks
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
    opened = open_model(model)
    before = load_networks(opened, CPU)[None]
    predictors = [Predictor.of_networks(opened.card, {None: before}, CPU)]
    predictors += [Predictor.load(open_model(one), "cpu") for one in (model, tmp_path / "model.ts")]
    assert [one.runtime.name for one in predictors] == ["torch", "onnxruntime", "torch"]
    eager, light, scripted = (one.probabilities(images) for one in predictors)
    assert np.abs(eager - light).max() < 1e-4
    assert eager.shape == (1, 21, 35, 18)
    assert np.ptp(eager) > 0.3
    assert np.abs(eager - scripted)[eager > 0].max() < 1e-4

    tuning = ["--from", model, "--layers", "last", "--steps", 1, "--output", tmp_path / "tuned"]
    assert prepablation("train", cohort, *tuning).status == 0
    after = load_networks(open_model(tmp_path / "tuned"), CPU)[None]
    changed = [
        new for old, new in zip(before.parameters(), after.parameters(), strict=True) if not torch.equal(old, new)
    ]
    assert {*map(id, changed)} == {id(parameter) for layer in after.last_layers() for parameter in layer.parameters()}


@pytest.mark.parametrize("size", ["small", "paper"])
@pytest.mark.parametrize("name", NETWORKS)
def test_every_network_at_each_size_gives_a_logit_per_region_for_its_patches(name, size):
    content = {"sequences": ["t1", "t2"], "regions": ["WT", "TC", "ET"], "recipe": "aligned"}
    card = Card.model_validate(content | {"network": {"name": name, "size": size}})
    # ZoomNet's patch is at half resolution.
    shape = tuple(side * (2 if name == "zoomnet" else 1) for side in card.network.patch_shape)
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


def test_the_bundled_model_is_small_and_its_card_accounts_for_its_scores():
    card = open_model("glioma").card
    assert sum(path.stat().st_size for path in BUNDLED.rglob("*")) < 25e6
    assert (len(card.training.patients), len(card.validation.patients)) == (331, 12)
    assert not set(card.training.patients) & set(card.validation.patients)
    assert card.training.command == "python -m model_recipes.glioma"
    for region, floor in {"WT": 0.86, "TC": 0.78, "ET": 0.68}.items():
        assert card.validation.scores[region]["dice"] >= floor


def test_a_zoomnet_with_fewer_inputs_starts_as_the_whole_one_with_the_others_blank():
    torch.manual_seed(0)
    whole, narrow = ZoomNet(4, 3, (8, 8)).eval(), ZoomNet(2, 3, (8, 8)).eval()
    own = narrow.state_dict()
    narrow.load_state_dict(own | {name: t for name, t in whole.state_dict().items() if t.shape == own[name].shape})
    narrow.take_inputs_from(whole, [0, 3])
    images = torch.randn(1, 4, 16, 16, 16) * torch.tensor([1, 0, 0, 1]).view(4, 1, 1, 1)
    assert torch.allclose(narrow(images[:, [0, 3]]), whole(images), atol=1e-5)
