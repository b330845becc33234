import json
import shutil

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from support.images import noise, region_dice, save_nifti, voxels_of
from support.motion import moved
from support.real_data import DATA, OTHER_SMALL_CASE, SMALL_CASE, files_of, needs_data
from support.small_model import SHAPE, settings_with, write_cohort

from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.models.folder import open_model
from SlicerPrepAblation.workflows.train import train

# FLAIR and T1CE correlate negatively in the first of these brains, and positively in the second.
OPPOSED, ALIKE = DATA / "glioma_2mm" / "Brats18_CBICA_ASV_1", DATA / "glioma_2mm" / "BraTS-SSA-00002-000"


def table_of(folder, cases):
    lines = [f"{case.name},{case}/t1ce.nii.gz,{case}/flair.nii.gz,{case}/seg.nii.gz,brats2023" for case in cases]
    (folder / "cohort.csv").write_text("\n".join(["case,t1ce,flair,seg,labels", *lines]))
    return folder / "cohort.csv"


@needs_data
def test_the_saved_transform_brings_the_saved_labels_back_and_the_output_is_a_cohort(tmp_path, prepablation):
    shutil.copy(OTHER_SMALL_CASE / "t1.nii.gz", tmp_path / "my atlas.nii.gz")
    (tmp_path / "own.toml").write_text(
        'recipe = [{step = "align"}, {step = "atlas", transform = "affine", file = "my atlas.nii.gz"}]'
    )
    command = [
        "preprocess",
        table_of(tmp_path, [SMALL_CASE]),
        "--recipe",
        tmp_path / "own.toml",
        "--output",
        tmp_path / "out",
    ]
    assert prepablation(*command, "--save-before").status == 0

    folder, original = tmp_path / "out" / SMALL_CASE.name, sitk.ReadImage(SMALL_CASE / "seg.nii.gz")
    transform = sitk.ReadTransform(folder / "transforms" / "t1ce_to_atlas.h5")
    back = sitk.Resample(sitk.ReadImage(folder / "seg.nii.gz"), original, transform, sitk.sitkNearestNeighbor)
    assert min(region_dice(*map(sitk.GetArrayFromImage, (back, original)))[:2]) > 0.93
    assert [(case.name, set(case.scans)) for case in find_cases(tmp_path / "out")] == [
        (SMALL_CASE.name, {"t1ce", "flair"})
    ]
    assert (
        str(tmp_path)
        not in (folder / "preprocessing.json").read_text() + (tmp_path / "out" / "recipe.json").read_text()
    )

    assert prepablation(*command, "--save-before", "--json").rows[0]["status"] == "kept"
    command[3] = "resampled"
    before = (folder / "flair.nii.gz").read_bytes()
    assert "never overwritten" in prepablation(*command).err
    assert (folder / "flair.nii.gz").read_bytes() == before


def test_landmarks_come_from_the_training_split_and_the_saved_recipe_applies_them(tmp_path, prepablation):
    cohort = write_cohort(tmp_path, "abc", split=["train", "train", "validation"])
    (tmp_path / "r.toml").write_text('[[recipe]]\nstep = "histogram"')
    prepablation("preprocess", cohort, "--recipe", tmp_path / "r.toml", "--output", tmp_path / "first")
    save_nifti(tmp_path / "2" / "flair.nii", noise(shape=SHAPE), np.diag([2, 2, 2, 1]))
    prepablation("preprocess", cohort, "--only", "c", "--recipe", tmp_path / "r.toml", "--output", tmp_path / "second")
    assert (tmp_path / "first" / "recipe.json").read_text() == (tmp_path / "second" / "recipe.json").read_text()

    alone = ["--flair", tmp_path / "2" / "flair.nii", "--case", "c", "--recipe", tmp_path / "first" / "recipe.json"]
    prepablation("preprocess", *alone, "--output", tmp_path / "third")
    assert np.array_equal(*(voxels_of(tmp_path / run / "c" / "flair.nii.gz") for run in ("second", "third")))


