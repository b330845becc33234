"""Who a DICOM series is of, for the reports that are asked to say so."""

import re

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.io.dicom.attributes import read_attributes
from SlicerPrepAblation.io.dicom.headers import quietly
from SlicerPrepAblation.io.dicom.series import Series
from SlicerPrepAblation.io.volumes import Source


def patient_of(series: Source) -> tuple[str, str, str]:
    """Read the name as `Family, Given`, the ID, and the birth date as `1961-04-23`. What is missing is empty."""
    with quietly():
        header = read_attributes(series.frames[0].path) if isinstance(series, Series) else None
        if header is None:
            raise InputError(f"{series.description} is not DICOM, so it names no patient. Give the DICOM series.")
        name, patient_id, born = (str(header.get(f"Patient{key}") or "").strip() for key in ("Name", "ID", "BirthDate"))
    spellings = dict.fromkeys(filter(None, map(_in_reading_order, name.split("="))))
    return " / ".join(spellings), patient_id, re.sub(r"^(\d{4})\.?(\d\d)\.?(\d\d)$", r"\1-\2-\3", born)


def _in_reading_order(name: str) -> str:
    family, given, middle, prefix, suffix, *_ = (part.strip() for part in (name + "^^^^").split("^"))
    return ", ".join(filter(None, (family, " ".join(filter(None, (prefix, given, middle))), suffix)))
