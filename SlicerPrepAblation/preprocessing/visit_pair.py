"""Two visits of one patient: aligned rigidly, checked to be one person's, and with their shading matched."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from SlicerPrepAblation.core.errors import InputError, raise_shortage
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.sequences import Sequence, reference_sequence
from SlicerPrepAblation.core.shapes import dilated
from SlicerPrepAblation.core.threads import map_in_threads
from SlicerPrepAblation.preprocessing.registration import (
    EdgeAgreement,
    RegistrationImage,
    local_agreement,
    matrix_of,
    refined,
    register,
)
from SlicerPrepAblation.preprocessing.scan import Scan

# The sequences that visits are best aligned and shown on.
COMPARING_ORDER = (Sequence.FLAIR, Sequence.T1CE, Sequence.T2, Sequence.T1)
# The voxels of the halfway space, in (i, j, k) order.
SPACING_MM = (1.0, 1.0, 2.0)
MARGIN_MM = 5
# Only one person's scans have so sharp a peak of edge agreement, or else so good a local agreement.
GOOD_SHARPNESS, MIN_LOCAL_AGREEMENT = 0.2, 0.6
# A brain is nearly symmetrical, but its mirror image fits it less well than this.
MIRRORED_SHARPNESS = 0.3
# Each search says whether it starts with the brains' centres together, and by how many degrees it nods the head.
SEARCHES = ((True, 0), (False, 0), (True, -30), (True, 30))
COARSE_MM = 3.0
# The shading that both scans share is smoothed widely. Their ratio holds no anatomy, and is followed more closely.
SHADING_MM, RATIO_MM = 20, 8
# Tissue lies between these multiples of the brain's median signal, and changes by less than this share.
TISSUE_SIGNAL, MAX_TISSUE_CHANGE = (0.7, 1.6), 0.15


class VisitScans:
    """One visit's scans, which must be aligned with each other. `brain` is its brain mask, if one was made."""

    def __init__(self, images: Mapping[Sequence, sitk.Image], brain: sitk.Image | None) -> None:
        self.scans = {s: Scan(s, sitk.Cast(image, sitk.sitkFloat32)).unsigned for s, image in images.items()}
        if brain is None:
            self.brain = self.scans[reference_sequence(self.scans)].brain
        else:
            coarse = Grid.of(brain).with_spacing(2)
            self.brain = coarse.image(coarse.sample(sitk.Cast(brain, sitk.sitkFloat32)))
        for scan in self.scans.values():
            scan.find_brain = lambda _, found=self.brain: found  # type: ignore[misc]


