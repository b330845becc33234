"""Volumes and diameters."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.distance import cdist
from support.images import SHAPE

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.label_schemes import GLIOMA, LESIONS, WITH_CAVITY
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.evaluation.measurements import measure


@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 2, 0)])
def test_an_ellipsoid_measures_as_its_formula_says(axes):
    affine = np.eye(4)
    affine[:3, :3] = np.eye(3)[:, axes] * [0.5, 0.6, 0.8]
    grid = Grid.from_affine((170, 140, 105), affine)
    x, y, z = np.moveaxis(grid.positions_mm(np.stack(np.indices(grid.shape)[::-1], axis=-1)) - 41, -1, 0)
    inside = ((x + y) / np.sqrt(2) / 20) ** 2 + ((x - y) / np.sqrt(2) / 12) ** 2 + (z / 30) ** 2 < 1
    labels = 2 * inside.astype(np.uint8)
    labels[0, 0, 0] = 2

    measured = measure(Mask(labels, grid, GLIOMA))

    size = measured.diameters["WT"]
    assert measured.volumes_ml == pytest.approx(
        {"WT": 4 / 3 * np.pi * 20 * 12 * 30 / 1000, "TC": 0, "ET": 0}, rel=0.005
    )
    assert (size.largest_mm, size.axial_mm, size.perpendicular_mm) == pytest.approx((60, 40, 24), abs=1)
    assert measured.parts == {"WT": 2, "TC": 0, "ET": 0}


@given(st.integers(0, 999))
def test_diameters_are_the_longest_of_all_lines_between_voxels(seed):
    grid = Grid.from_affine(SHAPE, np.diag([0.9, 1.3, 3, 1]))
    field = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(grid.shape), 1.5)
    parts, _ = ndimage.label(field > np.quantile(field, 0.85), np.ones((3, 3, 3)))
    mask = Mask(np.uint8(parts == np.bincount(parts[parts > 0]).argmax()), grid, LESIONS)
    points = mask.positions_mm()
    lengths, in_one_slice = cdist(points, points), points[:, 2] == points[:, 2, None]

    measured = measure(mask)

    size = measured.diameters["lesion"]
    assert (size.largest_mm, size.axial_mm) == pytest.approx((lengths.max(), lengths[in_one_slice].max()), abs=0.051)
    assert measured.lesions[0].largest_mm == pytest.approx(lengths.max(), abs=0.051)


@pytest.mark.parametrize(("scheme", "main", "value"), [(GLIOMA, "WT", 2), (LESIONS, "lesion", 1)])
def test_a_cavity_is_measured_on_its_own(scheme, main, value):
    labels = np.zeros((12, 12, 30), np.uint8)
    labels[1:11, 1:11, 2:12], labels[1:11, 1:11, 12:27] = value, 4

    measured = measure(Mask(labels, Grid.from_affine((30, 12, 12), np.eye(4)), WITH_CAVITY[scheme]))

    assert (measured.volumes_ml[main], measured.volumes_ml["RC"]) == (1, 1.5)
    assert measured.diameters[main].largest_mm == round(9 * 3**0.5, 1)
    assert [lesion.volume_ml for lesion in measured.lesions] == [1]
