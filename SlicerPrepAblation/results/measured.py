"""A stored result with all of today's measurements, whichever release wrote it."""

from pathlib import Path

from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.evaluation.measurements import measure
from SlicerPrepAblation.results.files import read_result, stored_mask
from SlicerPrepAblation.results.record import Result


def read_measured(folder: Path) -> tuple[Result, Mask]:
    """Read a case's or a correction's record and mask. Lesions that an older record lacks are measured now."""
    result = read_result(folder)
    mask = stored_mask(folder, result)
    if result.lesions is None or not all(lesion.volumes_ml for lesion in result.lesions):
        result = result.model_copy(update={"lesions": measure(mask, result.inputs, result.coverage).lesions})
    return result, mask
