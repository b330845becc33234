"""A stored result with its scans, its anatomy and all of today's measurements, whichever release wrote it."""

from contextlib import suppress
from pathlib import Path

import SimpleITK as sitk

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.evaluation.atlas import fit_atlas
from SlicerPrepAblation.evaluation.measurements import measure
from SlicerPrepAblation.evaluation.place import Anatomy
from SlicerPrepAblation.io.volumes import ImageFile, Source
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.results.files import aligned_scans, read_result, stored_mask
from SlicerPrepAblation.results.previews import Previews, make_previews, shown_sequences
from SlicerPrepAblation.results.record import Result
from SlicerPrepAblation.storage import file_names


def read_measured(folder: Path, series: Source | None = None) -> tuple[Result, Mask]:
    """Read a case's or a correction's record and mask. Lesions that an older record lacks are measured now.

    `series` is the scan that the mask lies on, by which they are placed if the result has kept no scans.
    """
    result = read_result(folder)
    return with_lesions(folder, result, mask := stored_mask(folder, result), series), mask


def with_lesions(folder: Path, result: Result, mask: Mask, series: Source | None = None) -> Result:
    """Complete the record in `folder` as `read_measured` does, for a caller that has read it and its mask."""
    if result.lesions is not None and all(lesion.volumes_ml for lesion in result.lesions):
        return result
    anatomy = anatomy_of(folder, result, mask, series)
    lesions = measure(mask, result.inputs, result.coverage, anatomy).lesions
    return result.model_copy(update={"lesions": lesions, "atlas": anatomy and anatomy.fit})


def case_folder_of(folder: Path, result: Result) -> Path:
    """The folder that has the scans of the result in `folder`: that itself, or the case's if it is a correction's."""
    folder = folder.resolve()
    if result.correction and folder.parent.name == file_names.CORRECTIONS:
        with suppress(InputError):  # A correction may have been copied elsewhere, even among another case's.
            if read_result(folder.parents[1]).fingerprints == result.fingerprints:
                return folder.parents[1]
    return folder


def fitted_anatomy(previews: Previews, brain: sitk.Image | None, mask: Mask) -> Anatomy | None:
    """Fit the atlas to a case. There is no anatomy without a brain mask, or if the atlas doesn't fit."""
    scans = list(previews.values())
    fit = fit_atlas(scans, brain, mask) if scans and brain is not None else None
    return Anatomy(fit, lambda: scans, mask) if fit else None


def anatomy_of(folder: Path, result: Result, mask: Mask | None = None, series: Source | None = None) -> Anatomy | None:
    """The anatomy of the case or correction in `folder`. `mask` is its mask, if the caller has read that already."""
    case = case_folder_of(folder, result)
    if case != folder.resolve():
        with suppress(InputError):
            mask = stored_mask(case, read_result(case))
    mask = mask or stored_mask(folder, result)

    def previews() -> Previews:
        if stored := _stored_previews(case, result):
            return stored
        return make_previews(state) if (state := saved_scans(case, result, series)) else {}

    if result.atlas:
        return Anatomy(result.atlas, lambda: list(previews().values()), mask)
    return fitted_anatomy(previews(), stored_brain(case), mask)


def saved_scans(case: Path, result: Result, series: Source | None = None) -> CaseState | None:
    """Read the aligned scans in a case's folder, or else its previews, or else `series`, with any brain mask."""
    images = dict(aligned_scans(case, result)) or _stored_previews(case, result)
    if not (images := images or ({result.mask_grid: series.read()} if series else {})):
        return None
    state = CaseState(images)
    if (brain := stored_brain(case)) is not None:
        state.set_brain(state.grid.sample(brain, nearest=True) > 0)
    return state


def stored_brain(case: Path) -> sitk.Image | None:
    """Read the brain mask in a case's folder, if it has one."""
    return ImageFile(path).read() if (path := case / file_names.BRAIN_MASK).is_file() else None


def _stored_previews(case: Path, result: Result) -> Previews:
    paths = {sequence: case / file_names.preview(sequence) for sequence in shown_sequences(result.inputs)}
    return {sequence: ImageFile(path).read() for sequence, path in paths.items() if path.is_file()}
