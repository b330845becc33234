"""Rigid and affine registration of two scans, and an independent measure of how well they then agree."""

import copy
import itertools
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from SlicerPrepAblation.core.grid import Grid, bounding_box
from SlicerPrepAblation.core.shapes import eroded
from SlicerPrepAblation.preprocessing.scan import Scan

SPACING_MM = 2.0
MARGIN_MM = 20
BINS = 32
# Heads lie pitched by up to 50 degrees against an atlas, which is too far for one search.
START_PITCHES_DEGREES = (0, -35, 35)
INNER_BRAIN_DEPTH_MM = 10
MIN_EDGE_VOXELS = 1000
# Fine anatomy no longer matches after a shift of this many voxels, and what all brains have in common still does.
SHIFT_VOXELS = 2
# The side of a block and its largest shift, in voxels, and the share of it that must be brain.
BLOCK_SIDE, BLOCK_REACH, MIN_BLOCK_BRAIN = 16, 4, 0.7
REFINING_STEPS, MAX_REFINEMENT_MM = 6, 3.0


class Level(NamedTuple):
    """One resolution of the search. The optimiser's steps shrink from the first length to the last."""

    shrink_factor: int
    samples: int
    first_step_mm: float
    last_step_mm: float


LEVELS = (Level(4, 4000, 2, 0.1), Level(2, 8000, 1, 0.05), Level(1, 20_000, 0.3, 0.03))


class RegistrationImage:
    """A scan's brain and its surroundings at 2 mm, with intensities from 0 to 1.

    Attributes:
        grid: The grid of `voxels` and of the mask `brain`.
        points_mm: Positions that are spread evenly through the brain, [n, 3].
    """

    def __init__(self, scan: Scan, brain_mask: sitk.Image | None = None) -> None:
        whole = scan.grid.with_spacing(SPACING_MM)
        brain = whole.sample(scan.brain if brain_mask is None else brain_mask) > 0.5
        box = bounding_box(brain, round(MARGIN_MM / SPACING_MM))
        self.grid, self.brain = whole.cropped(box), brain[box]
        self.points_mm = scan.brain_points_mm
        self.voxels = self._downsampled(scan)

    @cached_property
    def inner_brain(self) -> np.ndarray:
        """The flat indices of the voxels that lie well inside the brain's outline."""
        return np.flatnonzero(eroded(self.brain, round(INNER_BRAIN_DEPTH_MM / SPACING_MM)))

    @cached_property
    def inner_gradients(self) -> np.ndarray:
        """The gradient of the smoothed intensities at each voxel of `inner_brain`, [3, n]."""
        return _gradients(ndimage.gaussian_filter(self.voxels, 0.8), self.inner_brain)

    def image(self) -> sitk.Image:
        """The intensities as an image."""
        return self.grid.image(self.voxels)

    def with_voxels_of(self, scan: Scan) -> Self:
        """A copy with the intensities of another scan, which must share this one's grid and brain."""
        return self._with_voxels(self._downsampled(scan))

    def skull_stripped(self) -> Self:
        """A copy that is zero outside the brain, for comparison with an image that has no skull."""
        return self._with_voxels(np.where(self.brain, self.voxels.clip(0.001), np.float32(0)))

    def _with_voxels(self, voxels: np.ndarray) -> Self:
        other = copy.copy(self)
        other.voxels = voxels
        vars(other).pop("inner_gradients", None)
        return other

    def _downsampled(self, scan: Scan) -> np.ndarray:
        factors = [max(int(SPACING_MM / mm + 0.01), 1) for mm in scan.grid.spacing_mm]
        voxels = self.grid.sample(sitk.BinShrink(scan.image, factors), outside=scan.background)
        low, high = np.percentile(voxels.ravel()[::7], [0.5, 99.5])
        # Rounding makes the result independent of the scan's intensity scale, to the last bit.
        return ((voxels - low) / ((high - low) or 1)).clip(0, 1).round(3).astype(np.float32)


def register(
    fixed: RegistrationImage, moving: RegistrationImage, *, match_centres: bool, pitch_degrees: float = 0
) -> sitk.Euler3DTransform:
    """The rigid transform from `fixed` positions to `moving` ones that maximises mutual information.

    The search starts from the headers' positions, or with the brains' centres put together, nodded by `pitch_degrees`.
    """
    transform = _start(fixed, moving if match_centres else fixed, pitch_degrees)
    _optimise(transform, fixed, moving)
    return transform


