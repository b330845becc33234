"""A case's scans, and its masks from wherever they come, in one space."""

from collections import Counter
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.labels import RegionKey
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.steps.align import Align


class Found(NamedTuple):
    """A mask as its source has it, and the scan that it was made on.

    `labels` is the convention that a user stated for it, and `is_learnt` whether its model was trained on the patient.
    """

    mask: Mask
    scan: Sequence
    not_assessable: tuple[RegionKey, ...] = ()
    labels: str = ""
    is_learnt: bool = False


class Scans:
    """`home` is the scan that most masks were made on. It stays as it is, and all else is brought to it."""

    def __init__(self, case: Case, masks: list[Found], *, align: bool) -> None:
        self._case, self._align = case, align
        self.home = Counter(found.scan for found in masks).most_common(1)[0][0]
        self.sequences = sorted(case.scans, key=lambda sequence: sequence != self.home)
        self.grid = case.scans[self.home].grid()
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

    def _brought_home(self, grid: Grid, sequence: Sequence) -> Grid:
        if sequence != self.home:
            if sequence in self._alignment:
                grid = grid.moved(self._alignment[sequence].GetInverse())
            if self.home in self._alignment:
                grid = grid.moved(self._alignment[self.home])
        return grid

    def placed(self, found: Found) -> Mask:
        """With its own voxels."""
        return replace(found.mask, grid=self._brought_home(found.mask.grid, found.scan))

    def shown(self, sequence: Sequence) -> sitk.Image:
        """A scan's own voxels where alignment puts them, with nothing else of its header."""
        image = self.images[sequence]
        voxels = sitk.GetArrayViewFromImage(image)
        smaller = np.clip(voxels, -(2**15), 2**15 - 1).astype(np.int16)
        return self._brought_home(Grid.of(image), sequence).image(smaller if (smaller == voxels).all() else voxels)
