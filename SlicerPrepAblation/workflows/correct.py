"""The work of `correct`: keeping a person's correction beside the automatic mask that it began as."""

import itertools
from pathlib import Path

import numpy as np

from SlicerPrepAblation.core.clicks import Click
from SlicerPrepAblation.core.errors import InputError, about
from SlicerPrepAblation.core.grid import bounding_box
from SlicerPrepAblation.core.label_conventions import own_convention
from SlicerPrepAblation.core.label_schemes import WITH_CAVITY, WT
from SlicerPrepAblation.core.labels import LabelScheme
from SlicerPrepAblation.core.masks import Mask, check_inside
from SlicerPrepAblation.core.shapes import outline
from SlicerPrepAblation.datasets import references
from SlicerPrepAblation.evaluation.measurements import measure
from SlicerPrepAblation.io.mask_formats.stamps import stamps_in
from SlicerPrepAblation.io.volumes import ImageFile, Source
from SlicerPrepAblation.results.click_table import read_clicks, write_clicks
from SlicerPrepAblation.results.files import (
    aligned_scans,
    bound_warnings,
    check_not_replaced,
    now,
    read_result,
    stored_mask,
    write_masks,
    write_record,
)
from SlicerPrepAblation.results.mask_origin import (
    check_correction,
    check_not_from_another_result,
    check_stamps,
    series_of,
)
from SlicerPrepAblation.results.measured import anatomy_of
from SlicerPrepAblation.results.record import Correction, Result
from SlicerPrepAblation.results.source_series import NamedSeries
from SlicerPrepAblation.storage import file_names
from SlicerPrepAblation.storage.digests import has_digest
from SlicerPrepAblation.storage.output_folder import numbered_folder
from SlicerPrepAblation.workflows.clicks import apply_clicks

MIN_SHARED_OUTLINE = 0.7


def save_correction(
    case_folder: Path,
    mask_file: Path | None = None,
    *,
    click_table: Path | None = None,
    model: str = "",
    are_clicks_in_mask: bool = False,
    labels: str = "",
    seconds: float | None = None,
    series: str = "",
    mask_only: bool = False,
    same_scan: bool = False,
) -> tuple[Path, Result]:
    """Write the corrected mask's files to the next `corrections/NNN` of a result folder, and return it.

    The clicks of `click_table` are applied to `mask_file`, or else to the automatic mask, by the click network of
    `model` or of the result's own. They spare a mask's edits by hand. With `are_clicks_in_mask` they are only recorded.

    Unless `mask_only` leaves them for later, there is a report, and a DICOM SEG if `series` is the scan's address.
    With `same_scan` the user vouches for a mask that has no stamp.
    """
    original = read_result(case_folder)
    if original.correction:
        raise InputError(f"{case_folder} holds a correction. Give the case's folder, which has the automatic mask.")
    automatic = stored_mask(case_folder, original)
    named = NamedSeries(series) if series else None
    mask, warnings = automatic, list[str]()
    if mask_file:
        file = references.mask_file(mask_file)
        labels = labels or _usual_labels(file, automatic.scheme)
        mask = _corrected_mask(mask_file, labels, automatic, named.first if named else None)
        with about(f"{original.case}: the mask {file.name}"):
            if not check_stamps(stamps_in(file), original) and not same_scan:
                check_not_from_another_result(file, original)
                scans = itertools.chain(aligned_scans(case_folder, original), named.study_images() if named else ())
                warnings = check_correction(mask, automatic, scans)
    elif not click_table:
        raise InputError("Give a corrected MASK, a table of --clicks, or both.")
    with about(original.case):
        source = series_of(original, automatic, named) if named else None
        clicks = read_clicks(click_table, mask.scheme, mask.grid) if click_table else {}
    if clicks and not are_clicks_in_mask:
        painted = mask.labels != automatic.labels if _is_edit_of(mask, automatic) else None
        mask, notices = apply_clicks(case_folder, original, mask, clicks, painted, model)
        warnings += notices
    nifti = case_folder / file_names.MASK
    like = ImageFile(nifti) if has_digest(nifti, original.files[nifti.name]) else None

    with numbered_folder(case_folder / file_names.CORRECTIONS) as (folder, draft):
        anatomy = anatomy_of(case_folder, original, automatic)
        measurements = measure(mask, original.inputs, original.coverage, anatomy)
        warnings += [*bound_warnings(measurements), *write_masks(mask, original.stamp, draft, like)]
        if WT in original.model.left_out and WT not in measurements.not_assessable:
            warnings.append("The whole tumour was drawn without a T2 or FLAIR, so its volume may be far off.")
        if clicks:
            write_clicks(clicks.values(), draft / file_names.CLICK_TABLE)
        changes = {
            **dict(measurements),
            "labels": own_convention(mask.scheme).name,
            "atlas": anatomy and anatomy.fit,
            "confidence": None,
            "needs_review": False,
            "correction": _changes(automatic, mask, int(folder.name), seconds, list(clicks.values())),
            "mask_warnings": tuple(warnings),
            "created": now(),
        }
        result = original.model_copy(update=changes)
        if not mask_only:
            from SlicerPrepAblation.workflows import report  # noqa: PLC0415 (slow to import)

            if source:
                warnings += report.write_dicom_seg(mask, original.stamp, draft, source, int(folder.name))
                result = result.model_copy(update={"mask_warnings": tuple(warnings)})
            report.write_report_from_saved_scans(result, mask, draft, case_folder, source)
        check_not_replaced(case_folder, original)  # From here on, the drafted files keep `segment` from replacing it.
        result = write_record(result, draft)
    return folder, result


def _is_edit_of(mask: Mask, automatic: Mask) -> bool:
    """Tell a mask that began as the automatic one, and so shares much of its outline, from one made elsewhere."""
    if not automatic.labels.any():
        return False
    box = bounding_box(automatic.labels, 1)
    edge = outline(automatic.labels[box] > 0)
    return bool(outline(mask.labels[box] > 0)[edge].mean() >= MIN_SHARED_OUTLINE)


def _usual_labels(file: Path, scheme: LabelScheme) -> str:
    """The convention of a correction that states none. Only in a NIfTI file of our own is 4 known to be a cavity."""
    is_ours = ".nii" in file.name.lower() and file.is_file() and stamps_in(file)
    return own_convention(WITH_CAVITY.get(scheme, scheme) if is_ours else scheme).name


def _corrected_mask(path: Path, labels: str, automatic: Mask, series: Source | None) -> Mask:
    """Read a mask onto the automatic one's grid and into its label scheme, which gains a cavity if one was drawn."""
    mask = references.read_mask(path, labels, series, scheme=automatic.scheme)
    with about(path.name):
        mask = mask.as_edit_of(automatic.scheme)
    check_inside(mask, automatic.grid, "the scan")
    ignored = None if mask.ignored is None else automatic.grid.sample(mask.grid.image(mask.ignored), nearest=True) > 0
    return Mask(mask.on(automatic.grid).labels, automatic.grid, mask.scheme, ignored)


def _changes(automatic: Mask, corrected: Mask, number: int, seconds: float | None, clicks: list[Click]) -> Correction:
    before, after = automatic.in_scheme(corrected.scheme).regions(), corrected.regions()
    return Correction(
        number=number,
        seconds=seconds,
        voxels_added={region: int(np.count_nonzero(after[region] & ~before[region])) for region in before},
        voxels_removed={region: int(np.count_nonzero(before[region] & ~after[region])) for region in before},
        clicks=tuple(clicks),
    )
