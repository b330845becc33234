"""Voxel grids, and masks that move between them."""

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation
from support.images import SHAPE, oblique_affine

from SlicerPrepAblation.core.grid import Grid, bounding_box, in_lps_order
from SlicerPrepAblation.core.label_schemes import LESIONS
from SlicerPrepAblation.core.masks import Mask


@given(st.integers(0, 2**32 - 1), st.sampled_from([1, -1]))
def test_an_image_is_turned_to_lps_order_as_itk_turns_it(seed, handedness):
    affine = np.eye(4)
    affine[:3, :3] = Rotation.random(random_state=seed).as_matrix() * [0.7, 1.3 * handedness, 4]
    affine[:3, 3] = [31, -8, 115]
    image = Grid.from_affine((3, 4, 5), affine).image(np.arange(60.0).reshape(5, 4, 3))

    ours, theirs = in_lps_order(image), sitk.DICOMOrient(image, "LPS")

    assert np.array_equal(sitk.GetArrayFromImage(ours), sitk.GetArrayFromImage(theirs))
    assert np.allclose(Grid.of(ours).ijk_to_lps, Grid.of(theirs).ijk_to_lps)


def test_grids_match_despite_the_seventh_decimal_but_not_despite_a_shift():
    grid = Grid.from_affine(SHAPE, oblique_affine())
    assert grid.matches(Grid.from_affine(SHAPE, oblique_affine() + 3e-7))
    assert not grid.matches(Grid.from_affine(SHAPE, oblique_affine() + np.eye(4, k=3) * 0.1))


@given(st.tuples(*[st.floats(0.7, 6)] * 3))
def test_a_respaced_grid_covers_the_same_space_from_the_same_corner(spacing):
    grid = Grid.from_affine(SHAPE, oblique_affine())
    respaced = grid.with_spacing(spacing)
    corner = respaced.image(np.zeros(respaced.shape, np.uint8)).TransformContinuousIndexToPhysicalPoint([-0.5] * 3)
    assert corner == pytest.approx((oblique_affine() @ [-0.5, -0.5, -0.5, 1])[:3])
    assert np.all(respaced.extent_mm > grid.extent_mm - 0.011)
    assert np.all(respaced.extent_mm < grid.extent_mm + spacing)


@given(st.tuples(*[st.integers(-2, 5)] * 3), st.tuples(*[st.integers(1, 6)] * 3))
def test_a_box_of_an_oblique_image_is_sampled_as_itk_would(start, sides):
    turn = Rotation.from_euler("xyz", (10, 20, 30), degrees=True).as_matrix()
    whole = Grid((7, 8, 9), (0.9, 1.1, 3.0), (5.0, -3.0, 2.0), tuple(turn.ravel()))
    image = whole.image(np.random.default_rng(0).random(whole.shape, np.float32))
    part = whole.cropped(tuple(slice(at, at + side) for at, side in zip(start, sides, strict=True)))
    assert part.sample(image) == pytest.approx(part.sample(image, sitk.Transform()), abs=1e-5)


@given(st.integers(0, 999), st.integers(0, 3))
def test_a_bounding_box_is_scipys_with_its_margin(seed, margin):
    mask = np.zeros(SHAPE, bool)
    mask[*np.random.default_rng(seed).integers(0, SHAPE, (3, 3)).T] = True
    widened = ndimage.maximum_filter(mask, 2 * margin + 1)
    assert bounding_box(mask, margin) == ndimage.find_objects(widened.astype(int))[0]


def test_a_mask_at_twice_the_voxel_size_keeps_its_volume_and_its_centre():
    grid = Grid.from_affine((60, 60, 60), oblique_affine())
    ball = np.linalg.norm(np.indices(grid.shape).T - (27.3, 30.6, 33.1), axis=-1).T < 20
    fine = Mask(ball.astype(np.uint8), grid, LESIONS)
    coarse = fine.on(grid.with_spacing(np.multiply(grid.spacing_mm, 2)))
    assert coarse.labels.sum() * 8 == pytest.approx(ball.sum(), rel=0.01)
    assert coarse.positions_mm().mean(axis=0) == pytest.approx(fine.positions_mm().mean(axis=0), abs=0.3)
