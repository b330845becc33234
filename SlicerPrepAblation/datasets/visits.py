"""Gathering cases into patients, and putting each patient's visits in order of time."""

import datetime
import itertools
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

from SlicerPrepAblation.core.errors import InputError, about
from SlicerPrepAblation.core.text import letters_of
from SlicerPrepAblation.datasets.cases import Case
from SlicerPrepAblation.datasets.dates import date_cell, read_date
from SlicerPrepAblation.datasets.layouts.bids import acquisition_time
from SlicerPrepAblation.datasets.patients import is_a_visit, spelling_key
from SlicerPrepAblation.storage.digests import digest

if TYPE_CHECKING:
    from SlicerPrepAblation.io.dicom.headers import Instance
    from SlicerPrepAblation.io.dicom.series import Series

# The DICOM identity of a header with no ID, name or birth date.
NOBODY = digest(["", "", ""])
UNNAMED = "patient"
_LABEL_HEADING = "(visit|session|ses|timepoint|tp)(id|no|number|name|label)?"
_FIRST = r"baseline|base|bl|pre(op(erative)?)?|before|initial|primary|test"
_LATER = r"fu|followup|post(op(erative)?)?|after|recurren(t|ce)|retest|rescan"
_DAYS = {"d|days?": 1, "w|wks?|weeks?": 7, "m|mos?|months?": 30.4, "y|yrs?|years?": 365.25}


@dataclass(frozen=True)
class DatedCase:
    """A case as one of a patient's visits. `moment` is `None` if only its name tells where it comes."""

    case: Case
    moment: datetime.datetime | None

    @property
    def date(self) -> datetime.date | None:
        return self.moment and self.moment.date()


def by_patient(cases: list[Case], *, same_patient: bool = False) -> dict[str, list[Case]]:
    """Group cases under the name that the user gave their patient, or else under a digest of the DICOM identity.

    With `same_patient`, the DICOM studies that the user gave no such name are all one patient's.
    """
    identities = sorted(header.visit.patient for header in map(_header, cases) if header)
    names: dict[str, str] = {}
    groups: dict[str, list[Case]] = {}
    for case in cases:
        header = _header(case)
        # A study whose series had to be recognised came from no table, and has the header's ID as its `patient`.
        if header and (case.reasons.keys() >= case.scans.keys() or "patient" not in case.columns):
            name = f"patient-{(identities[0] if same_patient else header.visit.patient)[:8]}"
        else:
            name = UNNAMED if "patient" not in case.columns and is_a_visit(case.name) else case.patient
        groups.setdefault(names.setdefault(spelling_key(name), name), []).append(case)
    return groups


def check_one_identity(cases: list[Case]) -> None:
    """Refuse cases whose DICOM headers name different people."""
    named = {h.visit.patient: case.name for case in cases if (h := _header(case)) and h.visit.patient != NOBODY}
    if len(named) > 1:
        first, second, *_ = named.values()
        raise InputError(
            f"{first} and {second} are of different people: their DICOM headers differ in patient ID, name or birth "
            "date. Correct the table, or add --same-patient if they are one person's."
        )


