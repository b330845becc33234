"""When a model folder's ONNX export is run, and when torch is."""

import json
import shutil
import sys

import numpy as np
import pytest
import torch

from SlicerPrepAblation.core.errors import InputError, InputWarning
from SlicerPrepAblation.core.grades import Grade
from SlicerPrepAblation.inference.predictor import Predictor
from SlicerPrepAblation.models.building import build_network
from SlicerPrepAblation.models.card import Card
from SlicerPrepAblation.models.folder import open_model
from SlicerPrepAblation.models.locations import BUNDLED, CARD, ONNX_MANIFEST, WEIGHTS, needs_torch
from SlicerPrepAblation.models.weights import write_model
from SlicerPrepAblation.networks import onnx_export

CPU = torch.device("cpu")
PER_GRADE = {"use": "separate", "enhancing_share": 0.1, "agreement": 1, "patients": {}}


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(BUNDLED / "ms", tmp_path / "copy")


def untrained(grading=None):
    content = {"sequences": ["t1"], "regions": ["WT", "TC", "ET"], "recipe": "aligned", "network": {"widths": [4, 4]}}
    card = Card.model_validate(content | {"grading": grading})
    torch.manual_seed(0)
    return card, {grade: build_network(card, CPU) for grade in card.network_grades}


def edit_card(folder, **changes):
    (folder / CARD).write_text(json.dumps(json.loads((folder / CARD).read_bytes()) | changes))


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-4] ^= 1
    path.write_bytes(content)


CHANGES = {
    "weights": lambda folder: flip_a_bit(folder / WEIGHTS),
    "graph": lambda folder: flip_a_bit(folder / "refine.onnx"),
    "lost graph": lambda folder: (folder / "locate.onnx").unlink(),
    "lost manifest": lambda folder: (folder / ONNX_MANIFEST).unlink(),
    "damaged manifest": lambda folder: (folder / ONNX_MANIFEST).write_text("[]"),
    "network's inputs": lambda folder: edit_card(folder, sequences=["t2", "flair"]),
    "half precision": lambda folder: edit_card(folder, prediction={"precision": "bfloat16"}),
}


@pytest.mark.parametrize("change", CHANGES)
def test_an_export_that_no_longer_stands_for_the_model_is_not_run(copy, change):
    CHANGES[change](copy)
    assert needs_torch(copy)
    assert Predictor.load(open_model(copy), "cpu").runtime.name == "torch"


def test_an_export_outlasts_edits_to_the_rest_of_the_card_and_serves_the_cpu_only(copy):
    edit_card(copy, about={"name": "mine"}, prediction={"mirror": False})
    assert [needs_torch(copy, device) for device in ("auto", "cpu", "cuda")] == [False, False, True]


def test_without_torch_a_model_that_needs_it_says_what_to_type(copy, monkeypatch):
    (copy / ONNX_MANIFEST).unlink()
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"pip install .*research"):
        Predictor.load(open_model(copy), "auto")


def test_importing_gives_a_model_an_export_and_leaves_its_fingerprint(copy, tmp_path, prepablation):
    for path in copy.glob("*onnx*"):
        path.unlink()
    assert prepablation("models", "import", copy, "--output", tmp_path / "new").status == 0
    assert not needs_torch(tmp_path / "new")
    assert len({open_model(model).fingerprint for model in ("ms", copy, tmp_path / "new")}) == 1


@pytest.mark.parametrize("grading", [PER_GRADE, {"use": "input"}])
def test_each_grade_gets_its_own_answer_from_the_export_as_from_torch(tmp_path, grading):
    card, networks = untrained(grading)
    write_model(card, networks, tmp_path)
    light, eager = Predictor.load(open_model(tmp_path), "cpu"), Predictor.of_networks(card, networks, CPU)
    images = np.random.default_rng(0).normal(0, 3, (1, 9, 10, 11)).astype(np.float32)

    found = [light.probabilities(images, grade) for grade in (None, *Grade)]

    assert light.runtime.name == "onnxruntime"
    np.testing.assert_allclose(found, [eager.probabilities(images, grade) for grade in (None, *Grade)], atol=1e-5)
    assert min(np.abs(found[n] - found[n - 1]).max() for n in range(3)) > 1e-3


def test_a_model_whose_export_fails_its_check_is_still_saved_and_runs_on_torch(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_export, "TOLERANCE", 0)
    with pytest.warns(InputWarning, match="without an ONNX export"):
        write_model(*untrained(), tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == [CARD, WEIGHTS]
    assert Predictor.load(open_model(tmp_path), "cpu").runtime.name == "torch"
