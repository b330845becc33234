"""The step `n4`: bias-field correction."""

from typing import Literal

import numpy as np
import SimpleITK as sitk
from pydantic import Field

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.preprocessing.bias_field import log_bias_field
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.preprocessing.step import Findings, Step

MAX_NEGATIVE_SHARE = 0.1
MIN_SAMPLES = 500
# The control points are spread over the image. Over a tight crop they would lie close enough to flatten a tumour.
MIN_FIELD_MM = (230, 230, 145)


class N4(Step):
    """Divide each sequence by the smooth field that most sharpens its histogram.

    The field has at most 11 control points a side, so a sparse sample of the voxels determines it.
    """

    stage = "Removing the bias field"
    is_costly = True
    step: Literal["n4"] = "n4"
    spacing_mm: float = Field(7, ge=2, le=12, description="Between the voxels that are sampled")
    levels: int = Field(4, ge=1, le=5, description="Each one doubles the field's detail")
    iterations: int = Field(40, ge=1, le=500, description="At most, at each level")
    within: Literal["tissue", "otsu"] = Field(
        "tissue", description="The brain or all that is not blank; or Otsu's mask"
    )

    def apply(self, state: CaseState) -> Findings:
        findings: Findings = {}
        for sequence in state.scans:
            voxels = state.channel(sequence)
            field, spread = self._field(state, sequence, np.where(state.tissue(sequence), voxels, np.nan))
            state.bias_fields[sequence] = field
            state.processed[sequence] = state.grid.image(voxels / state.grid.sample(field, outside=1))
            findings[sequence] = {"field_spread": round(spread, 4)}
        return findings

    def _field(self, state: CaseState, sequence: Sequence, tissue: np.ndarray) -> tuple[sitk.Image, float]:
        """The field, which is 1 on average in the tissue, and the standard deviation of its logarithm there."""
        grid = state.grid.with_spacing(self.spacing_mm)
        margins = ((MIN_FIELD_MM - grid.extent_mm).clip(0) / 2 / self.spacing_mm).round().astype(int)[::-1].tolist()
        grid = grid.cropped(tuple(slice(-more, side + more) for more, side in zip(margins, grid.shape, strict=True)))
        samples = grid.sample(state.grid.image(tissue), nearest=True, outside=np.nan)
        inside = samples > 0
        if np.count_nonzero(samples < 0) > MAX_NEGATIVE_SHARE * inside.sum() or inside.sum() < MIN_SAMPLES:
            raise InputError(
                f"N4 needs the scanner's own, positive intensities, and {sequence.name} has too few of them. "
                "Give the scan as it was before any normalisation, or use a recipe without N4."
            )
        if self.within == "otsu":
            positive = grid.image(np.where(inside, samples, np.float32(0)))
            inside &= sitk.GetArrayFromImage(sitk.OtsuThreshold(positive, 0, 1, 200)) > 0
        logarithm = log_bias_field(samples, inside, self.levels, self.iterations).astype(np.float32)
        return grid.image(np.exp(logarithm - logarithm[inside].mean())), float(logarithm[inside].std())
