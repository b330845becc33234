"""A corrected mask as a DICOM SEG of the series that it was drawn on."""

from pathlib import Path

import numpy as np

from SlicerPrepAblation.data.addresses import Addresses
from SlicerPrepAblation.data.dicom.seg import write_seg
from SlicerPrepAblation.data.file_names import MASK, RESULT
from SlicerPrepAblation.data.files import replacing
from SlicerPrepAblation.data.grid import Grid
from SlicerPrepAblation.data.inputs import find_cases
from SlicerPrepAblation.data.masks import Mask
from SlicerPrepAblation.data.references import read_mask
from SlicerPrepAblation.data.sequences import reference_sequence
from SlicerPrepAblation.data.volumes import Source
from SlicerPrepAblation.errors import InputError
from SlicerPrepAblation.reports.result import Result
from SlicerPrepAblation.schema import read_stored

MIN_SHARE_INSIDE = 0.99


def export_seg(mask_file: Path, series: str, output: Path, labels: str = "") -> Source:
    """Write the SEG, and return the series that it refers to.

    `series` is the address of one, or a folder with one study, whose reference sequence is then meant.
    """
    if output.exists():
        raise InputError(f"{output} already exists, and is never overwritten. Choose another --output.")
    source = find_series(series)
    grid = source.grid()
    record = mask_file.with_name(RESULT)
    if not labels and mask_file.name == MASK and record.is_file():
        labels = read_stored(Result, record).labels
    mask = read_mask(mask_file, labels, source.visit)
    check_inside(mask, grid, source.description)
    output.parent.mkdir(parents=True, exist_ok=True)
    with replacing(output) as draft:
        write_seg(mask, source, draft, corrected=True)
    return source


def check_inside(mask: Mask, grid: Grid, name: str) -> None:
    positions = mask.grid.positions_mm(np.argwhere(mask.labels)[:, ::-1])
    if len(positions) and (inside := grid.contains(positions).mean()) < MIN_SHARE_INSIDE:
        raise InputError(f"Only {inside:.0%} of the mask lies inside {name}. Check that it was drawn on that.")


def find_series(address: str) -> Source:
    if Path(address).is_dir():
        studies = find_cases(Path(address))
        if len(studies) == 1 and studies[0].scans:
            return studies[0].scans[reference_sequence(studies[0].scans)]
    return Addresses(Path()).source(address)
