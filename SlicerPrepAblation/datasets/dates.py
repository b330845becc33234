"""The dates of visits, as people and spreadsheets write them."""

import datetime
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.core.text import letters_of
from SlicerPrepAblation.datasets.patients import NO_VALUE

_EVENT = "(visit|study|scan|exam(ination)?|mri?|imaging|session|acq(uisition)?)"
_HEADING = f"{_EVENT}*(date(time)?|datum|fecha)|dateof{_EVENT}+|acqtime"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TIME = re.compile(r"[T ,]+(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)? ?([ap]m)?(?:Z|[+-]\d\d:?\d\d)?$", re.IGNORECASE)
_YEAR = r"((?:19|20)\d\d)"
_HOW_TO_WRITE = "Write the dates year first, as in 2024-03-31."

# The moments that a text can mean, by the order in which it is read: "day first", "month first" or "".
Readings = dict[str, datetime.datetime]


def date_cell(columns: Mapping[str, str]) -> str:
    """Return the first cell of a table's row that stands under a heading such as `date` and is not empty."""
    cells = (cell for heading, cell in columns.items() if re.fullmatch(_HEADING, letters_of(heading)))
    return next((cell for cell in cells if cell.casefold() not in NO_VALUE), "")


def with_date(columns: Mapping[str, str], date: datetime.date | None) -> dict[str, str]:
    """Return a table's row with this date, year first, in place of any that it has."""
    others = {heading: cell for heading, cell in columns.items() if not re.fullmatch(_HEADING, letters_of(heading))}
    return others | {"date": date.isoformat() if date else ""}


def read_date(text: str, others: Iterable[str] = ()) -> datetime.datetime:
    """Read a date with any time of day. One such as 03/04/2024 is read as the `others` in its column have to be."""
    found = _readings(text)
    if not found:
        raise InputError(f"'{text[:40]}' can't be read as a date. {_HOW_TO_WRITE}")
    if len(set(found.values())) == 1:
        return next(iter(found.values()))
    orders = {order for own in map(_readings, others) if len(own) == 1 for order in own if order}
    if len(orders) != 1:
        meanings = " or ".join(f"{one.day} {one:%B}" for one in found.values())
        raise InputError(f"the date {text} may be {meanings}. {_HOW_TO_WRITE}")
    return found[orders.pop()]


def _readings(text: str) -> Readings:
    clock = [0, 0, 0]
    if time := _TIME.search(text := text.strip()):
        text, clock = text[: time.start()], [int(part or 0) for part in time.groups()[:3]]
        if time[4]:
            clock[0] = clock[0] % 12 + 12 * (time[4].casefold() == "pm")
    found = {}
    for order, (year, month, day) in _fields(text).items():
        with suppress(ValueError):
            found[order] = datetime.datetime(int(year), int(month), int(day), clock[0], clock[1], clock[2])
    return found


def _fields(text: str) -> dict[str, tuple[str | int, ...]]:
    """The year, month and day in each order that a text without a time can be read in."""
    if parts := re.fullmatch(rf"{_YEAR}[-/.](\d\d?)[-/.](\d\d?)", text) or re.fullmatch(rf"{_YEAR}(\d\d)(\d\d)", text):
        return {"": parts.groups()}
    if parts := re.fullmatch(rf"(\d\d?)([-/.]) ?(\d\d?)\2 ?{_YEAR}", text):
        first, separator, second, year = parts.groups()
        if separator == ".":  # Where dates are written with dots, the day comes first.
            return {"": (year, second, first)}
        return {"day first": (year, second, first), "month first": (year, first, second)}
    words = re.findall(r"\d+|[^\W\d]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text.casefold()))
    months = [_MONTHS.index(word[:3]) + 1 for word in words if word[:3] in _MONTHS]
    numbers = sorted(filter(str.isdecimal, words), key=len)
    if len(words) == 3 and len(months) == 1 and len(numbers) == 2 and re.fullmatch(_YEAR, numbers[1]):
        return {"": (numbers[1], months[0], numbers[0])}
    return {}
