"""One voxel size, or one image size, for all."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from SlicerPrepAblation.data.limits import check_voxel_count
from SlicerPrepAblation.errors import about
from SlicerPrepAblation.preprocessing.step import Findings, Step
from SlicerPrepAblation.preprocessing.study import Study

Spacing = Annotated[float, Field(ge=0.25, le=8)]
MAX_SIDE = 768
Side = Annotated[int, Field(ge=16, le=MAX_SIDE)]
BRATS_SIZE = (240, 240, 155)


class Resample(Step):
    """Work on cubic voxels, along the working grid's own axes."""

    stage = "Resampling"
    step: Literal["resample"] = "resample"
    spacing_mm: Spacing = 1.0

    def apply(self, study: Study) -> Findings:
        return _set_spacing(study, np.full(3, self.spacing_mm))


class Resize(Step):
    """Divide the field of view into a fixed number of voxels: right to left, front to back, and upwards."""

    stage = "Resizing"
    step: Literal["resize"] = "resize"
    size: tuple[Side, Side, Side] = BRATS_SIZE

    def apply(self, study: Study) -> Findings:
        return _set_spacing(study, study.grid.extent_mm / self.size)


def _set_spacing(study: Study, spacing_mm: np.ndarray) -> Findings:
    before, study.grid = study.grid, study.grid.with_spacing(spacing_mm)
    with about(f"{study.reference.sequence.name} at {min(spacing_mm):g} mm"):
        check_voxel_count(study.grid.size)
    return {"from_spacing_mm": [round(mm, 3) for mm in before.spacing_mm], "unchanged": before.matches(study.grid)}
