"""Training and experiments with a cavity, and with a user's own segments."""

import json
import shutil
import tomllib
from dataclasses import replace

import numpy as np
import pandas
import pytest
import torch
from safetensors.torch import load_file
from support.images import dice, voxels_of
from support.small_model import add_dark_block, settings_with, write_cohort
from support.small_study import write_study

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.label_schemes import GLIOMA, LESIONS, WITH_CAVITY
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.models.folder import open_model
from SlicerPrepAblation.storage.schema import validated
from SlicerPrepAblation.training.new_card import card_for
from SlicerPrepAblation.training.plan import Plan
from SlicerPrepAblation.training.settings import Settings
from SlicerPrepAblation.workflows.train import train

OWN = """
[segments]
cyst = {value = 7, name = "Cystic part", colour = "#102030"}
nodule = 1
[regions]
all = ["cyst", "nodule"]
"""
TRAINING = """
recipe = [{step = "zscore"}]
network = {name = "li", widths = [8, 8], patch = 16}
optimisation = {steps = 120, batch = 12, learning_rate = 0.01, augmentation = "none"}
prediction = {mirror = false}
"""
GLIOMA_TABLES = """
segments = {necrosis = 1, oedema = 2, enhancing = 3, cavity = 4}
[regions]
WT = ["oedema", "necrosis", "enhancing"]
TC = ["necrosis", "enhancing"]
ET = ["enhancing"]
RC = ["cavity"]
"""


def scheme_in(text):
    return validated(Settings, tomllib.loads(text), "settings").scheme


@pytest.mark.parametrize(
    ("text", "regions"),
    [
        ("segments = {cavity = 4}", {"cavity": ("cavity",)}),
        (
            "segments = {a = 1, b = 2}\nregions = {both = ['a', 'b'], inner = ['b']}",
            {"both": ("a", "b"), "inner": ("b",)},
        ),
        (
            "segments = {a = 1, b = 2, c = 9}\nregions = {ab = ['a', 'b']}",
            {"ab": ("a", "b"), "a": ("a",), "b": ("b",), "c": ("c",)},
        ),
    ],
)
def test_a_segment_is_a_region_of_its_own_only_where_the_given_ones_cannot_tell_it_apart(text, regions):
    assert [(region.key, region.segments) for region in scheme_in(text).regions] == list(regions.items())


def test_tables_that_spell_out_a_built_in_scheme_give_that_scheme():
    assert (scheme_in(GLIOMA_TABLES), scheme_in("segments = {lesion = 1}")) == (WITH_CAVITY[GLIOMA], LESIONS)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("regions = {all = ['a']}", "list those under"),
        ("segments = {a = 1, b = 1}", "same key or value"),
        ("segments = {a = 0}", "between 1 and"),
        ("segments = {a = true}", "valid integer"),
        ("segments = {a = 1}\nregions = {all = ['b']}", "must list some of the segments a"),
        ("segments = {a = {value = 1, colour = 'red'}}", "#RRGGBB"),
    ],
)
def test_faulty_tables_are_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        scheme_in(text)


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """A cohort with a nodule (1) and a cyst (7) apart from it, and its settings file."""
    folder = tmp_path_factory.mktemp("own")
    write_cohort(folder, "abcd", split=["train"] * 3 + ["validation"])
    for number in range(4):
        add_dark_block(folder / str(number), 7)
    (folder / "settings.toml").write_text(TRAINING + OWN)
    return folder


def test_own_segments_are_trained_segmented_evaluated_and_inherited(own, tmp_path, prepablation):
    cohort, model = own / "cohort.csv", tmp_path / "model"
    options = ["--settings", own / "settings.toml", "--labels", "1=nodule 7=cyst", "--output", model]
    assert prepablation("train", cohort, *options).status == 0
    assert prepablation("segment", cohort, "--only", "d", "--model", model, "--output", tmp_path / "out").status == 0
    rows = prepablation("evaluate", tmp_path / "out", "--reference", cohort, "--json").rows

    card = open_model(model).card
    found, true = voxels_of(tmp_path / "out" / "d" / "mask.nii.gz"), voxels_of(own / "3" / "seg.nii")
    expected = {
        "all": dice(found > 0, true > 0),
        "cyst": dice(found == 7, true == 7),
        "nodule": dice(found == 1, true == 1),
    }
    assert min(expected.values()) > 0.8
    assert {row["region"]: row["dice"] for row in rows} == pytest.approx(expected, abs=1e-4)
    assert card.validation.dice == pytest.approx(expected, abs=2e-3)
    assert (card.scheme.segments[0].name, card.scheme.segments[0].colour) == ("Cystic part", (16, 32, 48))

    other = write_cohort(tmp_path, "xy", first=9)
    run = prepablation("train", other, "--from", model, "--steps", 1, "--output", tmp_path / "tuned")
    assert open_model(tmp_path / "tuned").card.scheme == card.scheme
    assert "No training mask has the segment 'cyst'" in run.err


def test_a_label_that_the_segments_do_not_name_is_refused(own, tmp_path):
    with pytest.raises(InputError, match=r"a: .* the label 7"):
        train(find_cases(own / "cohort.csv"), tmp_path / "model", settings_with(segments={"nodule": 1}))