def in_order_of_time(cases: list[Case], cohort: Iterable[Case] = ()) -> tuple[list[DatedCase], list[str]]:
    """Sort one patient's cases by date, or by name if none has a date. Returns them with any warnings.

    The dates of the whole `cohort` settle whether a table puts the day or the month first.
    """
    column = [date_cell(case.columns) for case in (*cases, *cohort)]
    visits = []
    for case in cases:
        with about(case.name):
            visits.append(DatedCase(case, _moment(case, column)))
    if not any(visit.moment for visit in visits):
        ordered = _by_name(visits, "have no dates", "Give a table with the columns case, patient and date.")
        order = ", ".join(visit.case.name for visit in ordered)
        return ordered, [f"The visits have no dates, so their order is taken from their names: {order}."]
    if undated := [visit.case.name for visit in visits if not visit.moment]:
        raise InputError(f"{undated[0]} has no date, and other visits have. Give it one in a table's column 'date'.")

    ordered = []
    warnings = [
        f"{visit.case.name} is dated {visit.date} in the table and {header.visit.date} in DICOM. The table's date is "
        "used: check it, and the order of the visits."
        for visit in visits
        if (header := _header(visit.case)) and header.visit.date not in ("", f"{visit.moment:%Y%m%d}")
    ]
    for day, group in itertools.groupby(sorted(visits, key=lambda visit: str(visit.moment)), lambda visit: visit.date):
        same_day = list(group)
        if len(same_day) > 1:
            times = {visit.moment.time() for visit in same_day if visit.moment} - {datetime.time()}
            if not (is_timed := len(times) == len(same_day)):
                advice = f"Leave one out, or give a table with their times, as in {day} 14:30."
                same_day = _by_name(same_day, f"are both of {day}", advice)
            warnings.append(
                f"{' and '.join(visit.case.name for visit in same_day)} are of the same day, and are taken in this "
                f"order by their {'times' if is_timed else 'names'}."
            )
        ordered += same_day
    return ordered, warnings


def _header(case: Case) -> "Instance | None":
    """The header of one of a case's images, if they are DICOM."""
    for source in (*case.scans.values(), *(other.source for other in case.others)):
        with suppress(InputError):
            if source.visit:
                return cast("Series", source).first
    return None


def _moment(case: Case, column: list[str]) -> datetime.datetime | None:
    """When a case was scanned, by its table, its DICOM header, its BIDS files or a date in its name."""
    header = _header(case)
    stated = read_date(cell, column) if (cell := date_cell(case.columns)) else None
    if header:
        with suppress(ValueError):
            clock = re.sub(r"\D", "", header.acquired.partition(".")[0]).ljust(6, "0")
            scanned = datetime.datetime.strptime(f"{header.visit.date} {clock}", "%Y%m%d %H%M%S")
            return scanned if stated in (None, datetime.datetime.combine(scanned, datetime.time())) else stated
    if stated or header:
        return stated
    if text := next(filter(None, (acquisition_time(source.address()[0]) for source in case.scans.values())), ""):
        return read_date(text)
    if in_name := re.search(r"(?<!\d)(19|20)\d\d(-?)\d\d\2\d\d(?!\d)", _label(case)):
        with suppress(InputError):
            return read_date(in_name[0])
    return None


def _label(case: Case) -> str:
    """What a table's column of visits says of a case, or else the part of its name that is not the patient's."""
    cells = (cell for heading, cell in case.columns.items() if re.fullmatch(_LABEL_HEADING, letters_of(heading)))
    return next(filter(None, cells), "") or case.name.removeprefix(case.patient) or case.name


def _by_name(visits: list[DatedCase], fault: str, advice: str) -> list[DatedCase]:
    """Sort visits whose names leave no doubt of their order, as `ses-2` and `ses-10` or `before` and `after` do."""
    ranks = {visit.case.name: _rank(_label(visit.case)) for visit in visits}
    for (one, first), (other, second) in itertools.combinations(ranks.items(), 2):
        if not first or not second or first == second or (first[0] and second[0] and first[0] != second[0]):
            raise InputError(f"{one} and {other} {fault}, and their names don't tell which came first. {advice}")
    return sorted(visits, key=lambda visit: ranks[visit.case.name] or ("", 0))


def _rank(label: str) -> tuple[str, float] | None:
    """Return the kind of count that a visit's label makes, and its number in that. The first visit is of no kind."""
    text = re.sub(r"^ses(sion)?(?=.)", "", re.sub(r"[\W_]+", "", label.casefold()))
    if re.fullmatch(_FIRST, text):
        return "", 0
    if not (parts := re.fullmatch(r"(\D*)(\d+)(\D*)", text)) or re.search(r"\d\D+\d", label):
        return ("later", 1) if re.fullmatch(_LATER, text) else None
    words, number = parts[1] + parts[3], int(parts[2])
    days = next((days for pattern, days in _DAYS.items() if re.fullmatch(pattern, words)), None)
    return ("days", number * days) if days else ("later" if re.fullmatch(_LATER, words) else f"#{words}", number)
