import json
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from support.small_model import write_cohort
from torch.nn import functional

from SlicerPrepAblation.data.cases import Case
from SlicerPrepAblation.data.inputs import find_cases
from SlicerPrepAblation.jobs.train import train
from SlicerPrepAblation.models.folder import open_model
from SlicerPrepAblation.training import loop
from SlicerPrepAblation.training.augmentation import thick_slice_operator
from SlicerPrepAblation.training.examples import Example
from SlicerPrepAblation.training.patches import draw_patch, interpolate
from SlicerPrepAblation.training.settings import read_settings
from SlicerPrepAblation.training.splits import split_cases


def test_a_model_learns_and_its_card_has_the_scores_that_evaluate_gives(tmp_path, small_model, prepablation):
    card, cohort = open_model(small_model).card, small_model.parent / "cohort.csv"
    prepablation("segment", cohort, "--model", small_model, "--output", tmp_path)
    rows = prepablation("evaluate", tmp_path, "--reference", cohort, "--json").rows

    (held_out,) = [row for row in rows if row["case"] in card.validation.patients]
    assert card.validation.scores["lesion"]["dice"] == pytest.approx(held_out["dice"], abs=1e-4)
    assert held_out["dice"] > 0.8
    assert card.training.command == "prepablation train cohort.csv --settings settings.toml --output model"
    assert sorted(path.name for path in small_model.parent.glob("model*/*")) == ["card.json", "weights.safetensors"]


def test_a_stopped_run_resumes_to_the_weights_of_an_unbroken_one(tmp_path, small_model, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_STEPS", 15)
    job = (
        find_cases(small_model.parent / "cohort.csv"),
        tmp_path / "model",
        read_settings(small_model.parent / "settings.toml"),
    )
    steps = []

    def listen(progress):
        steps.extend([progress.done] * (progress.task == "Training"))
        if len(steps) == 17:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(*job, on_progress=listen)
    assert not (tmp_path / "model").exists()
    steps.append(None)
    train(*job, on_progress=listen)

    assert steps[18] == 16
    assert open_model(tmp_path / "model").fingerprint == open_model(small_model).fingerprint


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


@given(st.lists(st.integers(0, 12), min_size=1, max_size=40), st.integers(0, 99))
def test_no_patient_is_in_both_splits(patients, seed):
    cases = [Case(f"case{n}", {}, columns={"patient": f"p{patient}"}) for n, patient in enumerate(patients)]
    training, validation = split_cases(cases, seed)
    assert len(training) + len(validation) == len(cases)
    assert not {case.patient for case in training} & {case.patient for case in validation}
    assert len({case.patient for case in validation}) == len(set(patients)) // 5


def test_interpolation_equals_scipys():
    rng = np.random.default_rng(0)
    voxels, positions = rng.random((6, 7, 8, 2), np.float32), rng.uniform(-2, 9, (3, 500)).astype(np.float32)
    ours = interpolate(torch.from_numpy(voxels), torch.from_numpy(positions)).numpy()
    for channel in range(2):
        theirs = ndimage.map_coordinates(voxels[..., channel], positions, order=1, mode="nearest")
        assert ours[channel] == pytest.approx(theirs, abs=3e-3)


@pytest.mark.parametrize("seed", range(6))
def test_both_views_of_a_patch_show_the_same_place_with_its_own_labels(tmp_path, seed):
    field = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((60, 70, 80)), 5)
    field /= field.std()
    Example(tmp_path).write(field[None], [field > 0.3])

    patch = draw_patch(Example(tmp_path), 1, 1.0, np.random.default_rng(seed))

    close, wide = functional.avg_pool3d(patch.close.images, 2), patch.wide.images[:, *patch.window]
    assert (close - wide).abs().median() < 0.02
    assert ((patch.close.images > 0.3) == (patch.close.regions > 0.5)).float().mean() > 0.98
    assert patch.close.regions.sum() > 0


def test_thick_slices_keep_a_ramp_and_lose_fine_detail():
    positions = torch.arange(40) + 0.5
    operator = thick_slice_operator(positions, 4.0, 0.5)
    assert (operator @ positions)[4:-4].tolist() == pytest.approx(positions[4:-4].tolist(), abs=1e-4)
    assert (operator @ (-1.0) ** torch.arange(40))[4:-4].abs().max() < 1e-5


def test_a_folder_named_like_a_bundled_model_is_never_passed_over(tmp_path, small_model, prepablation, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(small_model, "glioma")
    command = ["segment", write_cohort(tmp_path, "a"), "--output", "out", "--model"]
    assert "Write ./glioma" in prepablation(*command, "glioma").err
    assert prepablation(*command, "./glioma").status == 0
