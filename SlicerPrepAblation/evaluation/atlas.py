"""The bundled atlas, and fitting it to a brain. Positions in the atlas are MNI millimetres, in RAS order.

The fit is affine, and serves any sequence: a scan is compared with that mixture of the atlas's grey matter, white
matter and fluid which resembles it most. It is rough, and cheap enough to run for every case.
"""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.shapes import dilated
from SlicerPrepAblation.storage.schema import Schema

FILE = Path(__file__).parent / "atlas_data" / "atlas.npz"
SHAPE, ORIGIN_MM, SPACING_MM = (85, 103, 87), (-84, -118, -78), 2
LOBES = (
    *("frontal", "parietal", "temporal", "occipital", "insular"),
    *("deep nuclei", "corpus callosum", "brainstem", "cerebellar"),
)
GREY, WHITE, FLUID = range(3)

# A large tumour lowers the agreement, and poor skull stripping raises the misfit. A head whose header has it upside
# down or on its side stays past one of the first two limits.
MIN_AGREEMENT, MAX_MISFIT = 0.2, 0.225
# One that is back to front does not. So a fit that is short of both of these must beat the reversed atlas's.
GOOD_AGREEMENT, GOOD_MISFIT, MIN_LEAD = 0.55, 0.14, 0.1
MAX_STRETCH = 1.45
MAX_TURN_DEGREES = 60
_SCAN_MM = 3.0
# The centre of the atlas's brain.
_CENTRE_MM = (0, -22, 9.5)
# The pitch and yaw from which a search starts. Each is tried only if those before it gave no fit.
_STARTS_DEGREES = ((0, 0), (-25, 0), (25, 0), (0, -30), (0, 30))
_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


class AtlasFit(Schema):
    """The three rows of the affine matrix from a patient's LPS positions to the atlas's.

    `agreement` is the correlation of the scans with the atlas inside the brain, away from its outline.
    `misfit` is the root-mean-square difference of the two blurred brain masks.
    A fit that `is_rough` hardly beats the reversed atlas's, and tells only the side of what lies far from the midline.
    """

    matrix: tuple[tuple[float, ...], ...]
    agreement: float
    misfit: float
    is_rough: bool = False

    def to_atlas(self, positions_mm: np.ndarray) -> np.ndarray:
        """Where the patient's positions [n, 3] lie in the atlas."""
        return _moved(positions_mm, np.array(self.matrix))

    def from_atlas(self, atlas_mm: np.ndarray) -> np.ndarray:
        """Where the atlas's positions [n, 3] lie in the patient."""
        return _moved(atlas_mm, np.linalg.inv([*self.matrix, (0, 0, 0, 1)]))


@functools.cache
def maps() -> dict[str, np.ndarray]:
    """Read the atlas's arrays, which are indexed [x, y, z].

    `tissues` has the shares of grey matter, white matter and fluid, out of 255, and `lobes` an index into `LOBES`.
    Fluid in `ventricular` voxels belongs to a lateral ventricle, and grey matter in `cortical` ones to the cortex.
    """
    with np.load(FILE) as stored:
        return dict(stored)


def looked_up(name: str, atlas_mm: np.ndarray) -> np.ndarray:
    """The values of one of the `maps` at the voxels nearest to the atlas's positions [n, 3]."""
    xyz = ((atlas_mm - ORIGIN_MM) / SPACING_MM).round().astype(int).clip(0, np.subtract(SHAPE, 1))
    return maps()[name][..., *xyz.T]


def values_at(voxels: np.ndarray, grid: Grid, positions_mm: np.ndarray) -> np.ndarray:
    """Interpolate an array at LPS positions [n, 3]. Outside its grid the values are NaN."""
    kji = grid.indices(positions_mm).T[::-1]
    values = ndimage.map_coordinates(voxels, kji, np.float32, order=1, mode="nearest")
    return np.where((np.abs(kji.T - np.subtract(grid.shape, 1) / 2) <= np.divide(grid.shape, 2)).all(1), values, np.nan)


class _Level(NamedTuple):
    """The blurred atlas at some points: [n, 3] positions, [n, 3] tissue shares, and their [n, 3, 3] gradients."""

    blur_mm: float
    points_mm: np.ndarray
    tissues: np.ndarray
    gradients: np.ndarray


