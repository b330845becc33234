"""Keeping a patient's name, birth date and numbers out of the text that we repeat from a header."""

import functools
import re
from collections.abc import Iterable

from SlicerPrepAblation.core.text import without_accents

_MONTHS = ("jan", "feb", "m[aä]r", "apr", "ma[yi]", "jun", "jul", "aug", "sep", "o[ck]t", "nov", "de[cz]")
_SPELT_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ß": "ss", "ø": "oe", "å": "aa", "æ": "ae"})
# Anything shorter, such as the "1" or "T2" of a small study, identifies nobody and is common in descriptions.
_MIN_IDENTIFIER = 4


def redacted(text: str, name: str, birth_date: str, identifiers: Iterable[str] = ()) -> str:
    """Remove the identifiers, the name's parts and the birth date (YYYYMMDD) from `text`, in their usual spellings."""
    for pattern in (*map(_identifier_pattern, sorted(identifiers, key=len, reverse=True)), _pattern(name, birth_date)):
        if pattern:
            text = re.sub(pattern, "[removed]", text, flags=re.IGNORECASE)
    return text


@functools.lru_cache(maxsize=16)
def _identifier_pattern(identifier: str) -> str:
    """A pattern for an identifier with any punctuation, and for its number with or without leading zeros."""
    whole = "".join(filter(str.isalnum, identifier))
    numbers = [number.lstrip("0") for number in re.findall(r"\d+(?:[\W_]\d+)*", identifier)]
    numbers += [number.lstrip("0") for number in re.findall(r"\d+", identifier)]
    patterns = [r"[\W_]{0,2}".join(whole)] if len(whole) >= _MIN_IDENTIFIER else []
    for digits in ("".join(filter(str.isdigit, number)) for number in numbers):
        if len(digits) > _MIN_IDENTIFIER:
            patterns.append("0*" + r"[\W_]{0,2}".join(digits))
    return "|".join(patterns)


@functools.lru_cache(maxsize=16)
def _pattern(name: str, birth_date: str) -> str:
    name = name.lower()
    parts = set(re.findall(r"[^\W\d_]{2,}", f"{name} {name.translate(_SPELT_OUT)} {without_accents(name)}"))
    # A short name counts only as a whole word, or Li would be found in "oblique".
    patterns = [
        part if len(part) > 3 or not part.isascii() else f"(?<![a-z]){part}(?![a-z])"
        for part in sorted(parts, key=len, reverse=True)
    ]
    if born := re.fullmatch(r"(\d\d)(\d\d)(0[1-9]|1[0-2])(\d\d)", birth_date):
        year, day = f"({born[1]})?{born[2]}", f"0?{int(born[4])}"
        month = f"(0?{int(born[3])}|{_MONTHS[int(born[3]) - 1]}[a-z]*)"
        patterns += [
            r"[\W_]{0,2}".join(order) for order in ((year, month, day), (day, month, year), (month, day, year))
        ]
    return "|".join(patterns)
