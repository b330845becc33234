"""TorchScript files and MONAI bundles."""

import json
import shutil
import warnings

import nibabel
import numpy as np
import pytest
import torch
from monai import inferers, transforms
from monai.bundle import ConfigParser
from monai.networks.nets import SegResNet
from support.images import region_dice, voxels_of
from support.real_data import SMALL_CASE, files_of, needs_data
from support.small_model import write_cohort

from SlicerPrepAblation.core.labels import LabelScheme, Region, Segment
from SlicerPrepAblation.inference.predictor import Predictor
from SlicerPrepAblation.models import bundles
from SlicerPrepAblation.models.building import build_network
from SlicerPrepAblation.models.card import Card
from SlicerPrepAblation.models.folder import open_model
from SlicerPrepAblation.models.locations import needs_torch
from SlicerPrepAblation.models.weights import write_model
from SlicerPrepAblation.preprocessing.checks import completeness as wholeness

SIGMOID = {"_target_": "Activationsd", "sigmoid": True}
NETWORK = {
    "blocks_down": [1, 2, 2, 4],
    "blocks_up": [1, 1, 1],
    "in_channels": 4,
    "out_channels": 3,
    "dropout_prob": 0.2,
}


def write_bundle(folder, window, **changes):
    """With the facts of `brats_mri_segmentation` 0.5.2, but a narrower network and seeded weights."""

    def side(*names):
        return {"num_channels": len(names), "channel_def": dict(enumerate(names))}

    torch.manual_seed(0)
    network = SegResNet(init_filters=8, **NETWORK).eval()
    formats = {
        "inputs": {"image": side("T1c", "T1", "T2", "FLAIR")},
        "outputs": {"pred": side("Tumor core", "Whole tumor", "Enhancing tumor")},
    }
    config = {
        "filters": 8,
        "network_def": {"_target_": "SegResNet", "init_filters": "@filters", **NETWORK},
        "preprocessing": {
            "transforms": [
                {"_target_": "LoadImaged"},
                {"_target_": "NormalizeIntensityd", "nonzero": True, "channel_wise": True},
            ]
        },
        "inferer": {"roi_size": window, "overlap": 0.5},
        "postprocessing": {"transforms": [SIGMOID]},
    }
    for part in ("configs", "models"):
        (folder / part).mkdir(parents=True)
    (folder / "configs" / "metadata.json").write_text(json.dumps({"name": "BraTS", "network_data_format": formats}))
    (folder / "configs" / "inference.json").write_text(json.dumps(config | changes))
    torch.save(network.state_dict(), folder / "models" / "model.pt")
    return network


def save_script(module, path, example):
    with warnings.catch_warnings(action="ignore"):
        torch.jit.trace(module, example).save(path)


@needs_data
def test_a_bundle_gives_the_mask_that_monai_gives_however_the_scans_are_stored(tmp_path, prepablation, monkeypatch):
    scans = [nibabel.load(files_of(SMALL_CASE)[sequence]) for sequence in ("t1ce", "t1", "t2", "flair")]
    assert nibabel.aff2axcodes(scans[0].affine) == ("L", "P", "S")
    # The 2 mm case stands in for a BraTS file, at an eighth of the voxels.
    monkeypatch.setattr(bundles, "_BRATS_FIELD", [2 * side for side in scans[0].shape])
    monkeypatch.setattr(wholeness, "MAX_LESION_SHARE", 1)  # Random weights take half of the brain for tumour.
    steps = [
        {"_target_": "Spacingd", "pixdim": [2, 2, 2]},
        {"_target_": "NormalizeIntensityd", "nonzero": True, "channel_wise": True},
    ]
    network = write_bundle(tmp_path / "bundle", [80, 96, 80], preprocessing={"transforms": steps})
    stacked = transforms.NormalizeIntensity(nonzero=True, channel_wise=True)(np.stack([s.get_fdata() for s in scans]))
    with torch.no_grad():
        core, whole, enhancing = (
            inferers.sliding_window_inference(stacked[None], (80, 96, 80), 1, network)[0].numpy() > 0
        )
    theirs = np.select([enhancing, core, whole], [3, 1, 2]) * (scans[0].get_fdata() != 0)
    for sequence, path in files_of(SMALL_CASE).items():
        (tmp_path / "ras").mkdir(exist_ok=True)
        nibabel.as_closest_canonical(nibabel.load(path)).to_filename(tmp_path / "ras" / f"{sequence}.nii")

    assert prepablation("models", "import", tmp_path / "bundle", "--output", tmp_path / "imported").status == 0
    assert [needs_torch(tmp_path / model) for model in ("bundle", "imported")] == [True, False]
    for model, case, order in (("bundle", SMALL_CASE, 1), ("imported", tmp_path / "ras", -1)):
        (row,) = prepablation(
            "segment", case, "--model", tmp_path / model, "--output", tmp_path / f"by {model}", "--json"
        ).rows
        assert min(region_dice(voxels_of(f"{row['folder']}/mask.nii.gz").T[::order, ::order], theirs)) > 0.99


