"""Training on cohorts in which some masks outline only the whole tumour, or only some slices."""

import numpy as np
import pandas
import pytest
import SimpleITK as sitk
from support.images import save_nifti, voxels_of
from support.small_model import SHAPE, settings_with, write_cohort

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.label_schemes import LESIONS
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.datasets.drawn_slices import with_undrawn_as_zero
from SlicerPrepAblation.datasets.inputs import find_cases
from SlicerPrepAblation.datasets.references import read_reference
from SlicerPrepAblation.inference.predictor import Predictor
from SlicerPrepAblation.models.folder import open_model
from SlicerPrepAblation.training.splits import split_cases
from SlicerPrepAblation.workflows.evaluate import evaluate
from SlicerPrepAblation.workflows.train import train

NETWORK = {"name": "li", "widths": [4, 4], "patch": 16, "dropout": 0}


@pytest.fixture
def cohort(tmp_path):
    """Balls that all look alike. One is labelled enhancing throughout, and the others are only outlined."""
    path = write_cohort(tmp_path, "abcde", grade=["HGG", *["LGG"] * 4], split=[*["train"] * 4, "validation"])
    table = pandas.read_csv(path)
    table["labels"] = ["brats2023", *["2=lesion"] * 4]
    table.to_csv(path, index=False)
    return path


def test_an_outline_says_nothing_against_the_parts_inside_it(tmp_path, cohort, prepablation):
    """Were the outlines taken for oedema, they would outvote the one full mask."""
    optimisation = {"steps": 120, "batch": 16, "augmentation": "none", "learning_rate": 0.01}
    settings = settings_with(network=NETWORK, optimisation=optimisation, binary_masks="WT")

    card = train(find_cases(cohort), tmp_path / "model", settings)

    assert (card.regions, list(card.validation.scores)) == (("WT", "TC", "ET"), ["WT"])
    assert card.validation.scores["WT"]["dice"] > 0.8
    prepablation("segment", cohort, "--only", "e", "--model", tmp_path / "model", "--output", tmp_path / "out")
    mask = voxels_of(tmp_path / "out" / "e" / "mask.nii.gz")
    assert np.mean(mask[mask > 0] == 3) > 0.8


def test_binary_masks_are_not_taken_for_whole_tumours_unasked(tmp_path, cohort):
    with pytest.raises(InputError, match=r'b: the cohort mixes .* binary_masks = "WT"'):
        train(find_cases(cohort), tmp_path / "model", settings_with())


def keep_one_slice(folder, axis):
    """Erase all of a case's mask but its widest slice across an (i, j, k) axis."""
    mask = voxels_of(folder / "seg.nii").T.copy().swapaxes(0, axis)
    mask[np.arange(len(mask)) != mask.sum((1, 2)).argmax()] = 0
    save_nifti(folder / "seg.nii", mask.swapaxes(0, axis), np.diag([2, 2, 2, 1]))


def sliced_cohort(folder, planes):
    """Three training cases with one drawn slice each, and a whole validation case."""
    path = write_cohort(folder, "abcd", split=[*["train"] * 3, "validation"], **{"Drawn slices": planes})
    for number, axis in enumerate((2, 1, 0)):
        keep_one_slice(folder / str(number), axis)
    return path


def test_single_slices_teach_the_whole_lesion_only_if_the_others_count_as_unknown(tmp_path):
    augmentation = {"like": "none", "grafted_share": 0.2, "flattened_share": 0.1}
    optimisation = {"steps": 100, "batch": 16, "augmentation": augmentation, "learning_rate": 0.01}
    settings, dice = settings_with(network=NETWORK, optimisation=optimisation), {}
    for name, planes in {"stated": ["Axial", "coronal", "sagittal", "n/a"], "denied": ["all"] * 4}.items():
        cases = find_cases(sliced_cohort(tmp_path / name, planes))
        dice[name] = train(cases, tmp_path / name / "model", settings, click_steps=0).validation.dice["lesion"]

    assert dice["stated"] > 0.85 > 0.5 > dice["denied"]


def test_zoomnet_learns_from_single_slices_and_its_click_network_needs_whole_masks(tmp_path):
    cases, notices = find_cases(sliced_cohort(tmp_path, ["axial", "coronal", "sagittal", ""])), []
    settings = settings_with(optimisation={"steps": 3})

    card = train(cases, tmp_path / "model", settings, on_notice=notices.append)

    assert card.training.steps_taken == 3
    assert "A click network learns from whole masks" in notices[-1]


@pytest.mark.parametrize(
    ("planes", "message"),
    [
        (["", "coronal", "sagittal", ""], "a: its mask has only single axial slices. .* write axial"),
        (["axial", "axial", "sagittal", ""], "b: its mask has only a speck or a line in .* of its axial slices"),
        (["some", "coronal", "sagittal", ""], "a: its drawn_slices is 'some'. Write axial, coronal, sagittal or all"),
        (["axial", "coronal", "sagittal", "axial"], "d: its mask has only some axial slices"),
    ],
)
def test_single_slices_are_never_taken_for_a_whole_mask(tmp_path, planes, message):
    with pytest.raises(InputError, match=message):
        train(find_cases(sliced_cohort(tmp_path, planes)), tmp_path / "model", settings_with())