def test_an_experiment_scores_own_regions_and_reuses_nothing_of_other_ones(own, tmp_path, prepablation):
    shutil.copytree(own, tmp_path, dirs_exist_ok=True)
    true = voxels_of(own / "0" / "seg.nii")
    for members, values in (("'cyst', 'nodule'", [1, 7]), ("'cyst'", [7])):
        regions = f"main = [{members}], cyst = ['cyst'], nodule = ['nodule']"
        top = f"segments = {{cyst = 7, nodule = 1}}\nregions = {{{regions}}}"
        file = write_study(tmp_path, {"both": "", "flair": 'sequences = ["flair"]'}, top, steps=10)
        assert prepablation("study", file, "--output", tmp_path / "out", "--workers", 1).status == 0

        scores = pandas.read_csv(tmp_path / "out" / "scores.csv").query("case == 'a' and arm == 'flair'")
        found = voxels_of(tmp_path / "out" / "masks" / "a" / "arm-flair.nii.gz")
        assert scores.region.tolist() == ["main", "cyst", "nodule"]
        assert scores.reference_ml.iloc[0] == pytest.approx(np.isin(true, values).sum() * 0.008)
        assert scores.dice.iloc[0] == pytest.approx(dice(np.isin(found, values), np.isin(true, values)), abs=1e-6)
    record = json.loads((tmp_path / "out" / "study.json").read_bytes())
    assert [segment["value"] for segment in record["label_scheme"]["segments"]] == [7, 1]


def test_the_glioma_model_learns_a_cavity_from_a_cohort_that_mixes_brats2023_and_brats2024(tmp_path, prepablation):
    cohort = write_cohort(tmp_path, "abcde", grade=["HGG"] * 5, split=["train"] * 3 + ["validation"] * 2)
    table = pandas.read_csv(cohort)
    for number in (1, 2, 4):
        add_dark_block(tmp_path / str(number), 4)
        table.loc[number, "labels"] = "brats2024"
    table.to_csv(cohort, index=False)
    notices = []
    settings = Settings(
        start={"model": "glioma"},
        sequences=["t1ce", "flair"],
        recipe=[{"step": "zscore"}],
        optimisation={
            "steps": 40,
            "batch": 2,
            "learning_rate": 1e-3,
            "augmentation": {"like": "none", "subset_share": 0},
        },
    )

    card = train(find_cases(cohort), tmp_path / "model", settings, on_notice=notices.append)

    assert (card.scheme, card.label_scheme) == (WITH_CAVITY[GLIOMA], None)
    assert {region: scores["n"] for region, scores in card.validation.scores.items()} == {
        "WT": 2,
        "TC": 2,
        "ET": 2,
        "RC": 1,
    }
    assert min(card.validation.dice.values()) > 0.8
    assert any("The starting model can't be scored" in notice for notice in notices)  # Its recipe needs a real head.
    assert any("1 of 3 masks have a convention without 'cavity'" in notice for notice in notices)

    file = write_study(tmp_path, {"both": "", "flair": 'sequences = ["flair"]'}, steps=2)
    assert prepablation("study", file, "--output", tmp_path / "out", "--workers", 1).status == 0
    scores = pandas.read_csv(tmp_path / "out" / "scores.csv")
    assert (set(scores[scores.region == "RC"].case), scores.failure.count()) == (set("bce"), 0)


@pytest.mark.parametrize(
    ("tables", "sequences", "kept"),
    [
        (GLIOMA_TABLES, [0, 1, 2, 3], {0: 0, 1: 1, 2: 2}),
        (GLIOMA_TABLES, [1, 3], {0: 0, 1: 1, 2: 2}),
        ("segments = {cyst = 9, enhancing = 5}", [0, 1, 2, 3], {1: 2}),
    ],
)
def test_the_glioma_model_starts_with_its_own_answers_for_the_regions_that_it_keeps(tables, sequences, kept):
    start, cpu = open_model("glioma"), torch.device("cpu")
    settings = Settings(start={"model": "glioma"})

    def first_network(scheme, channels):
        card = card_for(settings, start, tuple(start.card.sequences[n] for n in channels), scheme)
        return (
            Plan(card, settings.optimisation.completed(card.network, "all"), [], [], start).trainer(cpu).network.eval()
        )

    images = torch.zeros(1, 4, 32, 32, 32)
    images[:, sequences] = torch.randn(len(sequences), 32, 32, 32, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        before = first_network(GLIOMA, range(4)).locate(images)
        after = first_network(scheme := scheme_in(tables), sequences).locate(images[:, sequences])

    for region in range(len(scheme.regions)):
        if region in kept:
            assert torch.allclose(after[:, region], before[:, kept[region]], atol=1e-3)
        else:
            assert after[:, region].sigmoid().max() < 0.05


def test_only_the_last_layers_change_when_a_region_is_added_to_them(own, tmp_path, small_model):
    settings = Settings(
        start={"model": str(small_model), "layers": "last"},
        segments={"lesion": 1, "cyst": 7},
        optimisation={"steps": 2, "batch": 2, "optimiser": "muon"},
    )
    cases = [replace(case, name=f"new {case.name}", columns={}) for case in find_cases(own / "cohort.csv")]
    assert train(cases, tmp_path / "tuned", settings).regions == ("lesion", "cyst")

    before, after = (load_file(model / "weights.safetensors") for model in (small_model, tmp_path / "tuned"))
    assert all(torch.equal(before[name], after[name]) for name in before if name.startswith(("encoder", "decoder")))
    assert after["head.2.weight"][1].any()
