"""The N4 algorithm (Tustison et al. 2010), for samples that lie on a regular grid.

It gives the field of ITK's filter. On a grid, fitting a B-spline comes down to one small matrix product for each axis,
which is many times faster than ITK's fit to scattered points.
"""

import numpy as np

BINS = 200
# The length to which the histogram is padded for its Fourier transform.
PADDED_BINS = 512
# The full width at half maximum of the blur that a bias field is taken to add to the histogram of log intensities.
BLUR_WIDTH = 0.15
WIENER_NOISE = 0.01
# A level ends when an iteration changes the field by a coefficient of variation below this.
CONVERGED = 0.001


def log_bias_field(voxels: np.ndarray, inside: np.ndarray, levels: int, iterations: int) -> np.ndarray:
    """The logarithm of the smooth field that most sharpens the histogram of the positive `voxels[inside]`.

    The first level has one B-spline span across the array, and each further level twice as many.
    """
    logarithms, field, residuals = np.log(voxels[inside], dtype=float), np.zeros(voxels.shape), np.zeros(voxels.shape)
    for level in range(levels):
        # The approximation of Lee, Wolberg and Shin (1997): each control point is a weighted mean of what the
        # samples near it would each make it.
        bases = [_cubic_basis(length, 2**level) for length in voxels.shape]
        shares = [(basis**3 / np.sum(basis**2, axis=1, keepdims=True)).T for basis in bases]
        weights = _along_each_axis(inside.astype(float), [basis.T**2 for basis in bases])
        for _ in range(iterations):
            corrected = logarithms - field[inside]
            residuals[inside] = corrected - _sharpened(corrected)
            change = _along_each_axis(_along_each_axis(residuals, shares) / np.where(weights, weights, 1), bases)
            field += change
            ratios = np.exp(-change[inside])
            if ratios.std(ddof=1) <= CONVERGED * ratios.mean():
                break
    return field


def _sharpened(values: np.ndarray) -> np.ndarray:
    """The expected true value behind each one, given their histogram after Wiener deconvolution."""
    if not (width := np.ptp(values) / (BINS - 1)):
        return values
    places = (values - values.min()) / width
    below, beyond = places.astype(int), places % 1
    histogram = np.bincount(below, 1 - beyond, PADDED_BINS) + np.bincount(below + 1, beyond, PADDED_BINS)
    # The transform is circular, so the second half of the padding stands for values below the lowest.
    offsets = (np.arange(PADDED_BINS) + (PADDED_BINS - BINS) // 2) % PADDED_BINS - (PADDED_BINS - BINS) // 2
    distances = np.fft.fftfreq(PADDED_BINS, 1 / PADDED_BINS) * width / BLUR_WIDTH
    blur = np.fft.rfft(2 * np.sqrt(np.log(2) / np.pi) * width / BLUR_WIDTH * 2 ** (-4 * distances**2)).real
    sharp = np.fft.irfft(np.fft.rfft(histogram) * blur / (blur**2 + WIENER_NOISE)).clip(0)
    sums, counts = np.fft.irfft(np.fft.rfft([sharp * offsets, sharp]) * blur)[:, : BINS + 1]
    expected = values.min() + width * sums / np.where(counts, counts, 1)
    return expected[below] * (1 - beyond) + expected[below + 1] * beyond


def _cubic_basis(length: int, spans: int) -> np.ndarray:
    """The weight [sample, control point] of a uniform cubic B-spline across `length` evenly spaced samples."""
    distances = np.abs(np.linspace(0, spans, length)[:, None] - np.arange(-1, spans + 2))
    return ((2 - distances).clip(0) ** 3 - 4 * (1 - distances).clip(0) ** 3) / 6


def _along_each_axis(array: np.ndarray, matrices: list[np.ndarray]) -> np.ndarray:
    """Multiply the array by one matrix along each of its axes."""
    for matrix in matrices:
        array = np.tensordot(array, matrix, (0, 1))
    return array
