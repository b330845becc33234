"""Telling which of a cohort table's further columns hold scans of other sequences, such as ADC, SWI or PD."""

import re
from collections.abc import Collection
from pathlib import Path

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.sequences import Sequence, common_other_called
from SlicerPrepAblation.datasets.addresses import AddressResolver
from SlicerPrepAblation.io.descriptions import described_sequence
from SlicerPrepAblation.io.volumes import image_stem

_OF_A_MASK = r"seg|mask|label|truth|pred|roi|rater|reader|contour|lesion|tumou?r|change|(?<![a-z])gt(?![a-z])"


def other_sequence_columns(rows: Collection[dict[str, str]], addresses: AddressResolver) -> dict[str, Sequence]:
    """Return the sequence of each column that holds neither a standard sequence nor a mask, by its heading.

    A column counts if it names image files. Under a usual name such as ADC, DICOM folders will do too; a column of
    that name with measurements in it stays an ordinary one.
    """
    found: dict[str, Sequence] = {}
    for heading in next(iter(rows)):
        if not (sequence := _sequence_under(heading)):
            continue
        cells = [row[heading] for row in rows if row[heading]]
        if len(cells) > 1 == len(set(cells)):  # Such as a template, which is no patient's scan.
            continue
        places = {cell.partition("#")[0] for cell in cells} - {""}
        has_files = any(image_stem(Path(place.strip('"'))) is not None for place in places)
        folders = (place for place in places if not re.fullmatch(r"[\d.,]+", place))
        if has_files or (common_other_called(sequence) and any(map(addresses.exists, folders))):
            if sequence in found.values():
                raise InputError(f"two of its columns both mean '{sequence}'. Remove or rename one.")
            found[heading] = sequence
    return found


def without_path_words(heading: str) -> str:
    """Reduce a heading such as `ADC path` or `file_seg` to what it names, in lower case."""
    return re.sub(r"(?<=\w)[ _-]?(path|file|filename|image)$|^(path|file)(?=.)", "", heading.casefold())


def _sequence_under(heading: str) -> Sequence | None:
    bare = without_path_words(heading)
    if common := common_other_called(bare):
        return common
    if re.search(_OF_A_MASK, bare) or described_sequence(heading):  # That may be a standard one, and is in doubt.
        return None
    try:
        sequence = Sequence(bare)
    except ValueError:
        return None
    return None if sequence.is_standard else sequence
