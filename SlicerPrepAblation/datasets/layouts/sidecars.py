"""The JSON files that dcm2niix writes beside its images, which hold what the DICOM headers said."""

import json
import re
from collections import defaultdict
from pathlib import Path

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.datasets.layouts.names import SEPARATORS, ParsedName
from SlicerPrepAblation.io.dicom.protocol import Candidate, Protocol, names_an_agent
from SlicerPrepAblation.io.volumes import ImageFile, image_stem
from SlicerPrepAblation.storage.digests import digest

# Further forms of an image, which have no sidecar of their own.
_RESLICED = r"(_(Eq|Tilt|Crop)(_\d+)?|_ROI\d+)+$"
_POSTFIXES = r"(_(e\d+|ph|phMag|real|imaginary|i\d{5}|t\d{3,}|c\d+|MoCo|ADC))*"
_UID = r"\d+(?:\.\d+){5,}"
_IDENTITY = ("PatientID", "PatientName", "PatientBirthDate", "StudyInstanceUID")


def read_json(path: Path) -> dict:
    """Read a file that must hold a JSON object."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path.name} is not a valid JSON object ({error}). Correct it.") from error


def sidecar_of(image: Path) -> dict:
    """Read an image's sidecar. The result is empty if there is none."""
    path = image.with_name(f"{_stem(image)}.json")
    return read_json(path) if path.is_file() else {}


def protocol_in(sidecar: dict, words: str = "") -> Protocol:
    """The acquisition that a sidecar describes, with `words` added to its series description."""

    def ms(key: str) -> float:
        return 1000 * seconds if isinstance(seconds := sidecar.get(key), int | float) else 0

    def terms(key: str) -> frozenset[str]:
        value = sidecar.get(key) or []
        return frozenset(
            str(one).upper() for one in (value if isinstance(value, list) else re.split(r"[\\_]", str(value)))
        )

    agent = str(sidecar.get("ContrastBolusAgent") or sidecar.get("ContrastBolusIngredient") or "")
    return Protocol(
        modality=str(sidecar.get("Modality") or "MR"),
        words=f"{sidecar.get('SeriesDescription') or sidecar.get('ProtocolName') or ''} {words}".strip(),
        body_part=str(sidecar.get("BodyPartExamined") or sidecar.get("BodyPart") or ""),
        image_type=terms("ImageType") | terms("ComplexImageComponent"),
        technique=terms("ScanningSequence"),
        repetition_ms=ms("RepetitionTime") or ms("RepetitionTimeExcitation"),
        echo_ms=ms("EchoTime"),
        inversion_ms=ms("InversionTime"),
        contrast_given=names_an_agent(agent) or None,
    )


def read_converted(named: dict[Path, ParsedName]) -> dict[Path, ParsedName]:
    """Tell what a folder's files are from their sidecars. A file that someone has renamed goes by its name."""
    parsed_names, converted = {}, {}
    for path, parsed in named.items():
        try:
            sidecar = sidecar_of(path)
        except InputError:  # Outside BIDS, a JSON file need not be a sidecar.
            continue
        if parsed.mask is not None or not sidecar.keys() & {"SeriesDescription", "ProtocolName", "EchoTime"}:
            continue
        parts = _around_description(_stem(path), sidecar)
        if parts or not parsed.sequence or parsed.rest:
            converted[path] = sidecar, parts
        elif kind := protocol_in(sidecar).other_kind:
            parsed_names[path] = ParsedName(parsed.owner, kind=kind)

    is_numbered = all(re.search(_number(sidecar), _stem(path)) for path, (sidecar, _) in converted.items())
    visits = {path: _visit(sidecar) for path, (sidecar, _) in converted.items()}
    forms = defaultdict(list)
    for path in converted:
        forms[_stem(path)].append(path)
    # A UID that no two series have in their names is the series' own, and not that of a study.
    uids = {(uid, one.get("SeriesNumber")) for p, (one, _) in converted.items() for uid in re.findall(_UID, _stem(p))}
    are_of_series = len(dict(uids)) == len(uids) > 1
    for path, (sidecar, parts) in converted.items():
        before, after = parts or ("", f"_{_stem(path)}")
        words = after if parts or "SeriesDescription" not in sidecar else ""
        rest = re.sub(rf"{_POSTFIXES}((?<=\d)[a-z])?$", "", after)
        owner = f"{before}\0{rest}"
        if are_of_series:
            owner = re.sub(_UID, "", owner)
        if is_numbered:
            owner = re.sub(rf"(?s)(.*){_number(sidecar)}", r"\1", owner)
        others = (word for word in re.split(r"[\0_]", owner) if word.strip(SEPARATORS))
        visit = [visits[path]] if len(set(visits.values())) > 1 else []
        owner = "_".join([*others, *visit]).strip(SEPARATORS)
        kind = _kind(path, forms[_stem(path)])
        parsed_names[path] = ParsedName(owner, kind=kind, candidate=None if kind else _candidate(path, sidecar, words))
    return parsed_names


def is_equidistant_copy(path: Path) -> bool:
    """Whether dcm2niix interpolated the file from unevenly spaced slices."""
    return bool(re.search(r"_Eq_\d+$", image_stem(path) or ""))


def _stem(path: Path) -> str:
    return re.sub(_RESLICED, "", image_stem(path) or "")


def _kind(path: Path, forms: list[Path]) -> str:
    if any(map(is_equidistant_copy, forms)):
        return "" if is_equidistant_copy(path) else "a stack of unevenly spaced slices"
    is_resliced = _stem(path) != image_stem(path)
    return "a cropped or resliced copy" if is_resliced and len(forms) > 1 else ""


def _around_description(stem: str, sidecar: dict) -> tuple[str, str] | None:
    """What a name has before and after the series' description, which dcm2niix spells with underscores."""
    texts = [str(sidecar.get(key) or "") for key in ("SeriesDescription", "ProtocolName")]
    for text in sorted(texts, key=len, reverse=True):
        if words := re.findall(r"[A-Za-z0-9]+", text):
            description = r"[\W_]*".join(words)
            if found := re.fullmatch(rf"(|.*[\W_]){description}[a-z]?(|[\W_].*)", stem):
                return found[1], found[2]
    return None


def _number(sidecar: dict) -> str:
    """A pattern for the series' number in a name."""
    return rf"(?<![A-Za-z0-9])(?i:s|se|series|scan)?0*{re.escape(str(sidecar.get('SeriesNumber')))}[a-z]?(?=\b|_)"


def _visit(sidecar: dict) -> str:
    """A digest of what the sidecar says of the patient and the day; by default, dcm2niix leaves all that out."""
    return digest([*(sidecar.get(key) for key in _IDENTITY), str(sidecar.get("AcquisitionDateTime", ""))[:10]])[:8]


def _candidate(path: Path, sidecar: dict, words: str) -> Candidate:
    number = sidecar.get("SeriesNumber")
    time = ":".join(part.zfill(2) for part in re.findall(r"\d+", str(sidecar.get("AcquisitionTime") or ""))[:3])
    protocol = protocol_in(sidecar, re.sub(r"(?<![A-Za-z0-9])\d+[a-z]?\b", "", words.replace("_", " ")))
    if isinstance(number, int):
        return Candidate(ImageFile(path), protocol, f"{number} {time}", number, time, time)
    return Candidate(ImageFile(path), protocol, acquired=time, started=time)
