"""Traces of known processing in synthetic textures. The audit's tests look for them in real scans."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from support.processed_images import resized, stored, through_jpeg

from SlicerPrepAblation.forensics.thumbnail import matching_patterns, pattern_of, sketch_of, sketches_match
from SlicerPrepAblation.forensics.traces import find_traces


def head(seed=0, shape=(8, 128, 128)):
    """A noisy ellipsoid whose spectrum falls by a power law, as anatomy's does."""
    rng = np.random.default_rng(seed)
    frequencies = np.linalg.norm(np.meshgrid(*map(np.fft.fftfreq, shape), indexing="ij"), axis=0)
    texture = np.fft.ifftn(np.fft.fftn(rng.standard_normal(shape)) / (frequencies + 0.02) ** 1.5).real
    radii = np.linalg.norm(np.meshgrid(*(np.linspace(-1, 1, n) * min(n / 60, 1) for n in shape), indexing="ij"), axis=0)
    return (radii < 0.9) * (600 + 80 * texture / texture.std()) + rng.normal(0, 15, shape)


def test_an_untouched_image_shows_no_trace():
    traces = find_traces(stored(head()))
    assert (traces.is_jpeg, traces.interpolated, [one.factor for one in traces.spectra[:2]]) == (False, [], [1, 1])


def test_zero_padding_is_measured_on_each_axis():
    traces = find_traces(stored(resized(head(), 2, 1.5)))
    assert [one.factor for one in traces.spectra[:2]] == pytest.approx([1.5, 2], rel=0.05)


def test_linear_interpolation_is_not_taken_for_padding():
    traces = find_traces(stored(ndimage.zoom(head(), (1, 1, 1.5), order=1)))
    assert (traces.interpolated, traces.spectra[0].factor) == ([0], None)


def test_jpeg_and_its_quality_are_found_after_cropping_and_rescaling():
    traces = find_traces(through_jpeg(head(), 75)[:, 3:, 6:] * 4)
    assert (traces.is_jpeg, traces.blocks.quality, traces.blocks.offsets) == (True, 75, (5, 2))


def test_a_head_is_found_again_in_a_resampled_copy_and_not_in_another_head():
    one, other = (head(seed, (60, 64, 62)) for seed in (1, 2))
    copy = 3 * ndimage.zoom(one, 1.2, order=1)
    patterns = [pattern_of(sitk.GetImageFromArray(voxels)) for voxels in (one, other, copy)]
    sketches = list(map(sketch_of, patterns))
    assert list(matching_patterns(patterns)) == [(0, 2)]
    assert [sketches_match(sketches[0], sketch) for sketch in sketches] == [True, False, True]