def test_nothing_is_scored_against_single_slices(tmp_path):
    cases = find_cases(sliced_cohort(tmp_path, ["axial", "coronal", "sagittal", ""]))
    (tmp_path / "masks").mkdir()
    for number, case in enumerate(cases):
        (tmp_path / "masks" / f"{case.name}.nii").write_bytes((tmp_path / str(number) / "seg.nii").read_bytes())

    evaluation = evaluate(tmp_path / "masks", cases)

    assert (list(evaluation.scores), list(evaluation.failures)) == (["d"], list("abc"))


@pytest.mark.parametrize(("stated", "message"), [("", "only single"), ("axial", "only a speck or a line")])
@pytest.mark.parametrize("extra", [np.s_[:, 20], np.s_[20, 20, 21]])
def test_a_second_plane_or_a_stray_voxel_is_not_taken_for_drawn_slices(tmp_path, stated, message, extra):
    (case,) = find_cases(write_cohort(tmp_path, "a", drawn_slices=[stated]))
    ball, drawn = np.linalg.norm(np.moveaxis(np.indices(SHAPE), 0, -1) - 20, axis=-1) < 9, np.zeros(SHAPE, np.uint8)
    drawn[..., 20] = drawn[extra] = 1
    save_nifti(case.seg, drawn * ball, np.diag([2, 2, 2, 1]))

    with pytest.raises(InputError, match=message):
        read_reference(case)


def test_a_core_without_a_flair_does_not_teach_that_there_is_no_oedema(tmp_path):
    """All balls look alike on the T1CE. Only the one with a FLAIR is labelled as oedema, and the others as nothing."""
    cases = find_cases(write_cohort(tmp_path, "abcde", grade=["LGG"] * 5, split=[*["train"] * 4, "validation"]))
    for case in cases[1:4]:
        save_nifti(case.seg, np.zeros(SHAPE, np.uint8), np.diag([2, 2, 2, 1]))
    cases[1:4] = [case.with_only(["t1ce"]) for case in cases[1:4]]
    optimisation = {"steps": 80, "batch": 16, "augmentation": "none", "learning_rate": 0.01}
    settings = settings_with(network=NETWORK, optimisation=optimisation, needs_one_of=["t1ce", "flair"])
    train(cases, tmp_path / "model", settings, click_steps=0)
    images = np.zeros((2, 32, 32, 32), np.float32)
    images[0] = np.random.default_rng(0).normal(0, 0.6, images[0].shape)
    images[0, 10:22, 10:22, 10:22] += 3.7

    assert Predictor.load(open_model(tmp_path / "model"), "cpu").probabilities(images)[0, 16, 16, 16] > 0.5


def test_only_patients_with_whole_masks_are_held_out(tmp_path):
    cases = find_cases(write_cohort(tmp_path, "abcdefghip", drawn_slices=["axial"] * 5 + [""] * 5))

    assert [case.name in "fghip" for case in split_cases(cases)[1]] == [True]


@pytest.mark.parametrize(("least_mm", "thickness"), [(1, 1), (2, 2), (3, 3)])
def test_a_drawn_slice_is_known_beyond_a_cropped_file_and_is_as_thick_as_a_working_voxel(least_mm, thickness):
    labels = np.zeros((12, 6, 6), np.uint8)
    labels[2, :3] = labels[8, 3:] = 1
    mask = Mask(labels, Grid.of(sitk.GetImageFromArray(labels)), LESIONS)

    raised = with_undrawn_as_zero(mask, "axial", least_mm).on(mask.grid.cropped((slice(0, 12), *[slice(-50, 56)] * 2)))

    known = raised.labels.all(axis=(1, 2))
    assert (known.sum(), known[2], known[8], raised.labels[~known].any()) == (2 * thickness, True, True, False)
    assert np.array_equal(raised.labels[known, 50:56, 50:56] - 1, labels[[2, 8]].repeat(thickness, axis=0))


def test_a_case_is_drawn_as_often_as_its_weight_says(tmp_path):
    """Two cases look alike and have opposite labels, so the heavier one decides what is learnt."""
    optimisation = {"steps": 80, "batch": 16, "augmentation": "none", "learning_rate": 0.01}
    settings, enhancing = settings_with(network=NETWORK, optimisation=optimisation), []
    for weights in (["9", "", ""], ["1", "9.0", ""]):
        columns = {"grade": ["HGG", "LGG", "HGG"], "split": ["train", "train", "validation"]}
        cases = find_cases(write_cohort(folder := tmp_path / weights[0], "abc", sampling_weight=weights, **columns))
        enhancing.append(train(cases, folder / "model", settings, click_steps=0).validation.dice["ET"])

    assert enhancing[0] > 0.8 > 0.2 > enhancing[1]


@pytest.mark.parametrize("weight", ["0", "1.5", "-1", "101", "heavy"])
def test_a_weight_is_a_small_whole_number(tmp_path, weight):
    cases = find_cases(write_cohort(tmp_path, "ab", sampling_weight=["1", weight]))

    with pytest.raises(InputError, match=f"b: its sampling_weight is '{weight}'. Write a whole number from 1 to 100"):
        train(cases, tmp_path / "model", settings_with())
