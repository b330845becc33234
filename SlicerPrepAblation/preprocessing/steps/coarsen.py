"""The step `coarsen`: fewer, larger voxels, each the mean of those that it replaces."""

from typing import Annotated, Literal

import SimpleITK as sitk
from pydantic import Field

from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.step import Findings, Step

Factor = Annotated[int, Field(ge=1, le=8)]


class Coarsen(Step):
    """Average blocks of voxels, so that a small network sees far while the steps before it work at a finer size."""

    stage = "Averaging blocks of voxels"
    step: Literal["coarsen"] = "coarsen"
    block: tuple[Factor, Factor, Factor] = Field((2, 2, 2), description="Right to left, front to back, and upwards")

    def apply(self, state: CaseState) -> Findings:
        before = state.grid
        block = list(map(min, self.block, before.size))
        state.processed = {name: sitk.BinShrink(before.image(state.channel(name)), block) for name in state.channels}
        state.grid = Grid.of(state.processed[state.reference.sequence])
        return {"spacing_mm": [round(mm, 3) for mm in state.grid.spacing_mm], "unchanged": before.matches(state.grid)}
