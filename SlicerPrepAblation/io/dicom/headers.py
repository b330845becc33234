"""The attributes of a DICOM image that the product uses, alike for classic and enhanced multi-frame files."""

import functools
import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pydicom
from pydicom.multival import MultiValue

from SlicerPrepAblation.io.dicom.attributes import Attributes, read_attributes
from SlicerPrepAblation.io.dicom.protocol import Protocol, names_an_agent
from SlicerPrepAblation.io.dicom.redaction import redacted
from SlicerPrepAblation.io.volumes import Visit
from SlicerPrepAblation.storage.digests import digest

_NOT_SCANS = ("SEG", "RTDOSE", "RTSTRUCT", "SR", "PR", "KO", "DOC", "REG")
_GE_COMPONENTS = {1: "PHASE", 2: "REAL", 3: "IMAGINARY"}
_GROUPS = (
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelMeasuresSequence",
    "PixelValueTransformationSequence",
    "MRTimingAndRelatedParametersSequence",
    "MREchoSequence",
    "MRModifierSequence",
    "MRImageFrameTypeSequence",
    "ContrastBolusUsageSequence",
)


@dataclass(frozen=True, slots=True)
class Frame:
    """One slice. Geometry that the header lacks is an empty tuple."""

    path: Path
    index: int
    shape: tuple[int, int]
    position_mm: tuple[float, ...]
    orientation: tuple[float, ...]
    pixel_mm: tuple[float, ...]
    thickness_mm: float
    rescale: tuple[float, float]
    protocol: Protocol


@dataclass(frozen=True, slots=True)
class Instance:
    """One image file. `description` and `patient_id` are free of the patient's name and birth date."""

    visit: Visit
    patient_id: str
    study_uid: str
    series_uid: str
    series_number: str
    description: str
    acquired: str
    started: str
    is_grey: bool
    frames: tuple[Frame, ...]


@contextmanager
def quietly() -> Iterator[None]:
    """Silence pydicom and highdicom, whose complaints about a header quote it, patient's name included."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)


def read_instance(path: Path) -> Instance | None:
    """Read a file's header, or return `None` if it holds no DICOM scan. A damaged one raises whatever pydicom does."""
    if (header := read_attributes(path)) is None or _text(header, "Modality") in _NOT_SCANS:
        return None
    kind = header.get("SOPClassUID") or header.get("MediaStorageSOPClassUID")
    if "Image" not in kind.name and header.get("Rows") is None:
        return None
    if (series_uid := header.get("SeriesInstanceUID")) is None:
        raise ValueError("The header ends before its Series Instance UID")

    shared = _unpacked(header.get("SharedFunctionalGroupsSequence") or [])
    per_frame = [_unpacked([groups]) for groups in header.get("PerFrameFunctionalGroupsSequence") or []] or [[]]
    frames = tuple(_frame(path, index, [*own, *shared, header]) for index, own in enumerate(per_frame))
    patient_id = _text(header, "PatientID")
    return Instance(
        visit=visit_of(header),
        patient_id=patient_id if _redacted(patient_id, header) == patient_id else "",
        study_uid=_text(header, "StudyInstanceUID"),
        series_uid=str(series_uid),
        series_number=_text(header, "SeriesNumber"),
        description=_redacted(frames[0].protocol.words, header, _identifiers(header)),
        acquired=_text(header, "SeriesTime") or _text(header, "AcquisitionTime"),
        started=_text(header, "AcquisitionTime") or _text(header, "AcquisitionDateTime")[8:],
        is_grey=_text(header, "PhotometricInterpretation") == "MONOCHROME2",
        frames=frames,
    )


def visit_of(header: Attributes | pydicom.Dataset) -> Visit:
    """The study date of a header, and a digest of its patient's ID, name and birth date."""
    return _visit(*(_text(header, key) for key in ("PatientID", "PatientName", "PatientBirthDate", "StudyDate")))


@functools.lru_cache(maxsize=16)
def _visit(patient_id: str, name: str, birth_date: str, study_date: str) -> Visit:
    patient = digest([patient_id, name.casefold().strip("^ "), birth_date])
    return Visit(patient, re.sub(r"\D", "", study_date)[:8])