@functools.cache
def _levels() -> tuple[_Level, ...]:
    """The coarse and the fine level of the search. Their points lie in and around the brain, and are symmetric."""
    levels = []
    for blur_mm, step in ((6.0, 4), (2.5, 3)):
        mm, first = step * SPACING_MM, SHAPE[0] // 2 % step
        tissues = maps()["tissues"].astype(np.float32) / 255
        for axis in (1, 2, 3):
            tissues = ndimage.gaussian_filter1d(tissues, blur_mm / SPACING_MM, axis, truncate=2.5)
            tissues = tissues.take(range(first, tissues.shape[axis], step), axis)
        xyz = np.argwhere(tissues.sum(axis=0) > 0.1)
        xyz = xyz[xyz.sum(axis=1) % 2 == 0]
        gradients = np.array(np.gradient(tissues, mm, axis=(1, 2, 3)))[..., *xyz.T].transpose(2, 0, 1)
        points = xyz * mm + first * SPACING_MM + np.array(ORIGIN_MM, float)
        levels.append(_Level(blur_mm, points, tissues[:, *xyz.T].T, gradients))
    return tuple(levels)


def fit_atlas(scans: list[sitk.Image], brain: sitk.Image, lesions: Mask) -> AtlasFit | None:
    """Fit the atlas to aligned scans, leaving the lesions out. If it doesn't fit, there is no result."""
    search = _Search(scans, brain, lesions)
    fits = (search.fit_from(pitch, yaw) for pitch, yaw in _STARTS_DEGREES)
    fit = next((fit for fit in fits if fit and fit.agreement >= MIN_AGREEMENT and fit.misfit <= MAX_MISFIT), None)
    if fit is None or fit.agreement >= GOOD_AGREEMENT or fit.misfit <= GOOD_MISFIT:
        return fit
    rival = search.reversed(fit)
    lead = fit.agreement - rival.agreement
    is_clear = lead >= (MIN_LEAD if fit.misfit < rival.misfit else 2 * MIN_LEAD)
    return fit.model_copy(update={"is_rough": not is_clear}) if lead > 0 else None


