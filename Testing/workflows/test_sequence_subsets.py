"""Cases that lack a sequence."""

import csv
import json

import numpy as np
import pytest
from support.images import noise, save_nifti, voxels_of
from support.real_data import SMALL_CASE, files_of, needs_data
from support.reviews import rate
from support.small_model import settings_with, write_cohort

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.cohort_table import write_cohort_table
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.workflows.train import train


@needs_data
def test_without_a_t1ce_enhancing_tumour_is_not_assessable_anywhere(tmp_path, prepablation):
    files = files_of(SMALL_CASE)
    cohort, output = tmp_path / "cohort.csv", tmp_path / "out"
    cohort.write_text(
        f"case,t1ce,flair,seg,labels\na,{files['t1ce']},{files['flair']},{SMALL_CASE / 'seg.nii.gz'},brats2023\n"
    )

    run = prepablation("segment", cohort, "--sequences", "flair", "--output", output)

    assert (run.status, "not assessable" in run.out, "without T1, T1CE, T2" in run.err) == (0, True, True)
    result = json.loads((output / "a" / "result.json").read_text())
    assert (result["volumes_ml"]["ET"], result["segment_volumes_ml"]["enhancing"]) == (None, None)
    assert result["mask_grid"] == "flair"
    assert any("Dice in TC" in warning for warning in result["mask_warnings"])
    assert 3 not in voxels_of(output / "a" / "mask.nii.gz")
    report = (output / "a" / "report.html").read_text(encoding="utf-8")
    assert ("<b>not assessable</b>" in report, "FLAIR abnormality" in report, "Oedema" in report) == (True, True, False)
    (row,) = csv.DictReader((output / "results.csv").read_text(encoding="utf-8-sig").splitlines())
    assert (row["ET_ml"], row["sequences"], float(row["confidence"])) == ("", "flair", result["confidence"])
    scores = {
        row["region"]: row["dice"] for row in prepablation("evaluate", output, "--reference", cohort, "--json").rows
    }
    assert set(scores) == {"WT", "TC"}
    assert scores["WT"] > 0.8

    drawn = prepablation("correct", output / "a", SMALL_CASE / "seg.nii.gz", "--json").rows[0]
    assert drawn["volumes_ml"]["ET"] > 20
    assert "not assessable" not in (output / "a" / "corrections" / "001" / "result.json").read_text()

    key, share = tmp_path / "key", tmp_path / "share"
    prepablation(
        "review", "create", cohort, f"--automatic=ours={output}", "--rater=A", "--output", key, "--share", share
    )
    (mask,) = json.loads((key / "key.json").read_text())["masks"].values()
    assert set(mask["dice"]) == {"WT", "TC"}
    rate(key, share, "A", {("a", "ours"): 1})
    assert "No mask has been accepted" in prepablation("review", "cohort", key, "--output", tmp_path / "learnt").err


def test_a_cohort_with_gaps_trains_only_a_model_that_may_lack_them_and_its_card_scores_each_subset(tmp_path):
    cases = find_cases(write_cohort(tmp_path, "abc", split=["train", "train", "validation"]))
    cases[0] = cases[0].with_only(["flair"])

    with pytest.raises(InputError, match="a: there is no T1CE"):
        train(cases, tmp_path / "strict", settings_with())
    card = train(cases, tmp_path / "model", settings_with(needs_one_of=["flair"]))

    assert list(card.validation.subset_dice) == ["t1ce+flair", "flair"]
    assert min(dice["lesion"] for dice in card.validation.subset_dice.values()) > 0.8


def test_a_sequence_that_is_there_but_in_doubt_is_asked_about_rather_than_left_out(tmp_path):
    for seed, name in enumerate(("flair", "t1ce", "t1gd")):
        save_nifti(tmp_path / f"a_{name}.nii", noise(seed), np.eye(4))
    (case,) = find_cases(tmp_path)
    with pytest.raises(InputError, match=r"T1CE is in doubt.*a_t1gd.nii.*--sequences"):
        case.inputs(list(Sequence), [Sequence.FLAIR])
    assert case.with_only([Sequence.FLAIR]).inputs(list(Sequence), [Sequence.FLAIR]) == (Sequence.FLAIR,)


@pytest.mark.parametrize(
    ("names", "in_doubt"), [(("flair", "t1ce", "t1gd"), ["t1ce"]), (("flair", "T1-C"), ["t1", "t1ce"])]
)
def test_the_doubt_survives_a_saved_table(tmp_path, names, in_doubt):
    for seed, name in enumerate(names):
        save_nifti(tmp_path / f"a_{name}.nii", noise(seed), np.eye(4))
    write_cohort_table(tmp_path / "found.csv", find_cases(tmp_path))
    (case,) = find_cases(tmp_path / "found.csv")
    assert [sequence for sequence in Sequence if case.is_in_doubt(sequence)] == in_doubt


def test_a_column_of_images_under_an_unusual_name_is_asked_about(tmp_path):
    save_nifti(tmp_path / "x.nii", noise(), np.eye(4))
    (tmp_path / "cohort.csv").write_text("case,flair,T1 with contrast,T2 date\na,x.nii,x.nii,1/2/2020")
    (case,) = find_cases(tmp_path / "cohort.csv")
    assert [sequence for sequence in Sequence if case.is_in_doubt(sequence)] == [Sequence.T1CE]