def register_affinely(fixed: RegistrationImage, moving: RegistrationImage) -> sitk.AffineTransform:
    """The affine transform from `fixed` positions to `moving` ones, for the brains of two people.

    They are first scaled to one volume and registered rigidly, as a small brain can lie any way inside a large one.
    """
    scale = float(np.cbrt(moving.brain.sum() / fixed.brain.sum()))
    resized = copy.copy(moving)
    resized.grid = Grid.from_affine(moving.grid.size, np.diag([1 / scale] * 3 + [1]) @ moving.grid.ijk_to_lps)
    resized.points_mm = moving.points_mm / scale
    starts = [_start(fixed, resized, pitch_degrees) for pitch_degrees in START_PITCHES_DEGREES]
    rigid = starts[np.argmax([_optimise(start, fixed, resized, LEVELS[:-1]) for start in starts])]
    centre = np.array(rigid.GetCenter())
    shift = scale * (centre + rigid.GetTranslation()) - centre
    transform = sitk.AffineTransform((scale * np.array(rigid.GetMatrix())).tolist(), shift.tolist(), centre.tolist())
    _optimise(transform, fixed, moving)
    return transform


def refined(fixed: RegistrationImage, moving: RegistrationImage, start: np.ndarray) -> np.ndarray:
    """Improve the rigid 4 x 4 matrix from `fixed` positions to `moving` ones, for one brain's scans of one sequence.

    This is a robust least-squares fit of the edges inside the brain alone, which `register` can leave 1 mm apart. A fit
    that strays far from `start` is dropped.
    """
    own, other = (ndimage.gaussian_filter(one.voxels, 0.6) for one in (fixed, moving))
    inside = np.flatnonzero(eroded(fixed.brain, 3))
    slopes = (fixed.grid.axes @ _gradients(own, inside)[::-1]).T / (2 * SPACING_MM)
    steep = np.sort(np.argsort(np.sum(slopes**2, axis=1), kind="stable")[len(inside) // 2 :: 3])
    if len(steep) < MIN_EDGE_VOXELS:
        return start
    points = fixed.grid.positions_mm(np.transpose(np.unravel_index(inside[steep], own.shape)[::-1]))
    values, slopes, offsets = own.take(inside[steep]), slopes[steep], points - (centre := points.mean(axis=0))
    # The model has a turn, a shift, a contrast, a linear shading and an offset.
    design = np.column_stack(
        [np.cross(offsets, slopes), slopes, values, values[:, None] * offsets, np.ones(len(steep))]
    )
    matrix, weights = start, np.ones(len(steep))
    for _ in range(REFINING_STEPS):
        kji = moving.grid.indices(points @ matrix[:3, :3].T + matrix[:3, 3]).T[::-1]
        theirs = ndimage.map_coordinates(other, kji, order=1)
        weighted = design.T * weights * (theirs > 0)
        fit = np.linalg.lstsq(weighted @ design, weighted @ theirs, rcond=None)[0]
        if fit[6] <= 0:
            return start
        errors = np.abs(theirs - design @ fit)
        weights = 1 / (1 + (errors / (3 * np.median(errors) + 1e-9)) ** 2)
        matrix = matrix @ matrix_of(sitk.Euler3DTransform(centre, *-fit[:3] / fit[6], -fit[3:6] / fit[6]))
    moves_mm = np.linalg.norm(points @ (matrix - start)[:3, :3].T + (matrix - start)[:3, 3], axis=1)
    return matrix if moves_mm.mean() <= MAX_REFINEMENT_MM else start


def matrix_of(transform: sitk.Transform) -> np.ndarray:
    """The 4 x 4 matrix of a rigid transform."""
    return Grid.from_affine((1, 1, 1), np.eye(4)).moved(transform).ijk_to_lps


def _start(fixed: RegistrationImage, moving: RegistrationImage, pitch_degrees: float = 0) -> sitk.Euler3DTransform:
    """The rigid transform that puts the two brains' centres together, and nods the head by an angle."""
    centre = fixed.points_mm.mean(axis=0)
    shift = moving.points_mm.mean(axis=0) - centre
    return sitk.Euler3DTransform(centre.tolist(), np.radians(pitch_degrees), 0, 0, shift.tolist())


def _optimise(
    transform: sitk.Transform, fixed: RegistrationImage, moving: RegistrationImage, levels: tuple[Level, ...] = LEVELS
) -> float:
    """Improve `transform` in place, from the coarsest level to the finest, and return the mutual information."""
    pair = (fixed.image(), moving.image())
    for level in levels:
        images = [sitk.BinShrink(image, [level.shrink_factor] * 3) for image in pair]
        method = sitk.ImageRegistrationMethod()
        # Threads would add the metric up in varying order, and the same input must give the same voxels.
        method.SetNumberOfWorkUnits(1)
        method.SetNumberOfThreads(1)
        method.SetMetricAsMattesMutualInformation(BINS)
        method.SetMetricSamplingStrategy(method.RANDOM)
        method.SetMetricSamplingPercentage(min(level.samples / images[0].GetNumberOfPixels(), 1), seed=1)
        # Smoothed gradients let the coarse levels find a distant optimum. At the finest they are slow and less exact.
        method.SetMetricUseFixedImageGradientFilter(False)
        method.SetMetricUseMovingImageGradientFilter(level.shrink_factor > 1)
        method.SetInterpolator(sitk.sitkLinear)
        method.SetOptimizerAsRegularStepGradientDescent(
            level.first_step_mm, level.last_step_mm, 100, relaxationFactor=0.6, gradientMagnitudeTolerance=1e-8
        )
        method.SetOptimizerScales([60.0**2] * (transform.GetNumberOfParameters() - 3) + [1.0] * 3)
        method.SetInitialTransform(transform, inPlace=True)
        method.Execute(*images)
    return -method.GetMetricValue()


class EdgeAgreement:
    """How well the edges inside the brain run the same way in two scans, once one is moved by a transform.

    The brain's outline is left out, as it fits roughly even between different people. Edges are not what `register`
    optimises, so this is an independent check of it.

    Attributes:
        score: 0 by chance, and 1 at best.
    """

    def __init__(self, fixed: RegistrationImage, moving: RegistrationImage, transform: sitk.Transform | None) -> None:
        self._fixed = fixed
        self._moved = ndimage.gaussian_filter(fixed.grid.sample(moving.image(), transform, outside=np.nan), 0.8)
        self.score = self._score_at(0)

    def sharpness(self) -> float:
        """How much the score falls, on average, when one scan is shifted by 4 mm along an axis.

        Two people's brains share only coarse anatomy, whose agreement hardly falls. Noise lowers the score of one
        person's scans as much, but leaves it this narrow peak.
        """
        shifts = SHIFT_VOXELS * _flat_steps(self._moved)
        return self.score - float(np.mean([self._score_at(shift) for shift in (*shifts, *-shifts)]))

    def _score_at(self, flat_shift: int) -> float:
        moved = _gradients(self._moved, self._fixed.inner_brain + flat_shift)
        known = np.isfinite(moved).all(axis=0)
        if np.count_nonzero(known) < MIN_EDGE_VOXELS:
            return 0.0
        a, b = (_softly_normalised(one.compress(known, axis=1)) for one in (self._fixed.inner_gradients, moved))
        aligned = np.mean(np.sum(a * b, axis=0) ** 2)
        chance = np.sum((a @ a.T) * (b @ b.T)) / a.shape[1] ** 2
        best = np.sqrt(np.mean(np.sum(a * a, axis=0) ** 2) * np.mean(np.sum(b * b, axis=0) ** 2))
        return float((aligned - chance) / (best - chance)) if best > chance else 0.0


def local_agreement(fixed: RegistrationImage, moving: RegistrationImage, transform: sitk.Transform) -> float:
    """How well the fine anatomy of two scans of one sequence agrees, if each block of the brain may shift a little.

    It is the median of the blocks' best correlations. Unlike `EdgeAgreement`, it stays high in a displaced brain.
    """
    from scipy import fft  # noqa: PLC0415 (seldom needed)

    def correlated(block: np.ndarray, around: np.ndarray) -> np.ndarray:
        products = fft.irfftn(fft.rfftn(around) * fft.rfftn(block, around.shape).conj(), around.shape)
        return products[(slice(2 * BLOCK_REACH + 1),) * 3]

    own, other = (
        ndimage.gaussian_filter(voxels, 0.6) - ndimage.gaussian_filter(voxels, 1.5)
        for voxels in (fixed.voxels, fixed.grid.sample(moving.image(), transform))
    )
    inside, other, best = eroded(fixed.brain, 3).astype(np.float32), np.pad(other, BLOCK_REACH), []
    for corner in itertools.product(*(range(0, side - BLOCK_SIDE, BLOCK_SIDE * 3 // 4) for side in own.shape)):
        box, wider = (tuple(slice(at, at + BLOCK_SIDE + more) for at in corner) for more in (0, 2 * BLOCK_REACH))
        if inside[box].mean() >= MIN_BLOCK_BRAIN:
            block = own[box] * inside[box]
            spread = np.sqrt((np.sum(block**2) * correlated(inside[box], other[wider] ** 2)).clip(1e-9))
            best.append((correlated(block, other[wider]) / spread).max())
    return float(np.median(best)) if best else 0.0


def _flat_steps(voxels: np.ndarray) -> np.ndarray:
    """How far apart neighbours along each axis lie in the flattened array."""
    return np.array([voxels[0].size, voxels.shape[2], 1])


def _gradients(voxels: np.ndarray, flat_indices: np.ndarray) -> np.ndarray:
    """Central differences [3, n], at voxels that lie away from the array's edges."""
    return np.stack(
        [voxels.take(flat_indices + step) - voxels.take(flat_indices - step) for step in _flat_steps(voxels)]
    )


def _softly_normalised(gradients: np.ndarray) -> np.ndarray:
    """Scale gradients so that strong edges become unit vectors, and noise stays short."""
    squared = np.sum(gradients**2, axis=0)
    return gradients / np.sqrt(squared + squared.mean() + 1e-12)


def movement_mm(transform: sitk.Euler3DTransform, points_mm: np.ndarray) -> float:
    """How far the transform moves the points, on average."""
    offsets = points_mm - transform.GetCenter()
    moves = offsets @ np.reshape(transform.GetMatrix(), (3, 3)).T - offsets + transform.GetTranslation()
    return float(np.linalg.norm(moves, axis=1).mean())