def after(target, **settings):
    return {"postprocessing": {"transforms": [SIGMOID, {"_target_": target, **settings}]}}


def test_a_bundles_references_and_disabled_steps_are_read_as_monai_reads_them(tmp_path):
    numbering = "$lambda x: torch.where(x[[2]] > 0, 4, torch.where(x[[0]] > 0, 1, torch.where(x[[1]] > 0, 2, 0)))"
    changes = {
        "plan": {"sizes": [[8, 8, 8], [32, 48, 64]], "mm": [2, 2, 2], "turn": False, "off": "True"},
        "spacing": {"_target_": "Spacingd", "keys": "image", "pixdim": "@plan#mm", "_disabled_": False},
        "inferer": {
            "_target_": "SlidingWindowInferer",
            "roi_size": "@plan::sizes::1",
            "overlap": "@::cval",
            "cval": 0.1,
        },
        "preprocessing": {
            "_target_": "Compose",
            "transforms": [
                {"_target_": "Orientationd", "keys": "image", "axcodes": "RAS", "_disabled_": "$not @plan::turn"},
                {"_target_": "ScaleIntensityd", "keys": "image", "_disabled_": "@plan::off"},
                "@spacing",
                {"_target_": "NormalizeIntensityd", "keys": "image", "nonzero": True, "channel_wise": True},
            ],
        },
        "postprocessing": {
            "transforms": [
                SIGMOID,
                {"_target_": "KeepLargestConnectedComponentd", "_disabled_": True},
                {"_target_": "AsDiscreted", "threshold": 0.5},
                {"_target_": "Lambdad", "func": numbering},
            ]
        },
    }
    write_bundle(tmp_path, None, **changes)
    card, parser = open_model(tmp_path).card, ConfigParser(changes)
    spacing, _ = parser.get_parsed_content("preprocessing").transforms
    inferer = parser.get_parsed_content("inferer")
    assert (list(card.network.window), card.prediction.overlap) == (inferer.roi_size, inferer.overlap)
    assert (card.network.axes, card.recipe[1].spacing_mm) == ("LPS", spacing.spacing_transform.pixdim[0])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"filters": "$open('ran', 'w')"}, "is code, which we don't run"),
        ({"network_def": {"_target_": "os.system", "command": "touch ran"}}, "architecture"),
        ({"preprocessing": {"transforms": [{"_target_": "ScaleIntensityd"}]}}, "no step like its ScaleIntensityd"),
        (after("KeepLargestConnectedComponentd"), "no step like its KeepLargestConnectedComponentd in postprocessing"),
        (after("KeepLargestConnectedComponentd", _disabled_="$open('ran', 'w')"), "is code, which we don't run"),
        (after("scripts.AsDiscreted"), "no step like its scripts.AsDiscreted"),
        (after("AsDiscreted", threshold=0.3), "its threshold is not"),
        (after("AsDiscreted", argmax=True), "a sigmoid for each region"),
        (after("Lambdad", func="$lambda x: open('ran', 'w')"), "Lambdad in its postprocessing is code"),
        ({"filters": "@filters"}, "go round in a circle"),
        ({"filters": 16}, "don't fit its card"),
        ({"inferer": {}}, "lacks something"),
    ],
)
def test_a_bundle_that_we_cannot_follow_is_refused_and_nothing_of_it_runs(
    tmp_path, prepablation, monkeypatch, changes, cause
):
    monkeypatch.chdir(tmp_path)
    write_bundle(tmp_path / "bundle", [32, 32, 32], **changes)
    run = prepablation("models", "import", "bundle", "--output", "model")
    assert (run.status, cause in run.err) == (2, True), run.err
    assert [path.name for path in tmp_path.iterdir()] == ["bundle"]


class BrightOnOneSide(torch.nn.Module):
    """Marks bright voxels of its second channel, in the second half of its first axis only."""

    def __init__(self, activation):
        super().__init__()
        self.activation = activation

    def forward(self, images):
        logit = (images[:, 1:] - 1.5) * 10 - 1000 * (torch.arange(48) < 24).view(48, 1, 1)
        return {
            "sigmoid": logit,
            "none": logit.sigmoid(),
            "softmax": torch.cat([0 * logit, logit], 1),
            "shares": torch.cat([0 * logit, logit], 1).softmax(1),
        }[self.activation]


def write_card(path, **network):
    described = {"name": "torchscript", "axes": "RAS", "outputs": ["lesion"], "window": [48, 48, 48]} | network
    card = {"sequences": ["t1ce", "flair"], "regions": ["lesion"], "recipe": [{"step": "zscore"}], "network": described}
    path.write_text(json.dumps(card | {"prediction": {"mirror": False}}))


