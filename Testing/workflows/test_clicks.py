"""Correcting by clicks on the command line, and training a click network."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from support.images import save_nifti
from support.small_model import SETTINGS, write_cohort

from SlicerPrepAblation.core.clicks import Click, clicks_along
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.label_schemes import GLIOMA, LESIONS
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.shapes import dice
from SlicerPrepAblation.datasets.references import read_mask
from SlicerPrepAblation.models.folder import open_model
from SlicerPrepAblation.results.click_table import read_clicks
from SlicerPrepAblation.results.files import read_result
from SlicerPrepAblation.workflows.clicks import corrector_for


def segmented(prepablation, folder, model, *options):
    prepablation("segment", write_cohort(folder, "a", 20), "--model", model, "--output", folder / "out", *options)
    return folder / "out" / "a"


@pytest.fixture
def case(tmp_path, prepablation, small_model):
    return segmented(prepablation, tmp_path, small_model, "--save-aligned", "--mask-only")


def table(path, *rows, header="r,a,s,segment"):
    path.write_text("\n".join([header, *rows]) + "\n", encoding="utf-8")
    return path


def centre_of(mask):
    """In RAS, which is also twice the (i, j, k) index of the synthetic cases."""
    return tuple((np.round(mask.positions_mm().mean(axis=0) / 2) * (-2, -2, 2)).tolist())


def test_a_users_own_model_redoes_the_mask_around_each_click_and_records_them(tmp_path, case, prepablation):
    automatic = read_mask(case / "mask.seg.nrrd")
    r, a, s = centre_of(automatic)
    clicks = table(tmp_path / "clicks.csv", "4,76,6,Lesion", f"{r},{a},{s},background")

    (row,) = prepablation("correct", case, "--clicks", clicks, "--json").rows

    corrected = read_mask(case / "corrections/001/mask.seg.nrrd").on(automatic.grid)
    changed_ras = automatic.grid.positions_mm(np.argwhere(corrected.labels != automatic.labels)[:, ::-1]) * (-1, -1, 1)
    assert np.linalg.norm(changed_ras[:, None] - [(4, 76, 6), (r, a, s)], axis=2).min(axis=1).max() < 32
    for click, value in zip(row["correction"]["clicks"], (1, 0), strict=True):
        assert corrected.labels[Click(**click).voxel(corrected.grid)] == value
    assert row["correction"]["clicks"][0] == {"r": 4, "a": 76, "s": 6, "segment": "lesion"}

    prepablation("correct", case, "--clicks", case / "corrections/001/clicks.csv", "--mask-only")
    assert np.array_equal(read_mask(case / "corrections/002/mask.seg.nrrd").on(automatic.grid).labels, corrected.labels)


def test_one_click_on_an_empty_mask_finds_the_lesion(tmp_path, case, prepablation):
    truth = read_mask(tmp_path / "0/seg.nii")
    empty = save_nifti(tmp_path / "empty.nii", np.zeros((40, 44, 40), np.uint8), np.diag([2, 2, 2, 1]))
    clicks = table(tmp_path / "clicks.csv", ",".join(map(str, [*centre_of(truth), "lesion"])))

    assert prepablation("correct", case, empty, "--clicks", clicks, "--same-scan", "--mask-only").status == 0

    assert dice(read_mask(case / "corrections/001/mask.seg.nrrd").on(truth.grid).labels > 0, truth.labels > 0) > 0.7


def test_edits_by_hand_stay_until_they_are_clicked_on_whatever_the_order_of_the_voxels(tmp_path, case):
    truth, corrector = read_mask(tmp_path / "0/seg.nii"), corrector_for(case, read_result(case))
    empty, click = replace(truth, labels=np.zeros_like(truth.labels)), Click(*centre_of(truth), "lesion")
    k, j, i = click.voxel(truth.grid)
    beside, under = np.zeros((2, *truth.labels.shape), bool)
    beside[k + 2 : k + 4], under[k - 1 : k + 2] = True, True

    free = corrector.after_all(empty, [click]).labels
    assert free[beside].any()
    assert not corrector.after_all(empty, [click], painted=beside).labels[beside].any()
    assert np.array_equal(corrector.after_all(empty, [click], painted=under).labels, free)

    backwards = np.diag([1.0, 1, -1, 1])
    backwards[2, 3] = len(free) - 1
    flipped = replace(empty, grid=Grid.from_affine(truth.grid.size, truth.grid.ijk_to_lps @ backwards))
    assert np.array_equal(corrector.after_all(flipped, [click]).labels[::-1], free)
    assert free[k, j, i] == 1


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (["4,4,4,lesion", "400,4,4,lesion"], "row 3: the point (400, 4, 4) lies outside the scan"),
        (["4,4,4,lesion", "", "4,4,4,oedema"], "row 4: 'oedema' is not a segment of this mask"),
        (["4,4,4,"], "row 2: '' is not a segment"),
        (["4,nan,4,lesion"], "row 2: 'nan' in the column 'a' is not a number"),
        ([], "it has no clicks"),
        (["4,4,4,lesion"] * 1001, "limit of 1,000 clicks"),
    ],
)
def test_a_faulty_click_is_refused_by_its_row(tmp_path, case, prepablation, rows, cause):
    outcome = prepablation("correct", case, "--clicks", table(tmp_path / "clicks.csv", *rows))

    assert (outcome.status, cause in outcome.err) == (2, True)
    assert not list(case.glob("corrections/0*"))


def test_a_table_spares_the_edits_in_a_mask_and_says_if_it_changed_nothing(tmp_path, case, prepablation):
    automatic = read_mask(case / "mask.nii.gz")
    r, a, s = centre_of(automatic)
    k, j, i = Click(r, a, s, "").voxel(automatic.grid)
    automatic.labels[k + 1 : k + 3, j - 1 : j + 2, i - 1 : i + 2] = 0
    sitk.WriteImage(automatic.image(), edited := tmp_path / "edited.nii")

    run = prepablation("correct", case, edited, "--clicks", table(tmp_path / "c.csv", f"{r},{a},{s},lesion"), "--json")

    assert run.rows[0]["correction"]["voxels_removed"] == {"lesion": 18}
    assert (
        "changed nothing"
        in prepablation("correct", case, "--clicks", table(tmp_path / "d.csv", "4,4,4,background")).err
    )


def test_a_region_is_no_answer_to_what_is_there(tmp_path):
    with pytest.raises(InputError, match="row 2: 'Whole tumour' is not a segment"):
        read_clicks(table(tmp_path / "c.csv", "0,0,0,Whole tumour"), GLIOMA, Grid.from_affine((3, 3, 3), np.eye(4)))


def test_clicks_need_the_aligned_scans(tmp_path, prepablation, small_model):
    case = segmented(prepablation, tmp_path, small_model)
    clicks = table(tmp_path / "clicks.csv", "4,5;4;4;lesion", header="R (mm);A (mm);S (mm);Segment")

    assert "--save-aligned" in prepablation("correct", case, "--clicks", clicks, "--model", small_model).err


def test_a_click_network_is_added_to_a_model_without_changing_it(tmp_path, prepablation, small_model):
    old = shutil.copytree(small_model, tmp_path / "old", ignore=shutil.ignore_patterns("clicks*"))
    clicks, new = table(tmp_path / "clicks.csv", "4,4,4,lesion"), tmp_path / "new"
    case = segmented(prepablation, tmp_path, old, "--save-aligned", "--mask-only")
    assert "--clicks-only" in prepablation("correct", case, "--clicks", clicks, "--model", old).err

    (tmp_path / "cohort").mkdir()
    cohort = write_cohort(tmp_path / "cohort", "xy", 7, split=["train", "train"])
    prepablation("train", cohort, "--from", old, "--clicks-only", "--click-steps", 2, "--output", new)

    assert open_model(new).fingerprint == open_model(old).fingerprint
    assert json.loads((new / "clicks.json").read_text())["training"]["optimisation"]["steps"] == 2
    assert prepablation("correct", case, "--clicks", clicks, "--model", new, "--mask-only").status == 0
    (new / "clicks-refine.onnx").write_bytes(b"other")
    (new / "clicks.json").write_text((new / "clicks.json").read_text() + " ")
    assert "damaged" in prepablation("correct", case, "--clicks", clicks, "--model", new).err


def test_own_segments_take_clicks_with_a_network_that_is_no_zoomnet(tmp_path, prepablation):
    settings = SETTINGS.replace("{widths = [8, 8]}", '{name = "cmmnet"}').replace("steps = 40", "steps = 1")
    (tmp_path / "own.toml").write_text(f"{settings}\n[segments]\nball = 1\n")
    (tmp_path / "cohort").mkdir()
    cohort = write_cohort(tmp_path / "cohort", "xy", 7, split=["train", "train"])
    prepablation("train", cohort, "--settings", tmp_path / "own.toml", "--output", tmp_path / "model")
    case = segmented(prepablation, tmp_path, tmp_path / "model", "--save-aligned", "--mask-only")

    clicks = table(tmp_path / "clicks.csv", "40,40,40,ball", "10,10,10,background")
    prepablation("correct", case, "--clicks", clicks, "--mask-only")

    mask = read_mask(case / "corrections/001/mask.seg.nrrd", scheme=read_result(case).scheme)
    assert [mask.labels[Click(mm, mm, mm, "").voxel(mask.grid)] for mm in (40, 10)] == [1, 0]


def test_a_stroke_becomes_clicks_where_it_disagrees_with_the_mask():
    labels = np.zeros((3, 3, 60), np.uint8)
    labels[..., :30] = 1
    mask = Mask(labels, Grid.from_affine((60, 3, 3), np.eye(4)), LESIONS)

    def along(segment, *ends):
        return [-click.r for click in clicks_along(np.array([(x, 1, 1) for x in ends], float), segment, mask)]

    assert along("lesion", 10, 90) == [32, 37, 42, 47, 52, 57]
    assert along("background", 25, 40) == [27]
    assert along("lesion", 5) == [5]
    assert along("lesion", 70, 80) == []


def test_a_click_network_suits_its_segments_whatever_their_label_values(tmp_path, case):
    truth, corrector = read_mask(tmp_path / "0/seg.nii"), corrector_for(case, read_result(case))
    empty, click = replace(truth, labels=np.zeros_like(truth.labels)), Click(*centre_of(truth), "lesion")
    renumbered = replace(LESIONS, segments=(replace(LESIONS.segments[0], value=7),))

    assert corrector.card.suits(renumbered, set(read_result(case).inputs))
    assert not corrector.card.suits(GLIOMA, set(read_result(case).inputs))
    found = corrector.after_all(replace(empty, scheme=renumbered), [click]).labels
    assert np.array_equal(found, 7 * corrector.after_all(empty, [click]).labels)


def test_a_model_is_saved_even_if_its_click_network_fails(tmp_path, prepablation, small_model, monkeypatch):
    def fail(*_arguments):
        raise InputError("Training diverged.")

    monkeypatch.setattr("SlicerPrepAblation.training.click_plan.ClickPlan.train", fail)
    cohort = write_cohort(tmp_path, "xy", 7, split=["train", "train"])

    run = prepablation("train", cohort, "--from", small_model, "--steps", 1, "--output", tmp_path / "model")

    assert (run.status, "without a click network" in run.err) == (0, True)
    assert open_model(tmp_path / "model").card.training.steps_taken == 1
