import functools
import json
import shutil
from pathlib import Path

import numpy as np
import pandas
import pytest
import safetensors.torch
import scipy.linalg
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.images import dice, noise, save_nifti, voxels_of
from support.small_model import SHAPE, patients_in, settings_with, write_cohort

from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.models.folder import open_model
from SlicerPrepAblation.models.locations import WEIGHTS
from SlicerPrepAblation.models.pseudonyms import is_listed
from SlicerPrepAblation.training import loop
from SlicerPrepAblation.training.muon import Muon
from SlicerPrepAblation.training.new_card import card_for
from SlicerPrepAblation.training.plan import Plan
from SlicerPrepAblation.training.settings import Optimisation, Settings, merged
from SlicerPrepAblation.training.splits import split_cases
from SlicerPrepAblation.workflows.train import train as train_with_clicks

train = functools.partial(train_with_clicks, click_steps=0)


def test_a_model_learns_and_its_card_has_the_scores_that_evaluate_gives(tmp_path, small_model, prepablation):
    card, cohort = open_model(small_model).card, small_model.parent / "cohort.csv"
    prepablation("segment", cohort, "--model", small_model, "--output", tmp_path)
    rows = prepablation("evaluate", tmp_path, "--reference", cohort, "--json").rows

    (held_out,) = [row for row in rows if is_listed(row["case"], card.validation.patients)]
    assert [row["trained_on"] for row in rows] == [row is not held_out for row in rows]
    assert card.validation.scores["lesion"]["dice"] == pytest.approx(held_out["dice"], abs=1e-4)
    assert held_out["dice"] > 0.8
    assert card.training.command == "prepablation train cohort.csv --settings settings.toml --output model"
    assert {path.name for path in small_model.parent.glob("model*/*")} == {
        "card.json",
        "weights.safetensors",
        "learning_curve.csv",
        "learning_curve.svg",
        "onnx.json",
        "locate.onnx",
        "refine.onnx",
        *("clicks.json", "clicks.safetensors", "clicks-locate.onnx", "clicks-refine.onnx"),
    }


@pytest.mark.parametrize(
    "changes",
    [
        {"optimisation": {"steps": 5}},
        {"optimisation": {"steps": 5, "optimiser": "muon"}},
        {"network": {"name": "li", "widths": [4, 4], "patch": 16, "dropout": 0.3}, "optimisation": {"patience": 30}},
    ],
)
def test_a_stopped_run_resumes_to_the_weights_and_curve_of_an_unbroken_one(tmp_path, small_model, monkeypatch, changes):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop, "SETTLING_STEPS", (2, 2))
    cases, settings, steps = find_cases(small_model.parent / "cohort.csv"), settings_with(**changes), []
    train(cases, tmp_path / "unbroken", settings)

    def listen(progress):
        steps.extend([progress.done] * (progress.task == "Training"))
        if steps == [1, 2, 3]:
            steps.append("stopped")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(cases, tmp_path / "model", settings, on_progress=listen)
    assert not (tmp_path / "model").exists()
    torch.rand(1)
    train(cases, tmp_path / "model", settings, on_progress=listen)

    assert steps[3:5] == ["stopped", 4]
    for file in ("weights.safetensors", "learning_curve.csv"):
        assert (tmp_path / "model" / file).read_bytes() == (tmp_path / "unbroken" / file).read_bytes()


@pytest.mark.parametrize(
    ("columns", "options", "cause"),
    [
        ({"split": ["train", "validation"], "patient": "pp"}, [], "another case of this patient is in another split"),
        ({"split": ["train", ""]}, [], "b: its split is ''"),
        ({"split": ["test", "validation"]}, [], "No case has the split 'train'"),
        ({"labels": ["binary", "brats2023"]}, [], "b: the cohort mixes"),
        ({}, ["--steps", "0"], "optimisation.steps"),
    ],
)
def test_a_doubtful_cohort_or_setting_is_refused(tmp_path, small_model, prepablation, columns, options, cause):
    settings = ["--settings", small_model.parent / "settings.toml", *options]
    run = prepablation("train", write_cohort(tmp_path, "ab", **columns), *settings, "--output", tmp_path / "model")
    assert (run.status, cause in run.err) == (2, True)
    assert not (tmp_path / "model").exists()


def test_scans_in_both_splits_a_misspelt_setting_and_an_existing_model_are_refused(tmp_path, small_model, prepablation):
    cohort = write_cohort(tmp_path, "ab", split=["train", "validation"])
    shutil.copytree(tmp_path / "0", tmp_path / "1", dirs_exist_ok=True)
    (tmp_path / "misspelt.toml").write_text("[optimisation]\nstep = 3")

    def error(settings, output):
        return prepablation("train", cohort, "--settings", settings, "--output", output).err

    assert "same scans as the training case a" in error(small_model.parent / "settings.toml", tmp_path / "model")
    assert "optimisation.step: Extra inputs" in error(tmp_path / "misspelt.toml", tmp_path / "model")
    assert "never overwritten" in error(small_model.parent / "settings.toml", small_model)


