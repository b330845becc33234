import numpy as np
import pytest
import torch
from monai import losses
from scipy import ndimage
from torch.nn import functional

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.label_schemes import LESIONS
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.models.network_specs import DeepScanSpec, LiSpec, NnUNetSpec, ZoomNetSpec
from SlicerPrepAblation.preprocessing.prepared import Prepared
from SlicerPrepAblation.training.augmentation import thick_slice_operator
from SlicerPrepAblation.training.examples import Example
from SlicerPrepAblation.training.losses import LOSSES
from SlicerPrepAblation.training.patches import draw_patch, interpolate
from SlicerPrepAblation.training.settings import Optimisation


def example_of(channels, folder):
    grid, inside = Grid.from_affine(channels.shape[:0:-1], np.eye(4)), np.ones(channels.shape[1:], bool)
    mask = Mask((channels[0] > 0.3).astype(np.uint8), grid, LESIONS)
    Example(folder).write(Prepared(channels, inside, grid, grid), mask, inside, [], [])
    return Example(folder)


@pytest.fixture(scope="module")
def smooth(tmp_path_factory):
    field = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((60, 70, 80)), 5)
    return example_of((field / field.std())[None], tmp_path_factory.mktemp("example") / "smooth")


@pytest.mark.parametrize("seed", range(6))
def test_both_views_of_a_patch_show_the_same_place(smooth, seed):
    patch = draw_patch(smooth, ZoomNetSpec(), Optimisation(lesion_share=1), np.random.default_rng(seed))
    wide, close = patch.views
    assert (functional.avg_pool3d(close.images, 2) - wide.images[:, *patch.window]).abs().median() < 0.02


@pytest.mark.parametrize("spec", [ZoomNetSpec(), NnUNetSpec(), DeepScanSpec(), LiSpec(neighbours=1)])
@pytest.mark.parametrize("augmentation", ["none", "prepablation", "deepscan", "li"])
def test_a_patch_has_its_own_labels(smooth, spec, augmentation):
    settings = Optimisation(lesion_share=1, augmentation=augmentation)
    view = draw_patch(smooth, spec, settings, np.random.default_rng(1)).views[-1]
    assert ((view.images > 0.3) == (view.regions > 0.5)).float().mean() > 0.97
    assert view.regions.sum() > 0


@pytest.mark.parametrize(("spec", "planes"), [(LiSpec(), {0}), (DeepScanSpec(), {0, 1, 2})])
def test_slices_without_augmentation_lie_as_they_do_at_prediction(tmp_path, spec, planes):
    example, seen = example_of(1.0 + np.indices((60, 60, 60)), tmp_path / "ramps"), set()
    for seed in range(12):
        patch = draw_patch(example, spec, Optimisation(augmentation="none"), np.random.default_rng(seed))
        middle = patch.views[0].images[:, spec.neighbours]
        down, right = (middle.diff(dim=axis)[:, 1:-1, 1:-1].flatten(1) for axis in (1, 2))
        rows, columns = (int(((steps - 1).abs() < 0.1).sum(1).argmax()) for steps in (down, right))
        assert rows < columns
        seen |= {0, 1, 2} - {rows, columns}
    assert seen == planes


@pytest.mark.parametrize(
    ("name", "theirs"),
    [
        ("dice", losses.DiceLoss(sigmoid=True, batch=True, smooth_nr=1, smooth_dr=1)),
        ("squared_dice", losses.DiceLoss(sigmoid=True, batch=True, squared_pred=True, smooth_nr=1, smooth_dr=1)),
        ("focal", losses.FocalLoss(gamma=2)),
    ],
)
def test_the_papers_losses_equal_monais(name, theirs):
    generator = torch.Generator().manual_seed(0)
    logits, regions = torch.randn(2, 3, 50, generator=generator), torch.rand(2, 3, 50, generator=generator).round()
    assert LOSSES[name](logits, regions).item() == pytest.approx(theirs(logits, regions).item(), rel=1e-5)


def test_interpolation_equals_scipys():
    rng = np.random.default_rng(0)
    voxels, positions = rng.random((6, 7, 8, 2), np.float32), rng.uniform(-2, 9, (3, 500)).astype(np.float32)
    ours = interpolate(torch.from_numpy(voxels), torch.from_numpy(positions)).numpy()
    for channel in range(2):
        theirs = ndimage.map_coordinates(voxels[..., channel], positions, order=1, mode="nearest")
        assert ours[channel] == pytest.approx(theirs, abs=3e-3)


def test_thick_slices_keep_a_ramp_and_lose_fine_detail():
    positions = torch.arange(40) + 0.5
    operator = thick_slice_operator(positions, 4.0, 0.5)
    assert (operator @ positions)[4:-4].tolist() == pytest.approx(positions[4:-4].tolist(), abs=1e-4)
    assert (operator @ (-1.0) ** torch.arange(40))[4:-4].abs().max() < 1e-5