class _Search:
    """A Gauss-Newton search, with the atlas's gradients, for the matrix that takes its positions to the patient's."""

    def __init__(self, scans: list[sitk.Image], brain: sitk.Image, lesions: Mask) -> None:
        self.grid = grid = Grid.of(scans[0]).with_spacing(_SCAN_MM)
        inside = grid.sample(brain, nearest=True) > 0
        channels = [inside.astype(np.float32)]
        for scan in scans:
            factors = np.clip(np.round(_SCAN_MM / np.array(scan.GetSpacing()) - 0.2), 1, scan.GetSize()).astype(int)
            voxels = grid.sample(sitk.BinShrink(scan, factors.tolist())) * channels[0]
            channels.append(voxels / (voxels.sum() / max(inside.sum(), 1) or 1))
        self.healthy = ~dilated(grid.sample(lesions.cropped().image(), nearest=True) > 0, 2)
        self.blurred = {
            level.blur_mm: [
                ndimage.gaussian_filter(one, 0.8 * level.blur_mm / _SCAN_MM, truncate=2.5) for one in channels
            ]
            for level in _levels()
        }
        self.brain_points_mm = grid.positions_mm(np.argwhere(inside)[:, ::-1])

    def fit_from(self, pitch_degrees: float, yaw_degrees: float) -> AtlasFit | None:
        """Search from one pose of the head. There is no result if it ends in an unlikely shape or pose."""
        if len(self.brain_points_mm) < 1000:
            return None
        (cos_x, cos_z), (sin_x, sin_z) = (f(np.radians([pitch_degrees, yaw_degrees])) for f in (np.cos, np.sin))
        pitch, yaw = (
            [[1, 0, 0], [0, cos_x, -sin_x], [0, sin_x, cos_x]],
            [[cos_z, -sin_z, 0], [sin_z, cos_z, 0], [0, 0, 1]],
        )
        matrix = _LPS_TO_RAS.copy()
        # The template is larger than most brains.
        matrix[:3, :3] = 0.92 * matrix[:3, :3] @ yaw @ pitch
        matrix[:3, 3] = self.brain_points_mm.mean(axis=0) - matrix[:3, :3] @ _CENTRE_MM
        matrix = self._improved(matrix)
        return self._judged(matrix) if _is_plausible(_LPS_TO_RAS[:3, :3] @ matrix[:3, :3]) else None

    def reversed(self, fit: AtlasFit) -> AtlasFit:
        """Search again, from a fit's pose with the atlas turned back to front."""
        half_turn = np.diag([-1.0, -1, 1, 1])
        half_turn[1, 3] = 2 * _CENTRE_MM[1]
        return self._judged(self._improved(np.linalg.inv([*fit.matrix, (0, 0, 0, 1)]) @ half_turn))

    def _improved(self, matrix: np.ndarray) -> np.ndarray:
        coarse, fine = _levels()
        for level, steps, enough_mm in ((coarse, 25, 0.3), (fine, 10, 0.15)):
            for _ in range(steps):
                change = self._step(matrix, level)
                matrix = matrix @ change
                if np.abs(_moved(level.points_mm[::20], change) - level.points_mm[::20]).max() < enough_mm:
                    break
        return matrix

    def _judged(self, matrix: np.ndarray) -> AtlasFit:
        fine = _levels()[-1]
        rows = np.linalg.pinv(matrix)[:3].round(5).tolist()
        used, values = self._seen(matrix, fine)
        misfit = np.sqrt(np.sum((values[:, 0] - fine.tissues[used].sum(axis=1)) ** 2) / max(len(used), 1))
        return AtlasFit(matrix=rows, agreement=round(_agreement(fine, used, values), 3), misfit=round(misfit, 3))

    def _seen(self, matrix: np.ndarray, level: _Level) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the level's points that the scans show outside lesions, and each channel's values there."""
        kji = self.grid.indices(_moved(level.points_mm, matrix))[:, ::-1]
        used = np.flatnonzero(((kji >= 0) & (kji <= np.subtract(self.grid.shape, 1))).all(axis=1))
        used = used[self.healthy[*kji[used].round().astype(int).T]]
        values = [ndimage.map_coordinates(one, kji[used].T, order=1) for one in self.blurred[level.blur_mm]]
        return used, np.transpose(values)

    def _step(self, matrix: np.ndarray, level: _Level) -> np.ndarray:
        used, values = self._seen(matrix, level)
        if len(used) < 100:
            return np.eye(4)
        tissues, points = level.tissues[used], np.column_stack([level.points_mm[used] / 60, np.ones(len(used))])
        mixtures = _least_squares(tissues, values)
        mixtures[:, 0] = 1  # The brain mask holds every tissue alike.
        normal, pull = np.zeros((12, 12)), np.zeros(12)
        for residual, mixture in zip((values - tissues @ mixtures).T, mixtures.T, strict=True):
            slopes = (level.gradients[used] @ mixture.astype(np.float32))[:, :, None] * points[:, None].astype(
                np.float32
            )
            slopes = slopes.reshape(-1, 12)
            weighted = slopes * (1 / (np.mean(residual**2) * 2 + residual**2 + 1e-4))[:, None].astype(np.float32)
            normal += weighted.T @ slopes
            pull -= weighted.T @ residual
        change = np.linalg.solve(normal + (1e-3 * np.trace(normal) / 12 + 1e-9) * np.eye(12), pull).reshape(3, 4)
        return np.eye(4) + np.vstack([change / (60, 60, 60, 1), np.zeros(4)])


def _agreement(level: _Level, used: np.ndarray, values: np.ndarray) -> float:
    """The best correlation of a scan with a mixture of the tissues, or 0 if too little of the brain is seen."""
    inner = (level.tissues[used].sum(axis=1) > 0.97) & (values[:, 0] > 0.97)
    if np.count_nonzero(inner) < 0.15 * len(level.points_mm):
        return 0.0
    x, y, z = level.points_mm[used][inner].T / 60
    # What varies as slowly as a bias field is taken out of both, as it would agree in any pose.
    slow = np.column_stack([np.ones_like(x), x, y, z, x * x, y * y, z * z])
    values, tissues = (
        one - slow @ _least_squares(slow, one) for one in (values[inner, 1:], level.tissues[used][inner])
    )
    unexplained = np.var(values - tissues @ _least_squares(tissues, values), axis=0) + 1e-9
    return float(np.sqrt((1 - unexplained / (np.var(values, axis=0) + 1e-9)).max().clip(0)))


def _least_squares(terms: np.ndarray, values: np.ndarray) -> np.ndarray:
    terms = terms.astype(float)
    return np.linalg.solve(terms.T @ terms + 1e-6 * np.eye(terms.shape[1]), terms.T @ values)


def _moved(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def _is_plausible(linear: np.ndarray) -> bool:
    """Tell whether a matrix neither mirrors the atlas, nor turns or stretches it too far."""
    if not np.isfinite(linear).all() or np.linalg.det(linear) <= 0:
        return False
    left, stretches, right = np.linalg.svd(linear)
    is_upright = (np.trace(left @ right) - 1) / 2 >= np.cos(np.radians(MAX_TURN_DEGREES))
    return bool(is_upright and stretches.max() <= MAX_STRETCH * stretches.min())
