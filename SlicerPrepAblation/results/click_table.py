"""A table of clicks, with the columns `r`, `a`, `s` and `segment`."""

import math
from collections.abc import Iterable
from dataclasses import asdict, fields
from pathlib import Path

from SlicerPrepAblation.core.clicks import BACKGROUND, MAX_CLICKS, Click
from SlicerPrepAblation.core.errors import InputError, about
from SlicerPrepAblation.core.grid import Grid
from SlicerPrepAblation.core.label_conventions import names_a_region, segment_called
from SlicerPrepAblation.core.labels import LabelScheme
from SlicerPrepAblation.core.text import letters_of
from SlicerPrepAblation.io.tables import read_table, write_table

COLUMNS = [field.name for field in fields(Click)]
_SYNONYMS = {"right": "r", "anterior": "a", "superior": "s"}


def read_clicks(path: Path, scheme: LabelScheme, grid: Grid) -> dict[int, Click]:
    """Read the clicks on a mask with this scheme and grid, by their rows. A faulty one is refused."""
    with about(path.name):
        if not path.is_file():
            raise InputError("there is no such file. Check the path.")
        rows = read_table(path, _column_name, "segment")
        if not rows:
            raise InputError("it has no clicks. Add a row for each.")
        if len(rows) > MAX_CLICKS:
            raise InputError(f"it has more than the limit of {MAX_CLICKS:,} clicks. Give fewer.")
        if missing := [name for name in COLUMNS if name not in next(iter(rows.values()))]:
            raise InputError(f"it has no column '{missing[0]}'. Give r, a and s (RAS, in mm) and segment.")
        clicks = {}
        for number, row in rows.items():
            with about(f"row {number}"):
                r, a, s = (_millimetres(row[axis], axis) for axis in "ras")
                clicks[number] = click = Click(r, a, s, _segment_key(row["segment"], scheme))
                if not grid.contains(click.position_mm):
                    raise InputError(
                        f"the point ({r:g}, {a:g}, {s:g}) lies outside the scan. "
                        "Give RAS millimetres, as Slicer's Data Probe shows them."
                    )
    return clicks


def write_clicks(clicks: Iterable[Click], path: Path) -> None:
    """Write clicks as a table that `read_clicks` takes."""
    write_table(path, COLUMNS, map(asdict, clicks))


def _column_name(cell: str) -> str:
    name = letters_of(cell).removesuffix("mm")
    return _SYNONYMS.get(name, name) if name in (*COLUMNS, *_SYNONYMS) else ""


def _millimetres(cell: str, axis: str) -> float:
    try:
        value = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"'{cell[:40]}' in the column '{axis}' is not a number. Give millimetres.")
    return value


def _segment_key(name: str, scheme: LabelScheme) -> str:
    if letters_of(name) == BACKGROUND:
        return BACKGROUND
    try:
        segment = segment_called(name, scheme)
    except InputError:
        segment = None
    # "Whole tumour" is true of several segments, so it can't say which is there.
    is_region = names_a_region(name) and not (
        segment and letters_of(name) in map(letters_of, (segment.key, segment.name))
    )
    if segment is None or segment not in scheme.segments or is_region:
        keys = ", ".join(segment.key for segment in scheme.segments)
        raise InputError(f"'{name[:40]}' is not a segment of this mask. Give one of {keys} or {BACKGROUND}.")
    return segment.key
