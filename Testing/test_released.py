"""What release 0.1.0 stored opens whole, and work on it goes on. `released/README.md` says how it was made."""

import json
import os
from pathlib import Path

import numpy as np
import pandas
import pytest
from support.images import region_dice, voxels_of
from support.released import VOXEL_ML, unpack

from SlicerPrepAblation.datasets.references import read_mask
from SlicerPrepAblation.results.files import read_result
from SlicerPrepAblation.training.loop import Trainer

CORRECTION = Path("results/e/corrections/001")
SEGMENT = ["segment", "new.csv", "--model", "model", "--save-aligned", "--json", "--output"]
PREPROCESS = ["preprocess", "new.csv", "--recipe", "preprocessed/recipe.json", "--json", "--output"]


@pytest.fixture(autouse=True)
def _among_the_records(tmp_path, monkeypatch):
    monkeypatch.chdir(unpack(tmp_path))


@pytest.fixture
def steps_taken(monkeypatch):
    """The numbers of the training steps that are run, but not of those with which a study times itself."""
    taken, step = [], Trainer.step

    def counted(trainer, number, steps):
        taken.extend([number] * (steps == 12))
        return step(trainer, number, steps)

    monkeypatch.setattr(Trainer, "step", counted)
    return taken


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_every_value_of_a_result_is_read():
    folders = [path.parent for path in Path().rglob("result.json")]
    assert len(folders) == 4
    for folder in folders:
        result = read_result(folder)
        assert result.model_dump(mode="json", exclude_unset=True) == json.loads((folder / "result.json").read_bytes())
        assert result.visit is None


def test_a_corrected_result_is_corrected_again_exported_and_evaluated(prepablation):
    before, corrected = contents("results/e"), voxels_of(CORRECTION / "mask.nii.gz")

    (row,) = prepablation("correct", "results/e", CORRECTION / "mask.seg.nrrd", "--json").rows
    exported = prepablation("export", CORRECTION / "mask.seg.nrrd", "--series", "dicom#1", "--output", "seg.dcm")
    scores = prepablation("evaluate", "results", "--reference", "new.csv", "--json").rows

    assert (row["correction"]["number"], row["correction"]["voxels_added"]) == (2, {"WT": 8, "TC": 0, "ET": 0})
    assert row["volumes_ml"]["WT"] == pytest.approx(np.count_nonzero(corrected) * VOXEL_ML)
    assert Path(row["folder"], "report.html").is_file()
    assert exported.status == 0
    mask = read_mask(CORRECTION / "mask.seg.nrrd")
    assert np.array_equal(read_mask(Path("seg.dcm")).on(mask.grid).labels, mask.labels)
    expected = region_dice(voxels_of("results/e/mask.nii.gz"), voxels_of("scans/e/seg.nii.gz"))
    assert [one["dice"] for one in scores] == pytest.approx(expected)
    assert before.items() <= contents("results/e").items()


def test_a_result_from_dicom_takes_its_own_seg_as_a_correction(prepablation):
    (seg,) = Path("dicom-results").glob("*/mask.seg.dcm")
    (row,) = prepablation("correct", seg.parent, seg, "--series", "dicom#1", "--json").rows
    assert row["volumes_ml"] == read_result(seg.parent).volumes_ml
    assert Path(row["folder"], "mask.seg.dcm").is_file()


def test_a_model_gives_the_same_voxels(prepablation):
    assert prepablation(*SEGMENT, "again").status == 0
    assert np.array_equal(voxels_of("again/e/mask.nii.gz"), voxels_of("results/e/mask.nii.gz"))


def test_a_result_is_made_anew_unless_it_was_corrected(prepablation):
    before = contents("results/e")
    spared = prepablation(*SEGMENT, "results")
    renewed = prepablation("segment", "dicom", "--model", "model", "--output", "dicom-results", "--json")

    assert (spared.status, spared.rows[0]["status"], renewed.rows[0]["status"]) == (0, "kept", "done")
    assert "holds your corrections" in spared.err
    assert contents("results/e") == before
    assert str(read_result(Path(renewed.rows[0]["folder"])).visit.date) == "2024-01-02"


def test_a_fitted_recipe_gives_the_same_images(prepablation):
    before = voxels_of("preprocessed/e/flair.nii.gz")
    assert prepablation(*PREPROCESS, "preprocessed").rows[0]["status"] == "done"
    assert np.allclose(voxels_of("preprocessed/e/flair.nii.gz"), before, atol=1e-5)


def test_an_edited_preprocessed_case_is_kept(prepablation):
    Path("preprocessed/e/seg.nii.gz").write_bytes(Path("scans/a/seg.nii.gz").read_bytes())
    written = Path("preprocessed/e/preprocessing.json").stat().st_mtime
    os.utime("preprocessed/e/seg.nii.gz", (written + 60, written + 60))
    (row,) = prepablation(*PREPROCESS, "preprocessed").rows
    assert (row["status"], "holds your edits" in row["message"]) == ("kept", True)


def test_a_training_goes_on_from_its_checkpoint(prepablation, steps_taken):
    assert prepablation("train", "cohort.csv", "--settings", "short.toml", "--output", "unfinished").status == 0
    assert steps_taken == [8, 9, 10, 11]


def test_a_study_does_only_what_was_left(prepablation, steps_taken):
    before = pandas.read_csv("study/scores.csv")

    run = prepablation("study", "study.toml", "--output", "study", "--workers", 1)

    assert (run.status, steps_taken) == (0, [8, 9, 10, 11])
    assert "2 of 10 runs are to do" in run.err
    scores = pandas.read_csv("study/scores.csv")
    pandas.testing.assert_frame_equal(scores[scores.arm != "t1ce"].reset_index(drop=True)[before.columns], before)
    assert scores[scores.arm == "t1ce"].dice.count() == 4 * 3
    assert not list(Path("study").rglob("*.kept-*"))


def test_a_review_is_summarised_and_its_correction_exported(prepablation):
    (summary,) = prepablation("review", "summary", "review", "--json").rows
    assert prepablation("review", "cohort", "review", "--output", "accepted").status == 0

    # The shifted masks were rated 1, 2, 3, 3 and 1, 2, 2, 3, and the drawn ones all 1.
    shares = {s["source"]: (s["ratings"], s["perfect"], s["acceptable"]) for s in summary["shares"] if not s["rater"]}
    assert shares == {"shifted": (8, 2 / 8, 5 / 8), "drawn": (8, 1, 1)}
    assert list(pandas.read_csv("accepted/cohort.csv").mask_origin) == ["accepted"] * 3 + ["corrected"]
    assert np.array_equal(voxels_of("accepted/d.nii.gz"), voxels_of("scans/d/seg.nii.gz"))
