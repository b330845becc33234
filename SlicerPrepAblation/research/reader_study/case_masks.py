"""A case's masks from all sources, on one grid and in one label scheme."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

import numpy as np
import SimpleITK as sitk

from SlicerPrepAblation.core.errors import InputError, about
from SlicerPrepAblation.core.grid import Box, Grid, bounding_box
from SlicerPrepAblation.core.label_schemes import LESIONS, WT
from SlicerPrepAblation.core.labels import LabelScheme, RegionKey
from SlicerPrepAblation.core.masks import Mask, check_inside
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.core.shapes import dice
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.evaluation.scores import paired_regions
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.steps.align import Align
from SlicerPrepAblation.research.reader_study.sources import SourceMask, reference_of

_MARGIN_VOXELS = 2


class AlignedScans:
    """A case's scans in the space of `mask_scan`, which is the one that most of its masks were made on."""

    def __init__(self, case: Case, masks: list[SourceMask], *, align: bool) -> None:
        self._case, self._align = case, align
        self.mask_scan = Counter(found.scan for found in masks).most_common(1)[0][0]
        # Beside the standard sequences, raters get any other, such as an ADC, that a mask was made from.
        used = {sequence for found in masks for sequence in (found.scan, *found.inputs)}
        shown = [sequence for sequence in case.scans if sequence.is_standard or sequence in used]
        self.sequences = sorted(shown, key=lambda sequence: sequence != self.mask_scan)
        self.grid = case.scans[self.mask_scan].grid()
        self.warnings = list(case.warnings)

    @cached_property
    def images(self) -> dict[Sequence, sitk.Image]:
        return self._case.read(self.sequences)

    @cached_property
    def _alignment(self) -> dict[Sequence, sitk.Transform]:
        if not self._align:
            return {}
        Align().apply(state := CaseState(self.images))
        self.warnings += state.warnings
        return state.alignment

    def _in_mask_space(self, grid: Grid, sequence: Sequence) -> Grid:
        if sequence != self.mask_scan:
            if sequence in self._alignment:
                grid = grid.moved(self._alignment[sequence].GetInverse())
            if self.mask_scan in self._alignment:
                grid = grid.moved(self._alignment[self.mask_scan])
        return grid

    def placed(self, found: SourceMask) -> Mask:
        """Move a mask with its scan, without resampling it."""
        return replace(found.mask, grid=self._in_mask_space(found.mask.grid, found.scan))

    def shown(self, sequence: Sequence) -> sitk.Image:
        """A scan for the raters: its own voxels where alignment puts them, and nothing else of its header."""
        image = self.images[sequence]
        voxels = sitk.GetArrayViewFromImage(image)
        smaller = np.clip(voxels, -(2**15), 2**15 - 1).astype(np.int16)
        return self._in_mask_space(Grid.of(image), sequence).image(smaller if (smaller == voxels).all() else voxels)


class CaseMasks:
    """One case's masks by their source, on the grid of its scans and in the review's label scheme.

    Attributes:
        reference: The cohort's own mask. It keeps its own scheme if it lacks some of the review's regions.
        dice: Each source's Dice against the reference. A manual source whose mask is the reference has none.
        resampled: The sources whose masks came on other voxels than the scan's.
        not_assessable: For each source, the regions that its mask says nothing about.
    """

    def __init__(
        self, case: Case, found: dict[str, SourceMask], scheme: LabelScheme, manual: Collection[str], *, align: bool
    ) -> None:
        for source, one in found.items():
            if scheme == LESIONS and WT in one.not_assessable:
                raise InputError(
                    f"the mask from '{source}' has only the tumour's core, and can't be compared with binary masks. "
                    "Segment the case with a T2 or FLAIR, or leave it out."
                )
        self.case, self.scans = case, AlignedScans(case, list(found.values()), align=align)
        grid, placed = self.scans.grid, {source: self.scans.placed(one) for source, one in found.items()}
        self.masks = {source: _reduced(mask.on(grid), scheme) for source, mask in placed.items()}
        self.resampled = [source for source, mask in placed.items() if not _shares_voxels(mask.grid, grid)]
        self.not_assessable = {
            source: {*one.not_assessable, *self.masks[source].not_assessable(case.scans)} & set(scheme.region_keys)
            for source, one in found.items()
        }
        self.reference: Mask | None = None
        self.dice: dict[str, dict[RegionKey, float]] = {}
        with about("its reference"):
            if own := reference_of(case):
                check_inside(own.mask, case.scans[own.scan].grid(), f"the {own.scan.name}")
                self._compare_with(self.scans.placed(own).on(grid), scheme, manual)

    def _compare_with(self, reference: Mask, scheme: LabelScheme, manual: Collection[str]) -> None:
        if scheme == LESIONS or reference.scheme.includes(scheme) or not reference.labels.any():
            reference = _reduced(reference, scheme)
        self.reference = reference
        for source, mask in self.masks.items():
            if not (source in manual and np.array_equal(mask.labels, reference.labels)):
                scores = dice_by_region(mask, reference).items()
                self.dice[source] = {key: value for key, value in scores if key not in self.not_assessable[source]}

    def is_reference(self, source: str) -> bool:
        """Whether a source's mask is the cohort's own."""
        return self.reference is not None and source not in self.dice


def common_scheme(schemes: Collection[set[LabelScheme]]) -> LabelScheme:
    """Choose the label scheme in which all masks are shown, given the schemes of each source's masks.

    A segment that only some sources have would give them away. So the result is the scheme that all sources can fill,
    or else that of binary masks. A source counts as having a cavity if any of its masks has one.
    """
    widest = [next((one for one in own if all(map(one.includes, own))), LESIONS) for own in schemes]
    return next((one for one in widest if all(other.includes(one) for other in widest)), LESIONS)


def dice_by_region(mask: Mask, other: Mask) -> dict[RegionKey, float]:
    """The Dice of two masks on one grid in each of their `paired_regions`. It is 1 where both are empty."""
    box = common_box([mask.labels, other.labels])
    pairs = paired_regions(*(Mask(one.labels[box], one.grid.cropped(box), one.scheme) for one in (mask, other)))
    return {region: dice(*pair, if_empty=1.0) for region, pair in pairs.items()}


def common_box(labels: list[np.ndarray]) -> Box:
    """The box around the labels of several maps on one grid, with a margin. It is the whole grid if all are empty."""
    anywhere = np.logical_or.reduce(labels)
    return bounding_box(anywhere, _MARGIN_VOXELS) if anywhere.any() else tuple(slice(0, n) for n in anywhere.shape)


def _reduced(mask: Mask, scheme: LabelScheme) -> Mask:
    return mask.binary() if scheme == LESIONS and mask.labels.any() else mask.in_scheme(scheme)


def _shares_voxels(grid: Grid, other: Grid) -> bool:
    """Whether the centres of a grid's voxels are those of another, however it is cropped or stored."""
    ijk = other.indices(grid.positions_mm(np.eye(4, 3, -1)))
    steps = np.abs(ijk[1:] - ijk[0]).sum(axis=1)
    return bool(np.allclose(ijk, ijk.round(), atol=0.01) and np.allclose(steps, 1, atol=0.01))