def test_scans_only_does_without_a_mask_whose_labels_are_unknown(tmp_path, prepablation):
    cohort = write_cohort(tmp_path, "a", labels=["1=meningioma"])
    (tmp_path / "r.toml").write_text('recipe = [{step = "zscore"}]')
    command = ["preprocess", cohort, "--recipe", tmp_path / "r.toml", "--output", tmp_path / "out"]
    assert [prepablation(*command, *options).status for options in ([], ["--scans-only"])] == [2, 0]
    assert sorted(path.name for path in (tmp_path / "out" / "a").glob("*.nii.gz")) == ["flair.nii.gz", "t1ce.nii.gz"]


def test_a_bad_case_fails_alone_and_a_bad_recipe_writes_nothing(tmp_path, prepablation):
    cohort = write_cohort(tmp_path, "ab")
    (tmp_path / "1" / "flair.nii").write_bytes(b"broken")
    (tmp_path / "r.toml").write_text('[[recipe]]\nstep = "zscore"')
    run = prepablation("preprocess", cohort, "--recipe", tmp_path / "r.toml", "--output", tmp_path / "out", "--json")
    assert (run.status, [row["status"] for row in run.rows]) == (1, ["done", "failed"])
    run = prepablation("preprocess", cohort, "--recipe", "striped", "--output", tmp_path / "none")
    assert (run.status, "stripped" in run.err, (tmp_path / "none").exists()) == (2, True, False)


@needs_data
@pytest.mark.parametrize(
    ("method", "sequences"), [("uncentred", ["flair", "t1ce"]), ("centred", ["flair", "t1ce", "t2"])]
)
def test_fusion_is_the_projection_on_numpys_first_singular_vector(tmp_path, prepablation, method, sequences):
    options = ["--method", method, "--sequences", *sequences, "--output", tmp_path, "--json"]
    (row,) = prepablation("fuse", SMALL_CASE, *options).rows

    ours, scans = (
        nibabel.load(f"{row['folder']}/fusion.nii.gz"),
        [nibabel.load(files_of(SMALL_CASE)[s]) for s in sequences],
    )
    brain = ours.get_fdata() != 0
    matrix = np.column_stack([scan.get_fdata()[brain] for scan in scans])
    matrix = matrix / matrix.mean(0) if method == "uncentred" else (matrix - matrix.mean(0)) / matrix.std(0)
    _, values, vectors = np.linalg.svd(matrix / len(matrix) ** 0.5, full_matrices=False)
    weights = vectors[0] * np.sign(vectors[0, 0])
    assert np.allclose(ours.affine, scans[1].affine)
    assert list(row["weights"].values()) == pytest.approx(weights, abs=1e-3)
    assert row["singular_values"] == pytest.approx(values, abs=1e-3)
    assert row["explained_variance"] == pytest.approx(values[0] ** 2 / np.sum(values**2), abs=1e-3)
    assert np.abs(ours.get_fdata()[brain] - matrix @ weights).max() < 0.01
    assert json.loads((tmp_path / SMALL_CASE.name / "fusion.json").read_text())["weights"] == row["weights"]


@needs_data
@pytest.mark.parametrize("method", [None, "fitted", "mean", "centred"])
def test_only_the_centred_method_flips_between_patients_and_it_says_so(tmp_path, prepablation, method):
    options = ["--method", method] if method else []
    opposed, alike = prepablation(
        "fuse", table_of(tmp_path, [OPPOSED, ALIKE]), *options, "--output", tmp_path / "o", "--json"
    ).rows
    assert opposed["correlation"] < 0 < alike["correlation"]
    flips = np.sign(opposed["weights"]["t1ce"]) != np.sign(alike["weights"]["t1ce"])
    assert flips == ("subtracts T1CE" in opposed["message"]) == (method == "centred")
    assert (opposed["weights"] == alike["weights"]) == (method in ("fitted", "mean"))


