"""One sequence of a case, and what can be told from it alone: its background, and where its brain is."""

import copy
from collections.abc import Callable
from functools import cached_property

import numpy as np
import SimpleITK as sitk

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.grid import Box, Grid, bounding_box, in_lps_order
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.core.shapes import filled
from SlicerPrepAblation.preprocessing.brain_extraction import brain_probability
from SlicerPrepAblation.preprocessing.checks.plausibility import BRAIN_ML, why_not_a_brain

# Brain fills 0.75 or more of what publishers leave after stripping, and about 0.45 of a head whose air is blanked.
STRIPPED_BRAIN_SHARE = 0.65
MASKED_SHARE = 0.2
# Ringing and noise leave fewer voxels than this below the background, or less of the range of values.
SIGNED_SHARE = 0.1


class Scan:
    """One sequence's image, turned to LPS order without resampling so that its stored axis order affects no result.

    Attributes:
        find_brain: The function that estimates `brain`. A caller may put a caching one in its place.
        brain_from: Another scan, aligned with this one, whose brain estimate is used instead.
    """

    def __init__(self, sequence: Sequence, image: sitk.Image) -> None:
        self.sequence = sequence
        self.image = in_lps_order(image)
        self.grid = Grid.of(self.image)
        self.find_brain: Callable[[Scan], sitk.Image] = find_brain
        self.brain_from: Scan | None = None
        self._own_brain: sitk.Image | None = None

    def with_brain_of(self, other: "Scan") -> "Scan":
        """A copy that takes its brain estimate from another scan, which must be aligned with it."""
        scan = copy.copy(self)
        scan.brain_from = other
        return scan

    def with_image(self, image: sitk.Image) -> "Scan":
        """A scan of the same sequence with another image, whose brain is found in the same way."""
        scan = Scan(self.sequence, image)
        scan.find_brain = self.find_brain
        return scan

    @cached_property
    def is_masked(self) -> bool:
        """Whether much of the image has been set to one value, as by skull stripping. A scanner leaves noise."""
        sample = sitk.GetArrayViewFromImage(self.image)[::2, ::2, ::2]
        return bool(np.mean(sample == self.background) > MASKED_SHARE)

    @cached_property
    def background(self) -> float:
        """The commonest value on the image's faces: zero in most stripped scans, but not in normalised ones."""
        voxels = sitk.GetArrayViewFromImage(self.image)
        faces = np.concatenate([voxels.take([0, -1], axis).ravel() for axis in range(3)])
        values, counts = np.unique(faces, return_counts=True)
        return float(values[counts.argmax()])

    @cached_property
    def foreground(self) -> np.ndarray:
        """The mask of everything that is not background, with its holes filled."""
        not_blank = sitk.GetArrayViewFromImage(self.image) != self.background
        return filled(not_blank) if not_blank.any() else not_blank

    def foreground_image(self) -> sitk.Image:
        """The foreground as an image, cropped to it so that it is cheap to make and to resample."""
        box = self._foreground_box
        return self.grid.cropped(box).image(self.foreground[box])

    @cached_property
    def _foreground_box(self) -> Box:
        # With this margin, the grids that are cropped to the brain lie inside it and need no interpolation.
        return bounding_box(self.foreground, 8)

    @property
    def unsigned(self) -> "Scan":
        """The scan with its tissue brighter than its background.

        That is the scan itself, unless its brain alone was z-scored, which leaves the background amid the tissue.
        """
        voxels = sitk.GetArrayViewFromImage(self.image)
        sample = voxels[::3, ::3, ::3]
        tissue = sample[sample != self.background]
        if not self.is_masked or np.count_nonzero(tissue < self.background) <= SIGNED_SHARE * tissue.size:
            return self
        darkest, low, high = np.percentile(tissue, (0.01, 1, 99)).tolist()
        if self.background - low < SIGNED_SHARE * (high - low):
            return self
        shifted = np.maximum(voxels - darkest, (high - low) / 1000)
        return self.with_image(self.grid.image(np.where(self.foreground, shifted, 0).astype(np.float32)))

    @property
    def brain(self) -> sitk.Image:
        """The probability of brain, on its own grid. It is estimated on first use, which may raise `InputError`."""
        if self.brain_from:
            return self.brain_from.brain
        # Python 3.11's cached_property has one lock for all instances, so scans could not be searched side by side.
        if self._own_brain is None:
            self._own_brain = self.find_brain(self)
        return self._own_brain

    @property
    def has_found_brain(self) -> bool:
        """Whether a step has looked for its brain. A recipe without such a step may be for any part of the body."""
        return self._own_brain is not None

    @cached_property
    def brain_points_mm(self) -> np.ndarray:
        """Evenly spread positions inside the brain, [n, 3]."""
        kji = np.argwhere(sitk.GetArrayViewFromImage(self.brain)[::2, ::2, ::2] > 0.5) * 2
        return Grid.of(self.brain).positions_mm(kji[:, ::-1])

    @cached_property
    def is_stripped(self) -> bool:
        """Whether the skull has already been removed, so that the foreground is mostly brain."""
        if np.count_nonzero(self.foreground) * self.grid.voxel_ml > BRAIN_ML[1]:
            return False
        grid = Grid.of(self.brain)
        not_blank = grid.sample(self.foreground_image(), nearest=True) > 0
        brain = sitk.GetArrayViewFromImage(self.brain) > 0.5
        return bool(np.count_nonzero(brain & not_blank) > STRIPPED_BRAIN_SHARE * np.count_nonzero(not_blank))


def find_brain(scan: Scan) -> sitk.Image:
    """The network's probability of brain in a scan. A scan in which it outlines no plausible brain is refused."""
    # A phase-sensitive T1 has tissue below its background too, and is recognised only while that stays in place.
    for form in dict.fromkeys((scan.unsigned, scan)):
        probability = brain_probability(form.image)
        if not (doubt := why_not_a_brain(probability, form.image, form.background)):
            return probability
    raise InputError(
        f"{scan.sequence.name}: no brain was found (the likeliest shape {doubt}). "
        "Check that this is an MR scan of the whole head, with the right voxel size and orientation."
    )
