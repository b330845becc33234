"""Reading and writing the files in the folder of a result or of a correction."""

import datetime
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import SimpleITK as sitk

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.masks import Mask
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.core.threads import map_in_threads
from SlicerPrepAblation.datasets.references import read_mask
from SlicerPrepAblation.evaluation.measurements import Lesion, Measurements
from SlicerPrepAblation.io.mask_formats.seg_nrrd import write_seg_nrrd
from SlicerPrepAblation.io.mask_formats.stamps import Stamp
from SlicerPrepAblation.io.tables import write_table
from SlicerPrepAblation.io.volumes import ImageFile, Source, write_image
from SlicerPrepAblation.preprocessing.case_state import CaseState
from SlicerPrepAblation.results.record import Result
from SlicerPrepAblation.results.warnings import LOWER_BOUNDS, unseen_warning
from SlicerPrepAblation.storage import file_names
from SlicerPrepAblation.storage.digests import has_digest
from SlicerPrepAblation.storage.output_folder import digests_in
from SlicerPrepAblation.storage.schema import read_stored, write_stored

_LESION_COLUMNS = [
    *("lesion", "volume_ml", "diameter_mm", "right_mm", "anterior_mm", "superior_mm", "lower_bound"),
    *("side", "lobes", "crosses_midline", "zone", "long_mm", "short_mm", "enhancing_long_mm", "enhancing_short_mm"),
]


def write_masks(mask: Mask, stamp: Stamp, folder: Path, like: Source | None) -> list[str]:
    """Write the mask for Slicer, and as NIfTI that is stored `like` its scan. Returns warnings about the mask."""
    sequences, image = stamp.sequences, mask.image()
    image.SetMetaData("ITK_FileNotes", stamp.text)
    write_image(image, folder / file_names.MASK, like=like)
    write_seg_nrrd(mask, folder / file_names.SEGMENTATION, sequences, stamp.text)
    warnings = list(mask.warnings)
    unseen = mask.not_assessable(sequences)
    return warnings + [unseen_warning(region) for region in mask.scheme.regions if region.key in unseen]


def bound_warnings(measurements: Measurements) -> list[str]:
    """Return a warning if the measurements are only lower bounds."""
    return [LOWER_BOUNDS] if measurements.lower_bounds else []


def read_result(folder: Path) -> Result:
    """Read the `result.json` of a case's or a correction's folder."""
    if not (folder / file_names.RESULT).is_file():
        raise InputError(f"There is no result in {folder}. Give the folder that 'segment' wrote for the case.")
    return read_stored(Result, folder / file_names.RESULT)


def check_not_replaced(folder: Path, result: Result) -> None:
    """Refuse to add to a folder if `segment` has put another result there since `result` was read from it."""
    present = read_result(folder)
    if (present.key, present.created) != (result.key, result.created):
        raise InputError(f"The case in {folder} was segmented again meanwhile. Look at its new mask, and run again.")


def stored_mask(folder: Path, result: Result) -> Mask:
    """Read the mask that was measured, from whichever of its files nobody has saved over."""
    for name in (file_names.SEGMENTATION, file_names.MASK):  # The second is resampled if its scan is sheared.
        if has_digest(folder / name, result.files[name]):
            return read_mask(folder / name, result.labels, scheme=result.scheme).in_scheme(result.scheme)
    raise InputError(
        f"{folder} no longer holds the mask that was measured. Segment the case again, into another folder."
    )


def write_aligned_scans(state: CaseState, folder: Path) -> None:
    """Write each scan's own voxels, with a header that puts them where alignment did."""
    map_in_threads(lambda one: write_image(state.moved_scan(one), folder / file_names.aligned_scan(one)), state.scans)


def aligned_scans(folder: Path, result: Result) -> Iterator[tuple[Sequence, sitk.Image]]:
    """Read, one at a time, the scans that `--save-aligned` left in a case's folder."""
    for sequence in result.inputs:
        if (path := folder / file_names.aligned_scan(sequence)).is_file():
            yield sequence, ImageFile(path).read()


def _lesion_cells(lesion: Lesion) -> Iterator[object]:
    yield from (lesion.volume_ml, lesion.largest_mm, *lesion.centre_ras_mm, "yes" if lesion.is_lower_bound else "no")
    place = lesion.place
    yield from (
        (place.side, "+".join(place.lobes), "yes" if place.crosses_midline else "no", place.zone)
        if place
        else [None] * 4
    )
    for calipers in (lesion.calipers, lesion.enhancing[0].calipers if lesion.enhancing else None):
        yield from (calipers.long_mm, calipers.short_mm) if calipers else (None, None)


def write_record(result: Result, folder: Path, numbers: Iterable[int] | None = None) -> Result:
    """Write the table of lesions, and `result.json` last, with the digests of what the folder then holds.

    The lesions are numbered from 1 in the table, unless they have other `numbers`.
    """
    if result.lesions is not None:
        numbered = zip(numbers or itertools.count(1), result.lesions, strict=False)
        rows = (dict(zip(_LESION_COLUMNS, (number, *_lesion_cells(one)), strict=True)) for number, one in numbered)
        write_table(folder / file_names.LESION_TABLE, _LESION_COLUMNS, rows)
    result = result.model_copy(update={"files": digests_in(folder)})
    write_stored(result, folder / file_names.RESULT)
    return result


def now() -> str:
    """Return the local time as records hold it, in ISO format with its offset."""
    return datetime.datetime.now().astimezone().isoformat(timespec="seconds")
