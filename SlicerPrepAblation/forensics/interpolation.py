"""Detecting interpolation along an axis, which makes the voxels' roughness vary periodically."""

import numpy as np
from scipy import fft, ndimage

MIN_LENGTH = 32
MIN_BEAT = 0.15
LONGEST_PERIOD = 12


def roughness(voxels: np.ndarray, axis: int) -> np.ndarray | None:
    """The detrended logarithm of the mean second difference at each position in the head along an axis.

    It is `None` if the head is too short along that axis.
    """
    lines = np.moveaxis(voxels, axis, -1)[::3, ::3].astype(np.float32)
    inside = ndimage.minimum_filter1d(lines > lines.mean(), 5)[..., 1:-1]
    counts = inside.sum(axis=(0, 1))
    usable = np.flatnonzero(counts >= max(0.2 * counts.max(initial=0), 100))
    if len(usable) < MIN_LENGTH:
        return None
    means = (np.abs(np.diff(lines, 2)) * inside).sum(axis=(0, 1)) / counts.clip(1)
    span = means[usable[0] : usable[-1] + 1]
    profile = np.log(span + 0.05 * span.mean() + 1e-30)
    return profile - ndimage.gaussian_filter1d(profile, LONGEST_PERIOD / 2)


def beat(profile: np.ndarray) -> float:
    """The amplitude of the strongest periodic component of a `roughness` profile."""
    window = np.hanning(len(profile))
    amplitudes = np.abs(fft.rfft(profile * window, 8 * len(profile))) * 2 / window.sum()
    return float(amplitudes[8 * len(profile) // LONGEST_PERIOD :].max())
