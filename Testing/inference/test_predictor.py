"""Windows, coarse-to-fine tiles and post-processing, on both runtimes."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.label_schemes import CAVITY, ENHANCING, OEDEMA
from SlicerPrepAblation.inference import predictor, zooming
from SlicerPrepAblation.inference.predictor import Predictor
from SlicerPrepAblation.inference.windows import sliding_window_inference
from SlicerPrepAblation.models.card import Card, Prediction
from SlicerPrepAblation.models.folder import open_model
from SlicerPrepAblation.models.grading import enhancing_share
from SlicerPrepAblation.models.locations import bundled_models
from SlicerPrepAblation.models.network_specs import Windows
from SlicerPrepAblation.models.weights import load_networks
from SlicerPrepAblation.networks import zoomnet
from SlicerPrepAblation.preprocessing.prepared import Prepared

CPU = torch.device("cpu")


def bright_block(channels):
    """Noise with a lesion that reaches the far end of the first axis. No side is a round number."""
    images = np.random.default_rng(0).normal(0, 0.5, (channels, 15, 29, 43)).astype(np.float32)
    images[-1, 6:, 6:20, 8:24] += 3
    images[:-1, 8:12, 9:16, 11:20] += 2
    return images


def in_one_pass(network, images, mirror):
    padded = functional.pad(torch.from_numpy(images), [0, 5, 0, 3, 0, 1])[None]
    with torch.no_grad():
        whole = network(padded).sigmoid()
        if mirror:
            whole = (whole + network(padded.flip(-1)).sigmoid().flip(-1)) / 2
    return whole[0, :, :15, :29, :43].numpy()


@given(st.tuples(*[st.integers(1, 30)] * 3), st.sampled_from([None, 4]), st.sampled_from([0, 0.25, 0.5]), st.booleans())
def test_windows_cover_any_volume_and_never_exceed_their_size(shape, multiple, overlap, mirror):
    def predict(window):
        assert np.all(np.less_equal(window.shape[1:], (8, 12, 16)))
        assert multiple or window.shape[1:] == (8, 12, 16)
        return window**2

    images = np.random.default_rng(0).random((2, *shape), np.float32)
    found = sliding_window_inference(
        predict, images, Windows((8, 12, 16), multiple), Prediction(overlap=overlap, mirror=mirror)
    )
    assert np.abs(found - images**2).max() < 1e-5


@pytest.mark.parametrize("runtime", ["onnxruntime", "torch"])
@pytest.mark.parametrize("name", bundled_models())
def test_a_bundled_model_in_tiles_equals_one_pass_of_its_torch_network(monkeypatch, name, runtime):
    model = open_model(name)
    networks, mirror = load_networks(model, CPU), model.card.prediction.mirror
    for module in (zooming, zoomnet) if mirror else ():  # A mirrored pair has one set of candidates, from its mean.
        monkeypatch.setattr(module, "CANDIDATE_LOGIT", -np.inf)
    used = Predictor.of_networks(model.card, networks, CPU) if runtime == "torch" else Predictor.load(model, "cpu")
    used.runtime.tile = (7, 5, 9)
    images = bright_block(model.card.channels)

    expected = in_one_pass(networks[None], images, mirror)

    assert used.runtime.name == runtime
    assert np.ptp(expected) > 0.5
    assert np.abs(used.probabilities(images) - expected).max() < 1e-4


def test_a_volume_too_large_for_one_coarse_pass_goes_window_by_window(monkeypatch):
    monkeypatch.setattr(predictor, "MAX_ZOOM_VOXELS", 0)
    model = open_model("glioma")
    mirrored = model.card.model_copy(update={"prediction": Prediction(mirror=True)})
    found = Predictor(mirrored, Predictor.load(model, "cpu").runtime).probabilities(bright_block(4))
    assert np.abs(found - in_one_pass(load_networks(model, CPU)[None], bright_block(4), mirror=True)).max() < 1e-4


def test_nan_in_the_coarse_pass_is_an_error_and_not_an_empty_mask():
    images = bright_block(4)
    images[0, 5, 5, 5] = np.nan
    model = open_model("glioma")
    with pytest.raises(InputError, match="holds NaN"):
        Predictor.of_networks(model.card, load_networks(model, CPU), CPU).probabilities(images)


def test_a_region_outside_the_first_is_found_and_counts_in_the_confidence():
    content = {"sequences": ["t1"], "regions": ["WT", "TC", "ET", "RC"], "recipe": "aligned", "network": "li"}
    card = Card.model_validate(content | {"prediction": {"mirror": False, "min_confidence": 0.75}})
    logits = np.full((4, 16, 16, 32), -30, np.float32)
    logits[0, 2:6, 2:6, 2:6] = logits[1:3, 2:4, 2:6, 2:6] = logits[3, 8:14, 8:14, 20:26] = 30
    runtime = SimpleNamespace(run=lambda *_: logits)
    grid = Grid.of(sitk.Image(32, 16, 16, sitk.sitkUInt8))
    prepared = Prepared(np.ones((1, 16, 16, 32), np.float32), np.ones((16, 16, 32), bool), grid, grid)

    found = Predictor(card, runtime).predict(prepared)

    counts = np.bincount(found.mask.labels.ravel())
    assert counts[[OEDEMA.value, ENHANCING.value, CAVITY.value]].tolist() == [32, 32, 216]
    assert (found.confidence, enhancing_share(found.mask)) == (1, 0.5)


WITHOUT_TORCH = """
import os, sys, numpy
os.environ.pop("ORT_DISABLE_TELEMETRY", None)

class Guard:
    def find_spec(self, name, *_):
        assert name != "onnxruntime" or os.environ.get("ORT_DISABLE_TELEMETRY") == "1", "telemetry would be on"

sys.meta_path.insert(0, Guard())
from SlicerPrepAblation.inference.predictor import Predictor
from SlicerPrepAblation.models.folder import open_model
used = Predictor.load(open_model("glioma"), "auto")
from SlicerPrepAblation.cli.main import main
assert main(["models", "list"]) == main(["models", "describe", "ms"]) == 0
assert not {"torch", "onnx", "monai"} & set(sys.modules)
print(used.runtime.name, used.probabilities(numpy.ones((4, 9, 9, 9), "float32")).shape)
"""


def test_a_bundled_model_runs_without_torch_and_with_telemetry_off():
    finished = subprocess.run([sys.executable, "-c", WITHOUT_TORCH], capture_output=True, text=True, check=False)
    assert finished.stdout.strip().endswith("onnxruntime (3, 9, 9, 9)"), finished.stderr
