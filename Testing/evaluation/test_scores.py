import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai import metrics
from scipy import ndimage
from support.images import SHAPE, oblique_affine, save_nifti

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.label_schemes import LESIONS
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.evaluation.scores import score, score_mask

GRID = Grid.from_affine(SHAPE, oblique_affine())
EMPTY = np.zeros(GRID.shape, bool)


def blobs(seed):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(GRID.shape), 2)
    return field > np.quantile(field, 0.85)


@pytest.mark.filterwarnings("ignore::FutureWarning")  # MONAI calls its own deprecated argument.
@given(st.integers(0, 10**6), st.tuples(*[st.sampled_from([0.4, 0.9, 1.0, 3.0])] * 3))
def test_scores_equal_monais(seed, spacing):
    reference = blobs(seed)
    predicted = np.roll(reference, 1, axis=seed % 3) & ~blobs(seed + 1)
    ours = score(predicted, reference, Grid(GRID.size, spacing, GRID.origin_mm, GRID.direction))

    pair = [torch.from_numpy(mask).float()[None, None] for mask in (predicted, reference)]
    shared = {"include_background": True, "spacing": spacing[::-1]}
    confusion = metrics.get_confusion_matrix(*pair)
    assert ours.dice == pytest.approx(metrics.compute_dice(*pair).item())
    assert ours.hd95_mm == pytest.approx(
        metrics.compute_hausdorff_distance(*pair, percentile=95, **shared).item(), 1e-4
    )
    assert ours.surface_dice == pytest.approx(metrics.compute_surface_dice(*pair, [1.0], **shared).item())
    assert ours.precision == pytest.approx(metrics.compute_confusion_matrix_metric("precision", confusion).item())
    assert ours.recall == pytest.approx(metrics.compute_confusion_matrix_metric("recall", confusion).item())


def test_lesion_f1_and_volumes_equal_a_count_by_hand():
    predicted, reference = EMPTY.copy(), EMPTY.copy()
    reference[1, 1, 1] = reference[2, 2, 2] = reference[6, 6, 6] = reference[9, 1, 1] = True  # The first two touch.
    predicted[1, 1, 1] = predicted[9, 20, 15] = True

    scores = score(predicted, reference, GRID)

    assert scores.lesion_f1 == pytest.approx(2 * (1 / 2 * 1 / 3) / (1 / 2 + 1 / 3))
    assert (scores.predicted_ml, scores.reference_ml, scores.volume_error_ml) == pytest.approx((0.04, 0.08, 0.04))
    assert scores.volume_difference_percent == 50


@pytest.mark.parametrize(
    ("predicted", "reference", "expected"),
    [
        (EMPTY, EMPTY, (1, 0, 0, "both empty")),
        (EMPTY, blobs(0), (0, 374, 100, "missed")),
        (blobs(0), EMPTY, (0, 374, None, "false alarm")),
    ],
)
def test_empty_masks_follow_brats(predicted, reference, expected):
    scores = score(predicted, reference, GRID)
    assert (scores.dice, scores.hd95_mm, scores.volume_difference_percent, scores.outcome) == expected


def test_a_reference_on_a_cropped_finer_grid_hides_no_false_positive():
    labels = np.zeros(GRID.shape, np.uint8)
    labels[2:4, 2:6, 2:6] = labels[9:11, 18:22, 14:18] = 1
    predicted = Mask(labels, GRID, LESIONS)
    cropped = GRID.cropped((slice(1, 5), slice(1, 8), slice(1, 8))).with_spacing(np.array(GRID.spacing_mm) / 2)

    scores = score_mask(predicted, predicted.on(cropped))["lesion"]

    assert (scores.precision, scores.recall, scores.predicted_ml) == pytest.approx((0.5, 1, 64 * 0.02))


def test_a_reference_from_elsewhere_is_refused():
    far = Grid.from_affine(SHAPE, oblique_affine() + 300 * np.eye(4, k=3))
    with pytest.raises(InputError, match="outside the scan"):
        score_mask(*(Mask(blobs(0).astype(np.uint8), grid, LESIONS) for grid in (GRID, far)))


def test_evaluate_counts_a_miss_in_the_mean_and_names_a_case_without_a_result(tmp_path, prepablation):
    truth = blobs(0).T.astype(np.uint8)
    save_nifti(tmp_path / "truth.nii", truth * 4)
    save_nifti(tmp_path / "out/hit/mask.nii.gz", truth * 3)
    save_nifti(tmp_path / "out/miss/mask.nii.gz", truth * 0)
    (tmp_path / "cohort.csv").write_text("case,seg\nhit,truth.nii\nmiss,truth.nii\nabsent,truth.nii\n")
    command = ["evaluate", tmp_path / "out", "--reference", tmp_path / "cohort.csv"]

    run = prepablation(*command, "--labels", "brats2021", "--json")
    summary = prepablation(*command, "--labels", "brats2021", "--output", tmp_path / "scores.csv").out

    assert run.status == 1
    assert "absent: it has no result" in run.err
    assert [(row["case"], row["region"], row["dice"]) for row in run.rows] == [
        (case, region, dice) for case, dice in (("hit", 1), ("miss", 0)) for region in ("WT", "TC", "ET")
    ]
    assert summary.strip().splitlines()[-1].split()[:5] == ["ET", "2", "0.500", "0.500", "187.0"]
    assert summary.split()[-3:] == ["1", "0", "0"]
    assert len((tmp_path / "scores.csv").read_text().splitlines()) == 7
    assert prepablation(*command).status == 2
