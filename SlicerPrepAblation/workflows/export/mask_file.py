"""Exporting a mask file as a DICOM SEG of the series that it was drawn on."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from SlicerPrepAblation.core.errors import InputError, about
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.masks import Mask, check_inside
from SlicerPrepAblation.core.sequences import Sequence
from SlicerPrepAblation.datasets import references
from SlicerPrepAblation.io.mask_formats.dicom_seg import write_seg
from SlicerPrepAblation.io.mask_formats.stamps import stamps_in
from SlicerPrepAblation.io.volumes import Source, image_stem
from SlicerPrepAblation.results.mask_origin import check_fit, result_beside
from SlicerPrepAblation.results.record import Result
from SlicerPrepAblation.results.source_series import NamedSeries, check_not_moved
from SlicerPrepAblation.storage.atomic import check_absent, replacing
from SlicerPrepAblation.storage.digests import has_digest
from SlicerPrepAblation.workflows.export.own_segments import mask_as_named


def export_seg(
    address: Path, series: str, output: Path, labels: str = "", *, same_scan: bool = False
) -> tuple[Source, list[str]]:
    """Write the SEG of the mask at `address`, and return the series that it refers to, and any warnings.

    `series` is the address of one, or a folder with one study. With `same_scan` the user vouches for a mask that
    has no stamp.
    """
    check_absent(output)
    file, named = references.mask_file(address), NamedSeries(series)
    result = result_beside(file) if file.is_file() else None
    is_untouched = result is not None and has_digest(file, result.files.get(file.name))
    mask = _read(address, labels, named.first, result)

    source, stamps, warnings = None, stamps_in(file), list(mask.warnings)
    for stamp in stamps:
        source = named.with_signature(stamp.signature)
    if result and not stamps and (is_untouched or not same_scan):
        source = named.segmented_as(result.inputs[result.mask_grid])
    is_known, source = source is not None, source or named.first
    if is_untouched:
        check_not_moved(mask, source)
    check_inside(mask, source.grid(), source.description)
    if not (same_scan or image_stem(file) is None or (is_known and _shares_voxels(mask.grid, source.grid()))):
        with about(f"The mask {file.name}"):
            warnings += check_fit(mask, source.grid(), named.study_images())

    sequences = stamps[0].sequences if stamps else result.inputs if result and is_known else tuple(Sequence)
    with replacing(output) as draft:
        correction = (result.correction.number if result.correction else 0) if result and is_untouched else None
        write_seg(mask, source, draft, sequences, correction=correction, stamp=stamps[0].text if stamps else "")
    return source, warnings


def _read(address: Path, labels: str, series: Source, result: Result | None) -> Mask:
    """Read a mask in the label scheme of the result beside it. Without one, users' own segments keep their names."""
    file = references.mask_file(address)
    if result:
        own_labels = result.labels if file.name in result.files else ""
        return references.read_mask(address, labels or own_labels, series, scheme=result.scheme)
    # In a mask of ours, a word such as "core" is the user's name for a segment, and no synonym of a built-in one.
    if file == address and not labels and stamps_in(file):
        with about(f"the mask {file.name}"):
            if mask := mask_as_named(file, "", series):
                return mask
    try:
        return references.read_mask(address, labels, series)
    except InputError:
        with suppress(InputError):
            if file == address and (mask := mask_as_named(file, labels, series)):
                return mask
        raise


def _shares_voxels(part: Grid, whole: Grid) -> bool:
    """Tell whether one grid's voxels are among another's, as those of a cropped mask are among its scan's."""
    if sorted(part.size) == sorted(whole.size):
        return part.coincides_with(whole)
    ijk = whole.indices(part.positions_mm(np.eye(4, 3) * part.size))
    return bool(np.abs(ijk - ijk.round()).max() < 0.1)
