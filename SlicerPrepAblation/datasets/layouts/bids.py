"""File names and folders of the Brain Imaging Data Structure."""

import re
from contextlib import suppress
from pathlib import Path

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.sequences import Sequence, sequence_called
from SlicerPrepAblation.datasets.layouts.names import MaskCertainty, ParsedName, is_word
from SlicerPrepAblation.datasets.layouts.sidecars import protocol_in, sidecar_of
from SlicerPrepAblation.datasets.patients import NO_VALUE
from SlicerPrepAblation.io.descriptions import described_contrast, described_kind, describes_water_image
from SlicerPrepAblation.io.tables import read_table
from SlicerPrepAblation.io.volumes import image_stem

DESCRIPTION = "dataset_description.json"
_NAME = re.compile(r"(sub-[a-zA-Z0-9]+(?:_ses-[a-zA-Z0-9]+)?)((?:_[a-z]+-[a-zA-Z0-9+]+)*)_([a-zA-Z0-9]+)")
_SUFFIXES = {"T1w": Sequence.T1, "T2w": Sequence.T2, "FLAIR": Sequence.FLAIR}
_MASK_SUFFIXES = ("seg", "dseg", "mask", "roi")
_LESION = r".*(lesion|tumou?r).*|l"
_DRAWN_BY_HAND = r"labels?|masks?|manual.*|ground.?truth|(lesion|tumou?r).?(masks?|seg\w*)"


def is_wanted(parts: tuple[str, ...]) -> bool:
    """Whether a data set's file, given by its path from the root, is a raw anatomical scan or a mask drawn by hand."""
    if parts[0] == "derivatives" and len(parts) > 2:
        parsed = _NAME.fullmatch(image_stem(Path(parts[-1])) or "")
        return bool(parsed and parsed[3] in _MASK_SUFFIXES and is_word(parts[1], _DRAWN_BY_HAND))
    return parts[0].startswith("sub-") and "anat" in parts


def acquisition_time(image: Path) -> str:
    """Return when an image was taken, as its subject's table of sessions or scans or its sidecar says, or nothing."""
    stem = image_stem(image) or ""
    if (name := _NAME.fullmatch(stem)) and len(image.parents) > 2:
        subject, _, session = name[1].partition("_")
        tables = {
            image.parents[2] / f"{subject}_sessions.tsv": ("session_id", session),
            image.parents[1] / f"{name[1]}_scans.tsv": ("filename", f"{image.parent.name}/{image.name}"),
        }
        for table, (key, value) in tables.items():
            with suppress(InputError):  # A table with one column has no times.
                for row in read_table(table, str, key).values() if table.is_file() else ():
                    if row[key] == value and row.get("acq_time", "").casefold() not in NO_VALUE:
                        return row["acq_time"]
    with suppress(InputError):  # Outside BIDS, a JSON file need not be a sidecar.
        return str(sidecar_of(image).get("AcquisitionDateTime") or "") if stem else ""
    return ""


def read_name(path: Path) -> ParsedName | None:
    """Parse a BIDS file name and its sidecar. Returns `None` if the name is not a BIDS name."""
    name = _NAME.fullmatch(image_stem(path) or "")
    if not name or not (name[3] in _SUFFIXES or path.parent.name == "anat"):
        return None
    owner, entities = name[1], dict(re.findall(r"_([a-z]+)-([^_]+)", name[2]))
    if name[3] in _MASK_SUFFIXES:
        what = entities.get("label") or entities.get("desc")
        is_reference = is_word(what, _LESION) if what else name[3] == "seg"
        if is_reference:
            return ParsedName(owner, mask=MaskCertainty.STATED)
        return ParsedName(owner, kind="a mask of something else")
    if not (sequence := _SUFFIXES.get(name[3]) or sequence_called(name[3])):
        return ParsedName(owner)

    protocol = protocol_in(sidecar_of(path))
    labels = " ".join(re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", entities.get(key, "")) for key in ("acq", "rec", "bp"))
    is_part = entities.get("part", "mag") != "mag" or "inv" in entities
    if kind := "not the magnitude image" if is_part else protocol.other_kind or described_kind(labels):
        return ParsedName(owner, kind=kind)
    if sequence == Sequence.T1:
        if agent := entities.get("ce"):
            said = {False not in described_contrast(agent) and agent.casefold() not in ("no", "none")}
        else:
            said = described_contrast(labels) or described_contrast(protocol.words) or {bool(protocol.contrast_given)}
        sequence = Sequence.T1CE if said == {True} else Sequence.T1
    rank = bool(entities.keys() & {"space", "desc"}) + describes_water_image(labels)
    return ParsedName(owner, sequence, spelling=sequence, rank=rank)
