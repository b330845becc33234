"""Which cases are one patient's, as far as names and columns tell."""

import re
import unicodedata
from collections.abc import Iterable

from SlicerPrepAblation.core.text import letters_of

NO_VALUE = ("", "na", "n/a", "#n/a", "nan", "none", "null", "unknown", "-", "?")

_PERSON = (
    "(?:study|anon|anonymi[sz]ed|unique)?"
    "(?:patient(?:en|e)?|subject|participant|person|individual|proband|pa[cz]iente|pat|pt|subj|sub|пациента?|患者)"
)
_NUMBER = "(?:id|ids|no|nr|num|number|nummer|code|key|identifier|uid|index|idx|pseudonym|номер|番号)"
# Best first. A name comes last, as two patients may share one.
_HEADINGS = (
    "patient(id)?",
    f"{_PERSON}{_NUMBER}*|{_NUMBER}(of|de|du|del)?{_PERSON}",
    f"(patient)?mrn|pid|(medicalrecord|hospital|nhs){_NUMBER}+|pseudonym",
    f"{_PERSON}s?(full)?name",
)
_SPAN = "day|week|wk|month|year"
_VISIT = (
    rf"(?:(?:visit|ses|session|timepoint|time|tp|{_SPAN}|fu|follow[ _-]?up|exam|scan|run|[vt])[ _-]?\d+[a-z]?"
    rf"|\d+[ _-]?(?:[dwmy]|(?:{_SPAN}|mo|yr)s?)|[mw]\d\d?|mr_d\d+"
    r"|baseline|bl|fu|follow[ _-]?up|(?:pre|post)(?:[ _-]?op)?|(?:re)?(?:test|scan)|before|after"
    r"|initial|primary|recurren(?:t|ce)|(?:19|20)\d\d-?(?:0[1-9]|1[0-2])-?(?:0[1-9]|[12]\d|3[01]))"
)
_NAMES_OF_VISITS = re.compile(
    r"(sub-[a-z0-9]+)_(?:ses|run|acq)-.*|(BraTS-[A-Z-]+-\d+)-\d+|(UPENN-GBM-\d+)_\d\d"
    rf"|(.*?\d[a-z]?)[ _./(-]+{_VISIT}(?:[ _./()-]+(?:{_VISIT}|\d+))*\)?|(.*?\d)(?:visit|tp|v)\d+",
    re.IGNORECASE,
)
# What follows such a name tells patients apart, as in `site1_M07`.
_NAMES_OF_GROUPS = re.compile(
    r"(.*[^a-z])?(site|cent(er|re)|scanner|cohort|group|batch|fold)[ _-]?\d\d?", re.IGNORECASE
)


def patient_in(case_name: str) -> str:
    """Remove the visit from a case's name: `sub-01_ses-2` and `P7_followup` become `sub-01` and `P7`."""
    found = _NAMES_OF_VISITS.fullmatch(case_name)
    patient = found[found.lastindex or 0] if found else case_name
    return case_name if _NAMES_OF_GROUPS.fullmatch(patient) else patient


def is_a_visit(name: str) -> bool:
    """Whether a name says only which visit it is, as `baseline` and `month 6` do."""
    return bool(re.fullmatch(_VISIT, name, re.IGNORECASE))


def patient_column(headings: Iterable[str]) -> str | None:
    """Choose the heading of the column that best tells each row's patient, if any does."""
    letters = {heading: letters_of(heading) for heading in headings}
    return next((h for pattern in _HEADINGS for h, own in letters.items() if re.fullmatch(pattern, own)), None)


def holds_names(heading: str) -> bool:
    """Whether a column of patients holds their names, which must not be repeated."""
    return "name" in heading.casefold()


def spelling_key(patient: str) -> str:
    """A text that is equal for the ways in which people and spreadsheets write one ID, such as `P-007` and `p7`."""
    text = unicodedata.normalize("NFKC", patient).casefold()
    parts = re.findall(r"\d+|[^\W\d_]+", re.sub(r"^(\d+)\.0$", r"\1", text))
    return " ".join(part.lstrip("0") or "0" for part in parts) or text
