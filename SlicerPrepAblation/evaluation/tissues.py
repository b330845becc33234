"""Telling grey matter, white matter and fluid apart at a few positions, by a patient's scans and the atlas together.

An affine atlas knows neither how wide a patient's ventricles are, nor where each gyrus lies. So it serves only as the
prior of a Gaussian mixture of the scans' intensities. Where those show no contrast, the prior decides.
"""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.evaluation import atlas
from SlicerPrepAblation.evaluation.atlas import FLUID, WHITE, AtlasFit, values_at

# However sure the atlas is, every tissue keeps about this chance.
PRIOR_FLOOR = 0.1
# Fluid lies at least this share of the way from white matter's intensity to that of pure fluid, in every scan.
MIN_FLUID_CONTRAST = 0.35
_SAMPLE_STEP = 3
_ROUNDS = 6


class Tissues:
    """The intensities of each tissue in one case's aligned scans, which are learnt outside its lesions."""

    def __init__(self, scans: list[sitk.Image], fit: AtlasFit, lesions: Mask) -> None:
        self._scans, self._fit = [(sitk.GetArrayFromImage(scan), Grid.of(scan)) for scan in scans], fit
        shares = atlas.maps()["tissues"][:, ::_SAMPLE_STEP, ::_SAMPLE_STEP, ::_SAMPLE_STEP].sum(axis=0) / 255
        xyz = np.argwhere(ndimage.binary_erosion(shares > 0.9))
        atlas_mm = xyz * _SAMPLE_STEP * atlas.SPACING_MM + atlas.ORIGIN_MM
        values = self._values(positions := fit.from_atlas(atlas_mm))
        is_used = np.isfinite(values).all(axis=1) & ~(values_at(lesions.labels, lesions.grid, positions) > 0)
        values, terms, prior = values[is_used], _bias_terms(atlas_mm[is_used]), _prior(atlas_mm[is_used])
        self._bias, chances = np.zeros((terms.shape[1], len(scans))), prior**4 / (prior**4).sum(axis=1, keepdims=True)
        for _ in range(_ROUNDS):
            even = values * np.exp(-terms @ self._bias)
            weights = chances + 1e-6
            self._means = weights.T @ even / weights.sum(axis=0)[:, None]
            self._spreads = [np.cov(even.T, aweights=one) + 4 * np.eye(len(scans)) for one in weights.T]
            chances = self._chances(even, prior)
            is_solid = chances[:, FLUID] < 0.1
            excess = np.log((values[is_solid] + 1) / (chances[is_solid] @ self._means + 1)).clip(-0.5, 0.5)
            self._bias = np.linalg.lstsq(terms[is_solid], excess, rcond=None)[0]
        self._pure_fluid = np.where(self._means[FLUID] < self._means[WHITE], *np.percentile(even, (1, 99), axis=0))

    @property
    def shows_cortex(self) -> bool:
        """Whether there are two contrasts. In a FLAIR alone, the faint halo of a lesion looks like grey matter."""
        return len(self._scans) > 1

    def at(self, positions_mm: np.ndarray) -> np.ndarray:
        """The likeliest tissue at each LPS position [n, 3]: `GREY`, `WHITE` or `FLUID`."""
        atlas_mm = self._fit.to_atlas(positions_mm)
        even, prior = self._values(positions_mm) * np.exp(-_bias_terms(atlas_mm) @ self._bias), _prior(atlas_mm)
        is_seen, even = np.isfinite(even).all(axis=1, keepdims=True), np.nan_to_num(even)
        chances = self._chances(even, prior)
        # Fluid's intensities spread so widely that it would also take the bright rim of a lesion.
        contrast = self._pure_fluid - self._means[WHITE]
        chances[((even - self._means[WHITE]) * contrast < MIN_FLUID_CONTRAST * contrast**2).any(axis=1), FLUID] = -1
        return np.where(is_seen, chances, prior).argmax(axis=1)

    def _values(self, positions_mm: np.ndarray) -> np.ndarray:
        return np.column_stack([values_at(voxels, grid, positions_mm) for voxels, grid in self._scans])

    def _chances(self, values: np.ndarray, prior: np.ndarray) -> np.ndarray:
        logs = np.log(prior)
        for tissue, (mean, spread) in enumerate(zip(self._means, self._spreads, strict=True)):
            offsets = values - mean
            logs[:, tissue] -= (
                (offsets @ np.linalg.inv(spread) * offsets).sum(axis=1) + np.log(np.linalg.det(spread))
            ) / 2
        chances = np.exp(logs - logs.max(axis=1, keepdims=True))
        return chances / chances.sum(axis=1, keepdims=True)


def _prior(atlas_mm: np.ndarray) -> np.ndarray:
    return atlas.looked_up("tissues", atlas_mm).T / 255 + PRIOR_FLOOR


def _bias_terms(atlas_mm: np.ndarray) -> np.ndarray:
    x, y, z = (atlas_mm / 80).T
    return np.column_stack([np.ones_like(x), x, y, z, x * x, y * y, z * z, x * y, x * z, y * z])
