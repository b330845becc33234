"""The scan that a mask was drawn on."""

from pathlib import Path

from SlicerPrepAblation.data.addresses import Addresses
from SlicerPrepAblation.data.inputs import find_cases
from SlicerPrepAblation.data.masks import Mask
from SlicerPrepAblation.data.sequences import reference_sequence
from SlicerPrepAblation.data.volumes import Source
from SlicerPrepAblation.errors import InputError


def find_series(address: str) -> Source:
    if Path(address).is_dir():
        studies = find_cases(Path(address))
        if len(studies) == 1 and studies[0].scans:
            return studies[0].scans[reference_sequence(studies[0].scans)]
    return Addresses(Path()).source(address)


def check_same_scan(mask: Mask, series: Source) -> None:
    """Our masks have their scan's grid, so any other series is the wrong one, or the scan had been moved."""
    if not mask.grid.coincides_with(series.grid()):
        raise InputError(
            f"the mask was not made on {series.description} as it lies in DICOM. "
            "Name the series that was segmented, and segment it without moving or resampling it."
        )