@needs_data
def test_a_model_carries_its_fusion_and_its_atlas_to_another_place(tmp_path, prepablation):
    atlas = shutil.copy(OTHER_SMALL_CASE / "t1.nii.gz", tmp_path / "atlas.nii.gz")
    settings = settings_with(
        recipe=[{"step": "align"}, {"step": "atlas", "file": atlas}, {"step": "strip"}, {"step": "zscore"}],
        fusion="fitted",
        network={"name": "li", "widths": [8, 8], "patch": 24},
        optimisation={"steps": 100, "batch": 8, "augmentation": "none", "learning_rate": 0.01},
    )
    cohort = table_of(tmp_path, [SMALL_CASE, ALIKE])
    train(find_cases(cohort), tmp_path / "model", settings)
    atlas.unlink()
    model = (tmp_path / "model").rename(tmp_path / "elsewhere")

    assert prepablation("segment", cohort, "--model", model, "--output", tmp_path / "out").status == 0
    assert prepablation("evaluate", tmp_path / "out", "--reference", cohort, "--json").rows[0]["dice"] > 0.45
    assert (open_model(model).card.channels, len(open_model(model).card.recipe[-2].weights)) == (3, 2)


@needs_data
@pytest.mark.parametrize(("moves_with_flair", "sequences"), [(True, ["t1ce", "flair"]), (False, ["flair"])])
def test_a_mask_follows_the_scan_that_it_was_drawn_on(tmp_path, prepablation, moves_with_flair, sequences):
    case = shutil.copytree(SMALL_CASE, tmp_path / "moved", copy_function=shutil.copyfile)
    for name in ("flair", "seg")[: 1 + moves_with_flair]:
        sitk.WriteImage(
            moved(sitk.ReadImage(case / f"{name}.nii.gz"), (0, 0, 5), (8, 6, 0))[0], case / f"{name}.nii.gz"
        )
    cohort, truth = table_of(tmp_path, [case]), voxels_of(SMALL_CASE / "seg.nii.gz")
    prepablation("preprocess", cohort, "--recipe", "aligned", "--output", tmp_path / "out")
    assert min(region_dice(voxels_of(tmp_path / "out" / "moved" / "seg.nii.gz"), truth)) > 0.97

    settings = settings_with(
        sequences=sequences,
        recipe=[{"step": "align"}, {"step": "zscore"}],
        network={"name": "li", "widths": [8, 8], "patch": 24},
        optimisation={"steps": 100, "batch": 8, "augmentation": "none", "learning_rate": 0.01},
    )
    train(find_cases(cohort), tmp_path / "model", settings)
    prepablation("segment", cohort, "--model", tmp_path / "model", "--output", tmp_path / "masks")
    found = voxels_of(tmp_path / "masks" / "moved" / "mask.nii.gz")
    (scored, *_) = prepablation("evaluate", tmp_path / "masks", "--reference", cohort, "--json").rows
    assert 0.4 < scored["dice"] == pytest.approx(region_dice(found, truth)[0], abs=0.01)


@needs_data
def test_fitting_says_whom_it_left_out_and_fusion_needs_more_than_one_patient(tmp_path, prepablation):
    cohort = table_of(tmp_path, [OPPOSED, tmp_path / "absent"])
    run = prepablation("fuse", ALIKE, "--method", "fitted", "--fit-on", cohort, "--output", tmp_path / "out")
    assert (run.status, "fitted without absent" in run.err, "on one patient can flip" in run.err) == (2, True, True)


def test_an_output_inside_the_input_is_not_taken_for_more_patients(tmp_path, prepablation):
    write_cohort(tmp_path / "in", "a")
    (tmp_path / "r.toml").write_text('[[recipe]]\nstep = "zscore"')
    command = [
        "preprocess",
        tmp_path / "in",
        "--recipe",
        tmp_path / "r.toml",
        "--output",
        tmp_path / "in" / "out",
        "--json",
    ]
    assert [row["status"] for _ in range(2) for row in prepablation(*command).rows] == ["done", "kept"]
