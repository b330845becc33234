"""Files and folders that are named by a series' number and description, such as `5 t1_mprage` and `Ax_T1_2`."""

import re
from collections import Counter, defaultdict
from pathlib import Path

from SlicerPrepAblation.datasets.layouts.names import PROCESSING, TECHNIQUES, ParsedName, read_names, without_ending
from SlicerPrepAblation.io.descriptions import T1_TECHNIQUES, says
from SlicerPrepAblation.io.dicom.protocol import Candidate, Protocol
from SlicerPrepAblation.io.volumes import ImageFile, image_stem

# A study may have a sequence in each plane. A folder with more of it holds several patients.
MAX_REPEATS = 3
_IN_FRONT = r"(?P<number>\d{1,4})[-_. ]+(?P<words>.+)"
_AT_THE_END = r"(?P<words>.+?)[-_ ]+(?P<number>\d{1,4})"
_SCANNERS_WORDS = rf"(?!(mri?|image|img|scan|nii|w|weighted)\b)({TECHNIQUES})|{T1_TECHNIQUES}|dark fluid"
_OF_A_DESCRIPTION = rf"{TECHNIQUES}|{PROCESSING}|head|\+c|o(ax|sag|cor)"
_NOTE = "The numbers in the files' names were taken for the series of one study, and not for patients or visits."


def read_numbered(named: dict[Path, ParsedName]) -> dict[Path, ParsedName]:
    """Parse a folder's scans as the series of one study, if that is what the numbers in their names count."""
    scans = {path: parsed for path, parsed in named.items() if parsed.is_scan}
    masks = [parsed for parsed in named.values() if parsed.mask is not None]
    if any(one.candidate for one in scans.values()) or any((one.owner + one.rest).isdecimal() for one in masks):
        return {}
    for pattern in (_IN_FRONT, _AT_THE_END):
        if names := _as_series([image_stem(path) or "" for path in scans], pattern):
            return {
                path: ParsedName(
                    without_ending(read_names([name["words"]])[0].owner, _OF_A_DESCRIPTION),
                    candidate=Candidate(ImageFile(path), Protocol(words=name["words"]), number=int(name["number"])),
                    note=_NOTE,
                )
                for path, name in zip(scans, names, strict=True)
            }
    return {}


def without_series_numbers(places: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Remove series numbers from folders' paths, as from `2-T1_MPRAGE` beside `4-FLAIR`."""
    siblings = defaultdict(set)
    for place in places:
        for depth, name in enumerate(place):
            if re.fullmatch(_IN_FRONT, name) and read_names([name])[0].is_scan:
                siblings[place[:depth]].add(name)
    plain = {
        (*parent, name[0]): name["words"]
        for parent, names in siblings.items()
        for name in _as_series(list(names), _IN_FRONT)
    }
    return [tuple(plain.get(place[: depth + 1], name) for depth, name in enumerate(place)) for place in places]


def _as_series(names: list[str], pattern: str) -> list[re.Match[str]]:
    """Split names into a number and words. Returns nothing if the numbers may as well count patients or visits."""
    found = [match for name in names if (match := re.fullmatch(pattern, name))]
    if len({int(match["number"]) for match in found}) < len(names):
        return []
    uses = Counter(read_names([match["words"]])[0].sequence for match in found)
    if len(uses) < 2 or max(uses.values()) > MAX_REPEATS:
        return []
    is_one_of_each = len(uses) == len(found) > 2
    return found if is_one_of_each or any(says(match["words"], _SCANNERS_WORDS) for match in found) else []
