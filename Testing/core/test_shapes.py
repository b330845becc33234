"""Operations on boolean masks, against scipy's."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from SlicerPrepAblation.core.shapes import dilated, eroded, filled, largest_component


@given(st.integers(0, 999), st.integers(1, 3), st.sampled_from([(9, 11), (7, 9, 11)]))
def test_dilation_and_erosion_equal_scipys(seed, steps, shape):
    mask = np.random.default_rng(seed).random(shape) < 0.03
    assert np.array_equal(dilated(mask, steps), ndimage.binary_dilation(mask, iterations=steps))
    assert np.array_equal(eroded(~mask, steps), ndimage.binary_erosion(~mask, iterations=steps))


@given(st.integers(0, 999))
def test_holes_are_filled_as_scipy_fills_them(seed):
    mask = np.pad(np.random.default_rng(seed).random((7, 9, 11)) < 0.7, (0, 2))
    assert np.array_equal(filled(mask), ndimage.binary_fill_holes(mask))


def test_voxels_that_touch_at_a_corner_are_one_part():
    diagonal, pair = np.zeros((2, 5, 5, 5), bool)
    diagonal[range(3), range(3), range(3)] = pair[4, 4, :2] = True
    assert np.array_equal(largest_component(diagonal | pair), diagonal)
