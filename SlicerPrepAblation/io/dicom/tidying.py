"""Cleaning a scan's header for a new DICOM object to copy, as archives and anonymisers leave invalid values."""

from pathlib import Path

import pydicom
from pydicom import config, datadict, valuerep
from pydicom.multival import MultiValue

UTF_8 = "ISO_IR 192"

# These must be present, if only empty, and anonymisers often remove them.
_MAY_BE_EMPTY = (
    "PatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "ReferringPhysicianName",
    "StudyID",
    "StudyDate",
    "StudyTime",
)
# An archive files the new object by the first three, and the last two are not copied.
_KEPT = ("PatientID", "PatientName", "AccessionNumber", "ImageType", "SpecificCharacterSet")
_TERMS = {
    "PatientSex": ("M", "F", "O"),
    "PatientIdentityRemoved": ("YES", "NO"),
    "LossyImageCompression": ("00", "01"),
}
_PARSERS = {"DA": valuerep.DA, "TM": valuerep.TM, "DT": valuerep.DT}
_CHECKED = (*_PARSERS, "AS", "CS", "DS", "IS", "LO", "PN", "SH")
# The groups that describe the patient, the study and the request. The others have the image's geometry and pixels.
_DESCRIPTIVE_GROUPS = (0x0008, 0x0010, 0x0012, 0x0032, 0x0038)


def tidy_header(path: Path) -> pydicom.Dataset:
    """Read a header with its text decoded and without malformed optional values. Call this inside `quietly`."""
    header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
    header.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
    for tag in list(header.keys()):
        keyword = datadict.keyword_for_tag(tag)
        is_copied = tag.group in _DESCRIPTIVE_GROUPS or keyword in (*_MAY_BE_EMPTY, *_TERMS)
        if keyword and is_copied and not _is_well_formed(header, keyword):
            del header[tag]
    for keyword in _MAY_BE_EMPTY:
        header.setdefault(keyword, "")
    return header


def _is_well_formed(header: pydicom.Dataset, keyword: str) -> bool:
    try:
        element = header[keyword]
        for item in element.value if element.VR == "SQ" else ():
            item.decode()
        if element.is_empty or element.VR not in _CHECKED or keyword in _KEPT:
            return True
        if element.VM > 1 and datadict.dictionary_VM(keyword) == "1":
            return False
        for text in map(str, element.value if isinstance(element.value, MultiValue) else [element.value]):
            valuerep.validate_value(element.VR, text, config.RAISE)
            _PARSERS.get(element.VR, str)(text)
    except (ValueError, TypeError, OverflowError):
        return False
    return keyword not in _TERMS or element.value in _TERMS[keyword]
