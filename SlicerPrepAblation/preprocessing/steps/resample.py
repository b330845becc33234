"""The steps `resample` and `resize`, which give all patients one voxel size or one image size."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from SlicerPrepAblation.core.errors import about
from SlicerPrepAblation.core.limits import check_voxel_count
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.step import Findings, Step

Spacing = Annotated[float, Field(ge=0.25, le=8)]
MAX_SIDE = 768
Side = Annotated[int, Field(ge=16, le=MAX_SIDE)]
BRATS_SIZE = (240, 240, 155)


class Resample(Step):
    """Work on cubic voxels, along the working grid's own axes."""

    stage = "Resampling"
    step: Literal["resample"] = "resample"
    spacing_mm: Spacing = 1.0

    def apply(self, state: CaseState) -> Findings:
        return _set_spacing(state, np.full(3, self.spacing_mm))


class Resize(Step):
    """Divide the field of view into a fixed number of voxels: right to left, front to back, and upwards."""

    stage = "Resizing"
    step: Literal["resize"] = "resize"
    size: tuple[Side, Side, Side] = BRATS_SIZE

    def apply(self, state: CaseState) -> Findings:
        return _set_spacing(state, state.grid.extent_mm / self.size)


def _set_spacing(state: CaseState, spacing_mm: np.ndarray) -> Findings:
    before, state.grid = state.grid, state.grid.with_spacing(spacing_mm)
    with about(f"{state.reference.sequence.name} at {min(spacing_mm):g} mm"):
        check_voxel_count(state.grid.size)
    return {"from_spacing_mm": [round(mm, 3) for mm in before.spacing_mm], "unchanged": before.matches(state.grid)}
