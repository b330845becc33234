"""Keeping a patient's name and birth date out of the text that we repeat from a header."""

import functools
import re
import unicodedata

_MONTHS = ("jan", "feb", "m[aä]r", "apr", "ma[yi]", "jun", "jul", "aug", "sep", "o[ck]t", "nov", "de[cz]")
_SPELT_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ß": "ss", "ø": "oe", "å": "aa", "æ": "ae"})


def redacted(text: str, name: str, birth_date: str) -> str:
    """`text` without any part of the name or the date (YYYYMMDD), in their usual spellings."""
    pattern = _pattern(name, birth_date)
    return re.sub(pattern, "[removed]", text, flags=re.IGNORECASE) if pattern else text


@functools.lru_cache(maxsize=16)
def _pattern(name: str, birth_date: str) -> str:
    name = name.lower()
    unaccented = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    parts = set(re.findall(r"[^\W\d_]{2,}", f"{name} {name.translate(_SPELT_OUT)} {unaccented}"))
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