def _unpacked(functional_groups: list[Attributes]) -> list[Attributes]:
    """The first item of each functional group that `_frame` looks in."""
    return [items[0] for groups in functional_groups for name in _GROUPS if (items := groups.get(name))]


def _frame(path: Path, index: int, places: list[Attributes]) -> Frame:
    """Describe one frame. `places` are its own functional groups, the shared ones and last the file's header."""
    header = places[-1]

    def values(*keywords: str) -> list[Any]:
        """The first of the attributes that the frame, the shared groups or the file's top level has."""
        for keyword in keywords:
            for place in places:
                if (value := place.get(keyword)) is not None and not (isinstance(value, str) and not value):
                    return list(value) if isinstance(value, MultiValue | list) else [value]
        return []

    def numbers(*keywords: str) -> tuple[float, ...]:
        return tuple(map(float, values(*keywords)))

    def number(*keywords: str) -> float:
        return (*numbers(*keywords), 0.0)[0]

    technique = {*values("ScanningSequence")}
    technique |= {{"SPIN": "SE", "GRADIENT": "GR"}.get(pulse, "") for pulse in values("EchoPulseSequence")}
    flags = {"IR": "InversionRecovery", "EP": "EchoPlanarPulseSequence"}
    technique |= {term for term, keyword in flags.items() if values(keyword) == ["YES"]}
    image_type = values("FrameType", "ImageType") + values("AcquisitionContrast") + values("ComplexImageComponent")
    if values("AngioFlag") == ["Y"]:
        image_type.append("ANGIO")
    image_type += _ge_component(header)

    administered, agent = values("ContrastBolusAgentAdministered"), _text(header, "ContrastBolusAgent")
    named = names_an_agent(agent) or bool(header.get("ContrastBolusAgentSequence"))
    protocol = Protocol(
        modality=_text(header, "Modality"),
        words=_text(header, "SeriesDescription") or _text(header, "ProtocolName"),
        body_part=_text(header, "BodyPartExamined"),
        image_type=frozenset(str(term).upper() for term in image_type),
        technique=frozenset(technique),
        repetition_ms=number("RepetitionTime"),
        echo_ms=number("EffectiveEchoTime", "EchoTime"),
        inversion_ms=number("InversionTimes", "InversionTime"),
        contrast_given=administered == ["YES"] if administered else named or None,
    )
    return Frame(
        path=path,
        index=index,
        shape=(int(header.get("Rows")), int(header.get("Columns"))),
        position_mm=numbers("ImagePositionPatient"),
        orientation=numbers("ImageOrientationPatient"),
        pixel_mm=numbers("PixelSpacing"),
        thickness_mm=abs(number("SpacingBetweenSlices")) or number("SliceThickness"),
        rescale=(number("RescaleSlope") or 1.0, number("RescaleIntercept")),
        protocol=protocol,
    )


def _ge_component(header: Attributes) -> list[str]:
    """The Image Type term for a GE phase, real or imaginary image, which only a private tag marks."""
    if (value := header.get(0x0043102F)) is None or not _text(header, "Manufacturer").upper().startswith("GE"):
        return []
    code = int.from_bytes(value[:2], "little") if isinstance(value, bytes) else value
    return [term for number, term in _GE_COMPONENTS.items() if code == number]


def _text(header: Attributes | pydicom.Dataset, keyword: str) -> str:
    value = header.get(keyword)
    return "" if value is None else str(value).strip()


def _identifiers(header: Attributes) -> tuple[str, ...]:
    others = header.get("OtherPatientIDs") or []
    holders = [header, *(header.get("OtherPatientIDsSequence") or [])]
    listed = [others] if isinstance(others, str) else others
    return (*(_text(holder, "PatientID") for holder in holders), *listed, _text(header, "AccessionNumber"))


def _redacted(text: str, header: Attributes, identifiers: tuple[str, ...] = ()) -> str:
    return redacted(text, _text(header, "PatientName"), _text(header, "PatientBirthDate"), identifiers)
