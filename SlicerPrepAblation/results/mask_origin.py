"""Checks that a mask file belongs to the scans that it is given with: by its stamp, its folder, or else its outline."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from SlicerPrepAblation.core.errors import InputError, about
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.label_schemes import ET
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.core.shapes import dice
from SlicerPrepAblation.evaluation.edge_fit import edge_fit, is_traced
from SlicerPrepAblation.io.mask_formats.stamps import Stamp, signatures_match
from SlicerPrepAblation.io.volumes import Source
from SlicerPrepAblation.results.files import read_result
from SlicerPrepAblation.results.record import Result
from SlicerPrepAblation.results.source_series import NamedSeries
from SlicerPrepAblation.storage import file_names

# Experts' masks reach 0.62 or more on their own FLAIR, and seldom 0.5 on another patient's.
MIN_FIT, GOOD_FIT = 0.55, 0.7
# No lesion fills so much of a scan.
MAX_FIELD_SHARE = 0.2
MIN_ENHANCING_ML = 2
# An edit shares this Dice with the mask that it began as, or one of them lies almost wholly in the other.
EDIT_DICE, EDIT_CONTAINMENT = 0.7, 0.95
# Two patients' gliomas overlap more by chance than their MS lesions do.
CHANCE_DICE_GLIOMA, CHANCE_DICE_LESIONS, CHANCE_CONTAINMENT = 0.5, 0.2, 0.8
_IF_SURE = "Check that it is this patient's, from this visit. If you are sure, add --same-scan."


def result_beside(mask_file: Path) -> Result | None:
    """Read the result in whose folder a mask file lies, if there is one."""
    return read_result(mask_file.parent) if mask_file.with_name(file_names.RESULT).is_file() else None


def series_of(result: Result, mask: Mask, named: NamedSeries) -> Source:
    """Find, among the named series, the one on which a result was made. If it is none of them, that is refused."""
    if source := named.segmented_as(result.inputs[result.mask_grid]):
        return source
    with about("The result's mask"):
        check_fit(mask, named.first.grid(), named.study_images())
    return named.first


def check_stamps(stamps: list[Stamp], result: Result) -> bool:
    """Refuse a mask that was made on a scan which is not the result's. Returns whether its stamps could tell."""
    moved = next((step.findings for step in result.steps if step.step == "align"), {})
    in_place = [
        scan.signature
        for sequence, scan in result.inputs.items()
        if scan.signature and (not isinstance(found := moved.get(sequence), dict) or found["already_aligned"])
    ]
    if in_place and not all(any(signatures_match(stamp.signature, own) for own in in_place) for stamp in stamps):
        raise InputError("it was made on another scan than this result. Give a correction of this case's own mask.")
    return bool(in_place and stamps)


def check_not_from_another_result(mask_file: Path, result: Result) -> None:
    """Refuse a mask that lies in the folder of a result of other scans."""
    other = result_beside(mask_file)
    if other and set(other.fingerprints.values()).isdisjoint(result.fingerprints.values()):
        raise InputError(f"it lies in the folder of a result of other scans. {_IF_SURE}")


def check_correction(mask: Mask, automatic: Mask, images: Iterable[tuple[Sequence | None, sitk.Image]]) -> list[str]:
    """Refuse a mask without a stamp that resembles neither the automatic one, on whose grid it lies, nor the scans.

    Returns a warning if there is no telling.
    """
    new, old = mask.labels > 0, automatic.labels > 0
    agreement = dice(new, old)
    containment = int(np.count_nonzero(new & old)) / (min(int(np.count_nonzero(one)) for one in (new, old)) or 1)
    if agreement >= EDIT_DICE or containment >= EDIT_CONTAINMENT or not new.any():
        return []
    if not (warnings := check_fit(mask, automatic.grid, images)):
        return []
    chance = CHANCE_DICE_LESIONS if mask.scheme.lists_lesions else CHANCE_DICE_GLIOMA
    if old.any() and agreement < chance and containment < CHANCE_CONTAINMENT and _is_a_lesion(mask, automatic.grid):
        raise InputError(f"it has little in common with this case's automatic mask (Dice {agreement:.2f}). {_IF_SURE}")
    return warnings


def check_fit(mask: Mask, field: Grid, images: Iterable[tuple[Sequence | None, sitk.Image]]) -> list[str]:
    """Refuse an outline that follows nothing in scans which would show it. Returns a warning if there is no telling."""
    if not mask.labels.any():
        return []
    if _is_a_lesion(mask, field):
        enhancing_ml = np.count_nonzero(mask.cropped().regions().get(ET, 0)) * mask.grid.voxel_ml
        telling = {Sequence.FLAIR, Sequence.T2, *([Sequence.T1CE] if enhancing_ml >= MIN_ENHANCING_ML else [])}
        best, could_show = 0.0, False
        for sequence, image in images:
            if (fit := edge_fit(mask, image)) is not None:
                if (best := max(best, fit)) >= GOOD_FIT:
                    return []
                could_show |= sequence in telling
        if could_show and best < MIN_FIT:
            raise InputError(f"its outline follows nothing in the scans. {_IF_SURE}")
    return ["Nothing shows that the mask was drawn on these scans. Check that it is this patient's."]


def _is_a_lesion(mask: Mask, field: Grid) -> bool:
    """Tell whether a mask is small and irregular enough for its outline to be compared with the scans."""
    volume_ml = np.count_nonzero(mask.main_region()) * mask.grid.voxel_ml
    return bool(volume_ml < MAX_FIELD_SHARE * field.extent_mm.prod() / 1000) and is_traced(mask)