@pytest.mark.parametrize(
    ("axes", "activation", "kept"),
    [
        ("RAS", "sigmoid", np.s_[20:]),
        ("LPS", "none", np.s_[:20]),
        ("IRA", "softmax", np.s_[:, :, :20]),
        ("ALS", "shares", np.s_[:, 22:]),
    ],
)
def test_a_users_torchscript_gets_its_own_axis_order(tmp_path, prepablation, axes, activation, kept):
    cohort = write_cohort(tmp_path, "a")
    save_script(BrightOnOneSide(activation), tmp_path / "own.ts", torch.zeros(1, 2, 48, 48, 48))
    outputs = ["background", "lesion"] if activation in ("softmax", "shares") else ["lesion"]
    right, wrong = ("probabilities", "logits") if activation in ("none", "shares") else ("logits", "probabilities")
    write_card(tmp_path / "card.json", axes=axes, gives=right, outputs=outputs)
    write_card(tmp_path / "wrong.json", axes=axes, gives=wrong, outputs=outputs)
    model = ["--model", tmp_path / "own.ts", "--output", tmp_path / "out"]
    assert "needs a card" in prepablation("segment", cohort, *model).err
    assert f"look like {right}" in prepablation("segment", cohort, *model, "--card", tmp_path / "wrong.json").err

    assert prepablation("segment", cohort, *model, "--card", tmp_path / "card.json").status == 0

    flair, expected = nibabel.load(tmp_path / "0" / "flair.nii").get_fdata(), np.zeros((40, 44, 40), bool)
    expected[kept] = ((flair - flair.mean()) / flair.std() > 1.5)[kept]
    assert np.mean((voxels_of(tmp_path / "out" / "a" / "mask.nii.gz").T > 0) != expected) < 1e-3 < expected.mean()


def test_torchscript_that_the_user_did_not_name_is_never_loaded(tmp_path, small_model, prepablation, monkeypatch):
    folder = shutil.copytree(small_model, tmp_path / "folder")
    write_card(folder / "card.json")
    write_bundle(tmp_path / "bundle", [32, 32, 32])
    for path in (folder / "weights.safetensors", tmp_path / "bundle" / "models" / "model.pt"):
        save_script(torch.nn.ReLU(), path, torch.zeros(1))
    monkeypatch.setattr(torch.jit, "load", lambda *_, **__: pytest.fail("it was loaded"))
    for model in (folder, tmp_path / "bundle"):
        run = prepablation("segment", small_model.parent / "cohort.csv", "--model", model, "--output", tmp_path / "out")
        assert (run.status, "loaded only" in run.err) == (2, True)


def test_a_card_that_does_not_fit_its_torchscript_fails_the_case(tmp_path, prepablation):
    save_script(torch.nn.Conv3d(2, 3, 1), tmp_path / "own.ts", torch.zeros(1, 2, 4, 4, 4))
    write_card(tmp_path / "own.json")
    run = prepablation(
        "segment", write_cohort(tmp_path, "a"), "--model", tmp_path / "own.ts", "--output", tmp_path / "o"
    )
    assert (run.status, "3 outputs" in run.err) == (2, True), run.err


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_without_a_gpu_is_an_error_and_auto_records_the_cpu(tmp_path, small_model, prepablation):
    run = prepablation("train", small_model.parent / "cohort.csv", "--device", "cuda", "--output", tmp_path / "model")
    assert (run.status, "no CUDA GPU" in run.err) == (2, True)
    assert prepablation("models", "describe", small_model, "--json").rows[0]["training"]["device"] == "cpu"
    listed = prepablation("models", "list", small_model.parent, "--json").rows
    assert [row["model"] for row in listed] == ["glioma", "ms", str(small_model)]


def test_a_model_with_more_regions_than_segments_gives_the_same_as_torchscript(tmp_path, prepablation):
    segments = tuple(Segment(key, value, key, (255, 0, 0)) for value, key in enumerate(("left", "right"), 1))
    regions = tuple(Region("_".join(keys), "Part", keys) for keys in (("left",), ("right",), ("left", "right")))
    scheme = LabelScheme(segments, regions)
    content = {"sequences": ["t1"], "recipe": "aligned", "network": {"widths": [4, 4]}}
    card = Card.model_validate(content | {"regions": scheme.region_keys, "label_scheme": scheme})
    torch.manual_seed(0)
    write_model(card, {None: build_network(card, torch.device("cpu"))}, tmp_path)
    assert prepablation("models", "export", tmp_path, "--output", tmp_path / "model.ts").status == 0

    images = np.random.default_rng(0).normal(0, 3, (1, 8, 8, 8)).astype(np.float32)
    own, script = (
        Predictor.load(open_model(m), "cpu").probabilities(images) for m in (tmp_path, tmp_path / "model.ts")
    )
    assert np.abs(own - script).max() < 1e-4 < np.abs(own[0] - own[2]).max()
