"""One voxel size for all."""

from typing import Literal

from pydantic import Field

from SlicerPrepAblation.data.limits import check_voxel_count
from SlicerPrepAblation.errors import about
from SlicerPrepAblation.preprocessing.study import Findings, Step, Study


class Resample(Step):
    """Work on cubic voxels, along the reference scan's own axes."""

    stage = "Resampling"
    step: Literal["resample"] = "resample"
    spacing_mm: float = Field(1.0, ge=0.25, le=8)

    def apply(self, study: Study) -> Findings:
        before, study.grid = study.grid, study.grid.with_spacing(self.spacing_mm)
        with about(f"{study.reference.sequence.name} at {self.spacing_mm:g} mm"):
            check_voxel_count(study.grid.size)
        return {"from_spacing_mm": [round(mm, 3) for mm in before.spacing_mm]}
