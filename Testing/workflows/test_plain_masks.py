"""`evaluate` on plain folders of masks, and `preprocess` on masks of a user's own structures."""

import json

import numpy as np
import pytest
from support.images import save_nifti, voxels_of
from support.small_model import add_dark_block, write_cohort

AFFINE = np.diag([2, 2, 2, 1])


def dice(one, other):
    return 2 * np.count_nonzero(one & other) / (np.count_nonzero(one) + np.count_nonzero(other))


@pytest.fixture
def cohort(tmp_path):
    """Two cases with the labels 1 and 7, and predictions that are shifted and have 2 in the place of 7."""
    table = write_cohort(tmp_path / "cohort", "ab")
    for number, name in enumerate("ab"):
        add_dark_block(table.parent / str(number), 7)
        true = voxels_of(table.parent / f"{number}/seg.nii").T
        save_nifti(tmp_path / f"masks/{name}.nii.gz", np.roll(true, 2, 0).clip(0, 2), AFFINE)
    (tmp_path / "own.toml").write_text("spacing_mm = 2\n[segments]\nmeningioma = 1\ncavity = 7")
    return table


def test_plain_masks_are_scored_by_the_meaning_of_their_values(cohort, tmp_path, prepablation):
    command = ["evaluate", tmp_path / "masks", "--reference", cohort, "--segments", tmp_path / "own.toml", "--json"]
    assert "--predicted-labels" in prepablation(*command).err
    stated = prepablation(*command, "--predicted-labels", "1=meningioma 2=cavity")
    true, found = voxels_of(cohort.parent / "0/seg.nii"), voxels_of(tmp_path / "masks/a.nii.gz")
    assert [(row["region"], row["dice"]) for row in stated.rows if row["case"] == "a"] == [
        ("meningioma", pytest.approx(dice(found == 1, true == 1))),
        ("cavity", pytest.approx(dice(found == 2, true == 7))),
    ]
    assert "was trained on is not known" in stated.err

    labels = {"background": 0, "Meningioma": 1, "cavity": 2}
    (tmp_path / "masks/dataset.json").write_text(json.dumps({"channel_names": {"0": "FLAIR"}, "labels": labels}))
    assert prepablation(*command).rows == stated.rows


def test_a_missing_mask_fails_its_case_and_a_stray_one_is_told_of(tmp_path, prepablation):
    table = write_cohort(tmp_path / "cohort", "ab")
    for name in ("A", "z"):
        save_nifti(tmp_path / f"masks/{name}.nii.gz", voxels_of(table.parent / "0/seg.nii").T, AFFINE)
    run = prepablation("evaluate", tmp_path / "masks", "--reference", table, "--json")
    assert (run.status, [(row["case"], row["dice"]) for row in run.rows]) == (1, [("a", 1)])
    assert all(words in run.err for words in ("b: it has no result", "not scored: z.nii.gz"))
    assert "same folder" in prepablation("evaluate", tmp_path / "masks", "--reference", tmp_path / "masks").err


def test_a_gliomas_references_never_borrow_the_values_of_the_predictions(tmp_path, prepablation):
    depth = np.linalg.norm(np.moveaxis(np.indices((32, 32, 32)), 0, -1) - 16, axis=-1)
    for name, values in {"true": (1, 3, 2), "found": (2, 3, 1)}.items():
        labels = np.select([depth < 4, depth < 7, depth < 12], values).astype(np.uint8)
        save_nifti(tmp_path / name / "a.nii.gz", labels, AFFINE)
    command = ["evaluate", tmp_path / "found", "--reference", tmp_path / "true", "--json"]
    assert "Check --predicted-labels" in prepablation(*command, "--labels", "brats2023").err

    names = {"background": 0, "edema": 1, "necrosis": 2, "enhancing": 3}
    (tmp_path / "found/dataset.json").write_text(json.dumps({"channel_names": {"0": "FLAIR"}, "labels": names}))
    refused = prepablation(*command)
    assert (refused.status, "state no convention" in refused.err) == (2, True)
    assert [row["dice"] for row in prepablation(*command, "--labels", "brats2023").rows] == [1, 1, 1]


def test_preprocessing_carries_own_segments(cohort, tmp_path, prepablation):
    (tmp_path / "recipe.toml").write_text('recipe = [{step = "zscore"}]')
    command = ["preprocess", cohort, "--recipe", tmp_path / "recipe.toml", "--output", tmp_path / "out", "--json"]
    rows = prepablation(*command, "--segments", tmp_path / "own.toml").rows
    assert [row["labels"] for row in rows] == ["1=meningioma 7=cavity"] * 2
    before, after = (voxels_of(path) for path in (cohort.parent / "0/seg.nii", tmp_path / "out/a/seg.nii.gz"))
    assert np.bincount(after.ravel()).tolist() == np.bincount(before.ravel()).tolist()
