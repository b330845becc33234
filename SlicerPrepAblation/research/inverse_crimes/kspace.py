"""Centred k-space over the last two axes, and the two kinds of hidden processing."""

import numpy as np
from scipy import fft

from SlicerPrepAblation.forensics.jpeg import compressed

SCALE_PERCENTILE = 98
_PLANE = (-2, -1)


def to_kspace(image: np.ndarray) -> np.ndarray:
    """Take the centred, orthonormal Fourier transform of the last two axes."""
    return fft.fftshift(fft.fft2(fft.ifftshift(image, _PLANE), norm="ortho"), _PLANE)


def to_image(kspace: np.ndarray) -> np.ndarray:
    """Invert `to_kspace`."""
    return fft.fftshift(fft.ifft2(fft.ifftshift(kspace, _PLANE), norm="ortho"), _PLANE)


def centre(outer: tuple[int, ...], inner: tuple[int, ...]) -> tuple[slice, ...]:
    """Return the box that a smaller k-space takes up inside a larger one."""
    return tuple(
        slice(big // 2 - small // 2, big // 2 - small // 2 + small) for big, small in zip(outer, inner, strict=True)
    )


def resized(kspace: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Zero-pad or crop k-space to `shape`, scaled so that its image keeps its intensities."""
    own = kspace.shape[-2:]
    shared = tuple(map(min, own, shape))
    result = np.zeros((*kspace.shape[:-2], *shape), np.complex64)
    (new_y, new_x), (old_y, old_x) = centre(shape, shared), centre(own, shared)
    result[..., new_y, new_x] = kspace[..., old_y, old_x] * np.sqrt(np.prod(shape) / np.prod(own))
    return result


def magnitude(kspace: np.ndarray) -> np.ndarray:
    """Return the root-sum-of-squares image of k-space [coil, ky, kx]."""
    return np.sqrt(np.square(np.abs(to_image(kspace))).sum(axis=0)).astype(np.float32)


def processed(kspace: np.ndarray, padding: float, quality: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the zero-padded and compressed image that a public data set would hold, and the original, on one scale."""
    original = magnitude(kspace)
    image = magnitude(resized(kspace, tuple(round(padding * side) for side in original.shape)))
    if quality:
        step = image.max() / 255
        image = np.asarray(compressed((image / step).round().astype(np.uint8), quality), np.float32) * step
    scale = np.float32(np.percentile(original, SCALE_PERCENTILE))
    return image / scale, original / scale