class VisitPair:
    """An earlier and a later visit. All positions are those of the later one.

    Attributes:
        sequences: The sequences that both have, best first.
        to_earlier: The rigid transform from the later visit's positions to the earlier one's.
        matrix: The same as a 4 x 4 matrix.
        edge_agreement: The score of `EdgeAgreement` after alignment.
        is_doubtful: Whether the two brains agree less than one person's usually do.
        lesions_mm: The positions of both visits' lesions, which the caller sets before it samples the scans.
    """

    def __init__(self, earlier: VisitScans, later: VisitScans) -> None:
        self.earlier, self.later = earlier, later
        ranked = dict.fromkeys((*COMPARING_ORDER, *later.scans))
        self.sequences = [sequence for sequence in ranked if sequence in earlier.scans and sequence in later.scans]
        if not self.sequences:
            raise InputError("they have no sequence in common, so their scans can't be compared. Leave one out.")
        self._aligned = [visit.scans[self.sequences[0]] for visit in (earlier, later)]
        found = alignment(self._aligned[0], self._aligned[1])
        mirrored = found.sharpness < MIRRORED_SHARPNESS and alignment(_mirrored(self._aligned[0]), self._aligned[1], 1)
        if mirrored and mirrored.sharpness > MIRRORED_SHARPNESS:
            raise InputError("one is the mirror image of the other. Check left and right in their headers.")
        if found.local is not None and found.local < MIN_LOCAL_AGREEMENT:
            raise InputError(
                f"their brains don't match (agreement {found.local:.2f}; {MIN_LOCAL_AGREEMENT} is needed), so they "
                "seem to be of different people. Check whose scans they are, and that neither is blurred by motion."
            )
        self.matrix, self.edge_agreement, self.is_doubtful = found.matrix, found.agreement, found.local is not None
        self.to_earlier = _transform(self.matrix)
        self.lesions_mm = np.zeros((0, 3))
        self._shadings: dict[Sequence, list[sitk.Image]] = {}

    def moved(self, earlier_grid: Grid) -> Grid:
        """Put a grid of the earlier visit where it lies at the later one."""
        return earlier_grid.moved(self.to_earlier.GetInverse())

    def both_show(self, positions_mm: np.ndarray) -> np.ndarray:
        """Tell which of the positions [n, 3] lie in the fields of view of both visits."""
        before, after = self._aligned
        return self.moved(before.grid).contains(positions_mm) & after.grid.contains(positions_mm)

    def shown_on(self, grid: Grid) -> np.ndarray:
        """The voxels of a grid within the later visit's field of view that lie in the earlier one's too."""
        field = self._aligned[0].grid
        one_voxel = field.with_spacing(field.extent_mm).image(np.ones((1, 1, 1), np.uint8))
        return grid.sample(one_voxel, self.to_earlier, nearest=True) > 0

    @cached_property
    def shared_share(self) -> float:
        """The share of the brain that both visits show, taken from the visit that shows more of it."""
        before, after = self._aligned
        seen_before = self.moved(before.grid).contains(after.brain_points_mm[::10])
        seen_after = after.grid.moved(self.to_earlier).contains(before.brain_points_mm[::10])
        return float(min(seen_before.mean(), seen_after.mean()))

    def halfway_grid(self, *, with_brain: bool) -> Grid:
        """A grid around the lesions, or the brain as well, that is tilted halfway between the two visits' slices.

        On it, both are interpolated alike.
        """
        before, after = self._aligned
        points = np.vstack([self.lesions_mm, *[after.brain_points_mm] * with_brain])
        own, other = after.grid.axes, self.moved(before.grid).axes
        left, _, right = np.linalg.svd(own + other)
        axes = left @ right if (np.diag(own.T @ other) > 0.5).all() else own
        along = points @ axes
        low, high = along.min(axis=0) - MARGIN_MM, along.max(axis=0) + MARGIN_MM
        size = np.ceil((high - low) / SPACING_MM).astype(int)
        return Grid(tuple(size.tolist()), SPACING_MM, tuple((axes @ low).tolist()), tuple(axes.ravel().tolist()))

    def brain_on(self, grid: Grid) -> np.ndarray:
        """The voxels that are brain at both visits."""
        return (grid.sample(self.earlier.brain, self.to_earlier) > 0.5) & (grid.sample(self.later.brain) > 0.5)

    def matched(self, sequence: Sequence, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """Sample both visits' scans without their shading, so that normal tissue is at 1. It is NaN beyond a scan."""
        return self.unshaded(sequence, grid, is_later=False), self.unshaded(sequence, grid, is_later=True)

    def unshaded(self, sequence: Sequence, grid: Grid, *, is_later: bool) -> np.ndarray:
        """Sample one of the two scans of `matched`."""
        if sequence not in self._shadings:
            self._shadings[sequence] = self._shading(sequence)
        return self._sampled(sequence, grid, is_later) / grid.sample(self._shadings[sequence][is_later], outside=np.nan)

    def _sampled(self, sequence: Sequence, grid: Grid, is_later: bool) -> np.ndarray:
        visit, transform = (self.later, None) if is_later else (self.earlier, self.to_earlier)
        return _sampled(visit.scans[sequence], grid, transform)

    def _shading(self, sequence: Sequence) -> list[sitk.Image]:
        """The signal of normal tissue throughout each visit's head. It is learnt away from `lesions_mm`."""
        grid = self.later.scans[sequence].grid.with_spacing(COARSE_MM)
        scans = np.stack([self._sampled(sequence, grid, is_later) for is_later in (False, True)])
        lesions = np.zeros(grid.shape, bool)
        lesions[*grid.indices(self.lesions_mm).round().clip(0, np.subtract(grid.size, 1)).astype(int).T[::-1]] = True
        brain = self.brain_on(grid) & (scans > 0).all(axis=0)
        if not (normal := brain & ~dilated(lesions)).any():
            raise InputError(f"their {sequence.name} scans show no normal brain in common. Check their fields of view.")
        usual = np.median(scans[:, normal], axis=1)
        scans = np.where(brain, scans / usual[:, None, None, None], 1)
        mean, ratio = np.sqrt(scans[0] * scans[1]), np.log(scans[1] / scans[0])
        tissue = normal & (mean > TISSUE_SIGNAL[0]) & (mean < TISSUE_SIGNAL[1])
        wide = _smoothed(ratio, tissue, SHADING_MM)
        steady = tissue & (np.abs(ratio - wide) < MAX_TISSUE_CHANGE)
        half = np.exp((wide + _smoothed(ratio - wide, steady, RATIO_MM, prior=0.03)) / 2)
        shared = 1 + _smoothed(mean - 1, tissue, SHADING_MM)
        return [grid.image(field.astype(np.float32)) for field in (usual[0] * shared / half, usual[1] * shared * half)]


class Alignment(NamedTuple):
    """The 4 x 4 matrix from later to earlier positions, the edge agreement that it gives, and the sharpness of that.

    `local` is the `local_agreement`, which is measured only if that sharpness leaves a doubt.
    """

    matrix: np.ndarray
    agreement: float
    sharpness: float
    local: float | None = None


def alignment(earlier: Scan, later: Scan, tries: int = len(SEARCHES)) -> Alignment:
    """Align two visits' scans of one sequence rigidly."""
    moving, fixed = map_in_threads(RegistrationImage, (earlier, later)).values()
    if earlier.is_masked != later.is_masked:
        moving, fixed = moving.skull_stripped(), fixed.skull_stripped()
    best = Alignment(np.eye(4), 0.0, 0.0)
    for match_centres, pitch_degrees in SEARCHES[:tries]:
        try:
            transform = register(fixed, moving, match_centres=match_centres, pitch_degrees=pitch_degrees)
        except RuntimeError as error:  # ITK raises this when the search leaves the image.
            raise_shortage(error)
            continue
        agreement = EdgeAgreement(fixed, moving, transform)
        found = Alignment(matrix_of(transform), agreement.score, agreement.sharpness())
        best = max(best, found, key=lambda one: one.sharpness)
        if best.sharpness >= GOOD_SHARPNESS:
            break
    else:
        best = best._replace(local=local_agreement(fixed, moving, _transform(best.matrix)))
    return best._replace(matrix=refined(fixed, moving, best.matrix))


def _transform(matrix: np.ndarray) -> sitk.Transform:
    return sitk.AffineTransform(matrix[:3, :3].ravel().tolist(), matrix[:3, 3].tolist())


def _mirrored(scan: Scan) -> Scan:
    def flipped(image: sitk.Image) -> sitk.Image:
        grid = Grid.from_affine(image.GetSize(), np.diag([-1, 1, 1, 1]) @ Grid.of(image).ijk_to_lps)
        return grid.image(sitk.GetArrayViewFromImage(image))

    mirrored = Scan(scan.sequence, flipped(scan.image))
    mirrored.find_brain = lambda _: flipped(scan.brain)
    return mirrored


def _sampled(scan: Scan, grid: Grid, transform: sitk.Transform | None) -> np.ndarray:
    """Sample a scan above its background. Thin slices are averaged into the thicker ones of a halfway grid."""
    if grid.spacing_mm == SPACING_MM and scan.grid.spacing_mm[2] < 0.8 * SPACING_MM[2]:
        thin = grid.with_spacing(np.divide(SPACING_MM, (1, 1, 2))).sample(scan.image, transform, outside=np.nan)
        voxels = (thin[::2] + thin[1::2]) / 2
    else:
        voxels = grid.sample(scan.image, transform, outside=np.nan)
    return voxels - np.float32(scan.background if scan.is_masked else 0)


def _smoothed(values: np.ndarray, inside: np.ndarray, sigma_mm: float, prior: float = 1e-4) -> np.ndarray:
    """The local mean of the values inside a mask. It falls to 0 where the mask's local share is below `prior`."""
    sums, weights = (
        ndimage.gaussian_filter(one.astype(np.float32), sigma_mm / COARSE_MM, mode="constant", truncate=3)
        for one in (values * inside, inside)
    )
    return sums / (weights + prior)