@pytest.mark.parametrize(("file", "cause"), [("weights.safetensors", "damaged"), ("card.json", "later release")])
def test_a_damaged_or_future_model_is_refused(tmp_path, small_model, prepablation, file, cause):
    model = shutil.copytree(small_model, tmp_path / "model")
    (model / file).write_text(json.dumps(json.loads((model / "card.json").read_text()) | {"format_version": 2}))
    run = prepablation("segment", small_model.parent / "cohort.csv", "--model", model, "--output", tmp_path / "out")
    assert (run.status, cause in run.err) == (2, True)


@given(st.lists(st.integers(0, 12), min_size=1, max_size=40))
def test_no_patient_is_in_both_splits(patients):
    cases = [Case(f"case{n}", {}, columns={"patient": f"p{patient}"}) for n, patient in enumerate(patients)]
    training, validation = split_cases(cases)
    assert len(training) + len(validation) == len(cases)
    assert not {case.patient for case in training} & {case.patient for case in validation}
    assert len({case.patient for case in validation}) == len(set(patients)) // 5


def test_a_folder_named_like_a_bundled_model_is_never_passed_over(tmp_path, small_model, prepablation, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(small_model, "glioma")
    command = ["segment", write_cohort(tmp_path, "a"), "--output", "out", "--model"]
    assert "Write ./glioma" in prepablation(*command, "glioma").err
    assert prepablation(*command, "./glioma").status == 0


TINY = {"name": "li", "widths": [8, 8], "patch": 16}


def weights_of(model):
    return safetensors.torch.load_file(model / "weights.safetensors")


@pytest.mark.parametrize(
    ("preset", "published"),
    [
        ("nnunet", {"optimiser": "adam", "learning_rate": 3e-4, "batch": 2, "lesion_share": 0.4, "patience": 20}),
        ("cmmnet", {"optimiser": "adam", "learning_rate": 1e-4, "loss": "squared_dice"}),
        ("deepscan", {"optimiser": "rmsprop", "schedule": "cosine", "loss": "focal", "batch": 2}),
        ("li", {"optimiser": "adam", "learning_rate": 2e-4, "loss": "dice", "batch": 30}),
    ],
)
def test_each_preset_trains_with_its_papers_settings(tmp_path, small_model, prepablation, preset, published):
    (tmp_path / "s.toml").write_text(
        'recipe = [{step = "zscore"}]\nnetwork = {name = "li", widths = [4, 4], patch = 16}'
    )
    options = ["--settings", tmp_path / "s.toml", "--preset", preset, "--epochs", 1, "--output", tmp_path / "model"]
    assert prepablation("train", small_model.parent / "cohort.csv", *options).status == 0
    training = open_model(tmp_path / "model").card.training
    assert training.optimisation.items() >= published.items()
    slices = (3 if preset == "nnunet" else 4) * 40
    assert training.steps_taken == -(-slices // published.get("batch", 2))


def test_early_stopping_keeps_the_best_weights_and_never_sees_the_validation_patients(tmp_path, monkeypatch):
    cases = find_cases(write_cohort(tmp_path, "abcd", split=["train"] * 3 + ["validation"]))
    plans, original = [], Plan.train
    monkeypatch.setattr(Plan, "train", lambda plan, *rest: plans.append(plan) or original(plan, *rest))
    optimisation = {"steps": 200, "patience": 2, "schedule": "constant", "learning_rate": 0.05}

    card = train(cases, tmp_path / "model", settings_with(network=TINY, optimisation=optimisation))

    curve = pandas.read_csv(tmp_path / "model" / "learning_curve.csv")
    assert curve.step.iloc[-1] == card.training.steps_taken < 200
    assert curve.held_out_loss.argmin() == len(curve) - 3
    assert (len(plans[0].examples), len(plans[0].held_out), patients_in(card.training.patients)) == (2, 1, "abc")
    until_best = optimisation | {"steps": int(curve.step.iloc[-3]), "patience": 99}
    monkeypatch.setattr(loop, "CHECKS_PER_RUN", 1)
    train(cases, tmp_path / "best", settings_with(network=TINY, optimisation=until_best))
    assert (tmp_path / "best" / WEIGHTS).read_bytes() == (tmp_path / "model" / WEIGHTS).read_bytes()


@pytest.mark.parametrize("shape", [(8, 4, 3, 3, 3), (6, 5, 3, 3), (40, 1, 3, 3)])
def test_muon_moves_filters_along_the_polar_factor_of_their_gradient_and_the_rest_as_adamw(shape):
    generator = torch.Generator().manual_seed(0)
    filters, bias, gradient, slope = (torch.randn(one, generator=generator) for one in (shape, (5,), shape, (5,)))
    ours, theirs = [filters.clone(), bias.clone()], [bias.clone()]
    ours[0].grad, ours[1].grad, theirs[0].grad = gradient.clone(), slope, slope

    Muon(ours, lr=0.1, weight_decay=0.5).step()
    torch.optim.AdamW(theirs, lr=0.1, weight_decay=0.5).step()

    polar = scipy.linalg.polar(gradient.flatten(1).numpy())[0]
    assert np.allclose((0.95 * filters - ours[0]).flatten(1), 0.02 * polar / np.sqrt(np.mean(polar**2)), atol=5e-4)
    assert torch.equal(ours[1], theirs[0])


@pytest.mark.parametrize(
    ("base", "table", "expected"),
    [
        ({}, {"zoom": 0.5}, ("all", 25, 0.5, 0)),
        ({"preset": "deepscan"}, {"zoom": 0.5}, ("midline", 15, 0.5, 0)),
        ({"augmentation": "li"}, {"faded_share": 0.1}, ("midline", 15, 0.1, 0.1)),
        ({"augmentation": {"tilt_degrees": 40}}, {"faded_share": 0.1}, ("all", 40, 0.25, 0.1)),
        ({"augmentation": {"tilt_degrees": 40, "faded_share": 0.1}}, {"like": "none"}, ("none", 0, 0, 0)),
    ],
)
def test_an_augmentation_table_changes_only_what_it_names(base, table, expected):
    found = Optimisation(**merged(base, {"augmentation": table})).augmentation
    assert (found.mirror, found.tilt_degrees, found.zoom, found.faded_share) == expected
    with pytest.raises(ValueError, match="'nnunet' is not an augmentation"):
        Optimisation(**merged(base, {"augmentation": table | {"like": "nnunet"}}))


def test_half_precision_with_a_scaled_loss_learns(tmp_path, small_model):
    settings = settings_with(network=TINY, optimisation={"precision": "float16", "augmentation": "none"})
    card = train(find_cases(small_model.parent / "cohort.csv"), tmp_path / "model", settings)
    assert card.validation.scores["lesion"]["dice"] > 0.7


@pytest.mark.parametrize("layers", ["last", "all"])
def test_fine_tuning_changes_only_the_layers_asked_for_and_remembers_every_patient(
    tmp_path, small_model, prepablation, layers
):
    cohort = write_cohort(tmp_path, "xy", first=7)
    options = ["--from", small_model, "--layers", layers, "--steps", 2, "--output", tmp_path / "tuned"]
    assert prepablation("train", cohort, *options).status == 0

    before, after = weights_of(small_model), weights_of(tmp_path / "tuned")
    changed = {name.rpartition(".")[0] for name in before if not torch.equal(before[name], after[name])}
    assert (changed == {"summary", "head.2"}) if layers == "last" else (changed > {"encoder.0.0.0", "head.2"})
    first, tuned = (open_model(model).card for model in (small_model, tmp_path / "tuned"))
    assert patients_in(tuned.training.patients) == patients_in(first.training.patients) + "xy"
    assert (tuned.recipe, tuned.network, tuned.training.started_from) == (first.recipe, first.network, "model")


@pytest.mark.parametrize("is_harmful", [True, False])
def test_fine_tuning_reports_the_dice_before_and_after_and_warns_if_it_fell(
    tmp_path, small_model, prepablation, is_harmful
):
    cohort = write_cohort(tmp_path, "xy", first=7, split=["train", "validation"])
    if is_harmful:
        save_nifti(
            tmp_path / "0" / "seg.nii",
            (voxels_of(tmp_path / "0" / "seg.nii").T == 0).astype(np.uint8),
            np.diag([2, 2, 2, 1]),
        )
    (tmp_path / "s.toml").write_text(
        f"optimisation = {{steps = 6, batch = 2, learning_rate = {0.3 if is_harmful else 1e-9}}}"
    )
    options = ["--from", small_model, "--layers", "last", "--settings", tmp_path / "s.toml"]

    run = prepablation("train", cohort, *options, "--output", tmp_path / "tuned")

    prepablation("segment", cohort, "--only", "y", "--model", small_model, "--output", tmp_path / "out")
    before = dice(voxels_of(tmp_path / "out" / "y" / "mask.nii.gz") > 0, voxels_of(tmp_path / "1" / "seg.nii") > 0)
    validation = open_model(tmp_path / "tuned").card.validation
    assert validation.dice_before_tuning == {"lesion": pytest.approx(before, abs=2e-3)}
    assert f"before and {validation.dice['lesion']:.3f} after" in run.err
    assert ("Fine-tuning made the model worse:" in run.err) == is_harmful


def test_a_starting_models_terms_are_carried_on_once():
    start = open_model("glioma")
    terms = start.card.about.terms
    for own, expected in (({}, terms), ({"terms": terms}, terms), ({"terms": "Ours too."}, f"Ours too. {terms}")):
        card = card_for(Settings(about=own, start={"model": "glioma"}), start, start.card.sequences, start.card.scheme)
        assert (card.about.terms, card.about.credit) == (expected, start.card.about.credit)


def test_a_patient_that_the_starting_model_knows_never_validates(tmp_path, small_model, prepablation):
    known = "abcde".index(patients_in(open_model(small_model).card.training.patients)[-1])
    renamed = write_cohort(tmp_path, ["new", "renamed"], first=known - 1, split=["train", "validation"])
    run = prepablation("train", renamed, "--from", small_model, "--output", tmp_path / "tuned")
    assert (run.status, "renamed: the starting model was trained on it" in run.err) == (2, True)


def test_a_glioma_model_can_be_tuned_to_binary_masks_but_not_to_another_network(tmp_path, graded, prepablation):
    cohort, start = write_cohort(tmp_path, "xy", first=20), ["--from", graded("input"), "--steps", 1]
    assert prepablation("train", cohort, *start, "--output", tmp_path / "tuned").status == 0
    assert open_model(tmp_path / "tuned").card.regions == ("lesion",)
    assert (
        "keeps the starting model's network"
        in prepablation("train", cohort, *start, "--network", "unetr", "--output", tmp_path / "x").err
    )


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    """Models of a cohort in which only high-grade balls are labelled enhancing, though all look alike."""
    folder = tmp_path_factory.mktemp("graded")
    cases = find_cases(write_cohort(folder, "abcd", grade=["HGG", "low", "IV", "lgg"], split=["train"] * 4))

    @functools.cache
    def model(use):
        optimisation = {"steps": 160, "batch": 16, "augmentation": "none", "learning_rate": 0.01}
        train(cases, folder / use, settings_with(network=TINY, optimisation=optimisation, grade=use))
        return folder / use

    return model


@pytest.mark.parametrize("use", ["input", "separate"])
def test_the_stated_grade_decides_the_mask_and_survives_export(tmp_path, graded, prepablation, use):
    cohort = write_cohort(tmp_path, "z", first=9)
    volumes = {}
    for grade in ("HGG", "LGG"):
        options = ["--model", graded(use), "--grade", grade, "--output", tmp_path / "out", "--json"]
        (row,) = prepablation("segment", cohort, *options).rows
        result = json.loads((tmp_path / "out" / "z" / "result.json").read_text())
        assert (row["status"], result["grade"], result["grade_from"]) == ("done", grade, "stated")
        volumes[grade] = row["volumes_ml"]
    assert volumes["LGG"]["ET"] < 0.2 * volumes["HGG"]["ET"]

    prepablation("models", "export", graded(use), "--grade", "HGG", "--output", tmp_path / "high.ts")
    (row,) = prepablation(
        "segment", cohort, "--model", tmp_path / "high.ts", "--output", tmp_path / "ts", "--json"
    ).rows
    assert row["volumes_ml"] == pytest.approx(volumes["HGG"], abs=0.02)


def test_without_a_grade_a_first_pass_chooses_and_grade_3_is_refused(tmp_path, graded, prepablation):
    cohort = write_cohort(tmp_path, "yz", first=9, grade=["", "3"])
    unstated, third = prepablation(
        "segment", cohort, "--model", graded("separate"), "--output", tmp_path / "o", "--json"
    ).rows
    assert json.loads((Path(unstated["folder"]) / "result.json").read_text())["grade_from"] == "first pass"
    assert "Write HGG or LGG" in third["message"]
    rule = open_model(graded("separate")).card.grading
    assert (rule.enhancing_share, rule.agreement) == (0.5, 1)


def test_a_fitted_recipe_learns_from_the_training_patients_alone(tmp_path):
    cohort = write_cohort(tmp_path, "abc", split=["train", "train", "validation"])
    settings = settings_with(
        recipe=[{"step": "histogram"}, {"step": "zscore"}], network=TINY, optimisation={"steps": 1}
    )
    first = train(find_cases(cohort), tmp_path / "first", settings)
    save_nifti(tmp_path / "2" / "flair.nii", noise(shape=SHAPE), np.diag([2, 2, 2, 1]))
    second = train(find_cases(cohort), tmp_path / "second", settings)
    assert first.recipe[0].landmarks is not None
    assert first.recipe == second.recipe
    assert (tmp_path / "first" / WEIGHTS).read_bytes() == (tmp_path / "second" / WEIGHTS).read_bytes()
