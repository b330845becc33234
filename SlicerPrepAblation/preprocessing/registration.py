"""Rigid and affine registration of two scans, and a test of whether it worked."""

import copy
from typing import Self

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from SlicerPrepAblation.core.grid import Grid, bounding_box
from SlicerPrepAblation.preprocessing.scan import Scan

SPACING_MM = 2.0
MARGIN_MM = 10
SAMPLES = 30_000
BINS = 32
INNER_BRAIN_DEPTH_MM = 10


class Miniature:
    """A scan's brain and its surroundings at 2 mm, with intensities from 0 to 1."""

    def __init__(self, scan: Scan, brain_mask: sitk.Image | None = None) -> None:
        whole = scan.grid.with_spacing(SPACING_MM)
        brain = whole.sample(scan.brain if brain_mask is None else brain_mask) > 0.5
        box = bounding_box(brain, round(2 * MARGIN_MM / SPACING_MM))
        self.grid, self.brain = whole.cropped(box), brain[box]
        self.points_mm = scan.brain_points_mm
        self.voxels = self._shrunk(scan)

    def showing(self, scan: Scan) -> Self:
        """The same place in a scan that shares this one's grid and brain."""
        other = copy.copy(self)
        other.voxels = self._shrunk(scan)
        return other

    def _shrunk(self, scan: Scan) -> np.ndarray:
        factors = [max(int(SPACING_MM / mm + 0.01), 1) for mm in scan.grid.spacing_mm]
        voxels = self.grid.sample(sitk.BinShrink(scan.image, factors), outside=scan.background)
        low, high = np.percentile(voxels, [0.5, 99.5])
        # Rounding makes the result independent of the scan's intensity scale, to the last bit.
        return ((voxels - low) / ((high - low) or 1)).clip(0, 1).round(3).astype(np.float32)

    def without_surroundings(self) -> Self:
        """Blank all but the brain, for comparison with an image that has no skull."""
        self.voxels = np.where(self.brain, self.voxels.clip(0.001), np.float32(0))
        return self


def register(fixed: Miniature, moving: Miniature, *, match_centres: bool) -> sitk.Euler3DTransform:
    """The transform from `fixed` positions to `moving` ones that maximises mutual information.

    The search starts from the headers' positions, or with the brains' centres put together.
    """
    transform = sitk.Euler3DTransform()
    centre = fixed.points_mm.mean(axis=0)
    transform.SetCenter(centre.tolist())
    if match_centres:
        transform.SetTranslation((moving.points_mm.mean(axis=0) - centre).tolist())
    _optimise(transform, fixed, moving)
    return transform


def register_affinely(fixed: Miniature, moving: Miniature) -> sitk.AffineTransform:
    """For two people's brains. They are first brought to one volume: a small one can lie any way inside a large one."""
    scale = float(np.cbrt(moving.brain.sum() / fixed.brain.sum()))
    resized = copy.copy(moving)
    resized.grid = Grid.from_affine(moving.grid.size, np.diag([1 / scale] * 3 + [1]) @ moving.grid.ijk_to_lps)
    resized.points_mm = moving.points_mm / scale
    rigid = register(fixed, resized, match_centres=True)
    centre = np.array(rigid.GetCenter())
    shift = scale * (centre + rigid.GetTranslation()) - centre
    transform = sitk.AffineTransform((scale * np.array(rigid.GetMatrix())).tolist(), shift.tolist(), centre.tolist())
    _optimise(transform, fixed, moving)
    return transform


def _optimise(transform: sitk.Transform, fixed: Miniature, moving: Miniature) -> None:
    method = sitk.ImageRegistrationMethod()
    # Threads would add the metric up in varying order, and the same input must give the same voxels.
    method.SetNumberOfWorkUnits(1)
    method.SetNumberOfThreads(1)
    method.SetMetricAsMattesMutualInformation(BINS)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentagePerLevel(
        [min(SAMPLES * share / fixed.voxels.size, 1.0) for share in (64 / 4, 8 / 2, 1)], seed=1
    )
    method.SetShrinkFactorsPerLevel([4, 2, 1])
    method.SetSmoothingSigmasPerLevel([4.0, 2.0, 0.0])
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(
        2.0, 0.01, 100, relaxationFactor=0.6, gradientMagnitudeTolerance=1e-8
    )
    method.SetOptimizerScales([60.0**2] * (transform.GetNumberOfParameters() - 3) + [1.0] * 3)
    method.SetInitialTransform(transform, inPlace=True)
    method.Execute(fixed.grid.image(fixed.voxels), moving.grid.image(moving.voxels))


def edge_agreement(fixed: Miniature, moving: Miniature, transform: sitk.Transform | None) -> float:
    """How well edges inside the brain run the same way in both scans: 0 by chance, 1 at best.

    The outline is left out, as it fits roughly even between different people. Edges are not what `register`
    optimises, so this is an independent check of it.
    """
    moved = fixed.grid.sample(moving.grid.image(moving.voxels), transform, outside=np.nan)
    inner = ndimage.binary_erosion(fixed.brain, iterations=round(INNER_BRAIN_DEPTH_MM / SPACING_MM))
    # Smoothing and differences reach less far than this margin.
    box = bounding_box(inner, 5) if inner.any() else ()
    a, b = (np.stack(np.gradient(ndimage.gaussian_filter(v[box], 0.8)))[:, inner[box]] for v in (fixed.voxels, moved))
    known = np.isfinite(b).all(axis=0)
    if np.count_nonzero(known) < 1000:
        return 0.0
    a, b = (_softly_normalised(gradient[:, known]) for gradient in (a, b))
    aligned = np.mean(np.sum(a * b, axis=0) ** 2)
    chance = np.sum((a @ a.T) * (b @ b.T)) / a.shape[1] ** 2
    best = np.sqrt(np.mean(np.sum(a * a, axis=0) ** 2) * np.mean(np.sum(b * b, axis=0) ** 2))
    return float((aligned - chance) / (best - chance)) if best > chance else 0.0


def _softly_normalised(gradient: np.ndarray) -> np.ndarray:
    """Strong edges become unit vectors, and noise stays short."""
    squared = np.sum(gradient**2, axis=0)
    return gradient / np.sqrt(squared + squared.mean() + 1e-12)


def movement_mm(transform: sitk.Euler3DTransform, points_mm: np.ndarray) -> float:
    """How far the transform moves the points, on average."""
    offsets = points_mm - transform.GetCenter()
    moves = offsets @ np.reshape(transform.GetMatrix(), (3, 3)).T - offsets + transform.GetTranslation()
    return float(np.linalg.norm(moves, axis=1).mean())
