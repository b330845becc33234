"""CSV and XLSX tables, as people save them."""

import csv
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from SlicerPrepAblation.core.errors import InputError, InputWarning
from SlicerPrepAblation.core.limits import MAX_TABLE_BYTES, MAX_TABLE_CELLS
from SlicerPrepAblation.io.cells import escape_cell, unescape_cell
from SlicerPrepAblation.storage.atomic import replacing

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
# No Western language has such a run of letters outside ASCII, but Cyrillic, Greek or Japanese read as one does.
_NOT_WESTERN = r"[^\x00-\x7f]{4}"
_SEPARATORS = ",;\t|"
_HOW_TO_SAVE = "it as 'CSV UTF-8' or as XLSX."

Rows = list[list[str]]
Tables = dict[str, list[dict]]


class NoHeaderError(InputError):
    """A table has no header row with the column that was asked for."""


def read_table(path: Path, column_name: Callable[[str], str], key: str) -> dict[int, dict[str, str]]:
    """Read the non-empty rows below a table's header, by their row number in the file.

    The header is the first row in which `column_name` turns one cell of several into `key`. That also
    settles the separator and the sheet, and passes over any title.
    """
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"it is larger than the limit of {MAX_TABLE_BYTES >> 20} MB. Split it.")
    is_workbook = path.suffix.lower() == ".xlsx"
    found = []
    for rows in _sheets(path) if is_workbook else _splittings(path):
        for at, row in enumerate(rows):
            if len(list(filter(None, row))) > 1 and key in map(column_name, row):
                found.append((at, rows))
                break
    if not found:
        raise NoHeaderError(f"it has no header row with a '{key}' column and at least one other. Add one.")
    if is_workbook and len(found) > 1:
        raise InputError(f"{len(found)} of its sheets have a '{key}' column. Save the one to use on its own.")
    at, rows = min(found, key=lambda candidate: (candidate[0], -len(candidate[1][candidate[0]])))
    if not is_workbook and rows[-1]:  # The empty line that `_splittings` adds was swallowed.
        raise InputError(f"row {len(rows)} opens a quote that is never closed. Remove or close it.")
    header = [column_name(cell) for cell in rows[at]]
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"two of its columns both mean '{repeated[0]}'. Remove or rename one.")

    records = {}
    for number, row in enumerate(rows[at + 1 :], at + 2):
        if any(row[len(header) :]):
            raise InputError(f"row {number} has more cells than the header. Put quotes around cells with a separator.")
        record = {name: row[column] if column < len(row) else "" for column, name in enumerate(header) if name}
        if any(record.values()) and row != rows[at]:
            records[number] = record
    return records


def write_table(path: Path, columns: list[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write a CSV table, whole or not at all."""
    with replacing(path) as draft:
        draft.write_bytes(table_bytes(columns, rows))


def table_bytes(columns: list[str], rows: Iterable[Mapping[str, object]]) -> bytes:
    """Make a CSV file in which no text can be taken for a formula. `read_table` gives the same text back."""
    text = io.StringIO(newline="")
    writer = csv.writer(text)
    writer.writerow(map(escape_cell, columns))
    writer.writerows([escape_cell(row.get(column)) for column in columns] for row in rows)
    return text.getvalue().encode("utf-8-sig", errors="replace")


def _text_of(path: Path) -> str:
    """Decode a text file in UTF-8, UTF-16 or Windows-1252."""
    with suppress(UnicodeDecodeError):
        if "\0" not in (plain := path.read_bytes().decode("utf-8-sig")):
            return plain
    import charset_normalizer  # noqa: PLC0415 (slow, and UTF-8 doesn't need it)

    readings = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1)
    # The library's own favourite can be Windows-1252 for a short text in UTF-8.
    text = min(readings, key=lambda reading: reading.encoding == "cp1252", default=None)
    if text is None or (text.encoding == "cp1252" and re.search(_NOT_WESTERN, str(text))):
        raise InputError(f"its encoding is none of UTF-8, UTF-16 and Windows-1252. Save {_HOW_TO_SAVE}")
    if text.encoding == "cp1252":  # Such a file doesn't say which code page it is in.
        letters = [letter for letter in dict.fromkeys(str(text)) if not letter.isascii()]
        warnings.warn(
            f"{path.name} is not in UTF-8, so its encoding was taken to be Windows-1252, with the letters "
            f"{' '.join(letters[:8])}. If it should have others, its text is garbled: save {_HOW_TO_SAVE}",
            InputWarning,
            stacklevel=1,
        )
    return str(text)


def _splittings(path: Path) -> Iterator[Rows]:
    """The file's rows as each of the possible separators splits them."""
    text = _text_of(path)
    for separator in _SEPARATORS:
        lines = io.StringIO(f"{text}\n\n", newline="")
        try:
            yield [
                list(map(unescape_cell, row)) for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)
            ]
        except csv.Error as error:
            raise InputError(f"it is not a CSV table ({error}). Look for a quote that is not closed.") from error


def _sheets(path: Path) -> list[Rows]:
    import openpyxl  # noqa: PLC0415 (slow, and only workbooks need it)

    too_large = InputError(f"it holds more than the limit of {MAX_TABLE_CELLS:,} cells. Save the table on its own.")
    sheets: list[Rows] = []
    cells = 0
    try:
        with path.open("rb") as file:
            if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > 10 * MAX_TABLE_BYTES:
                raise too_large
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()
                sheets.append([])
                for row in sheet.iter_rows():
                    if (cells := cells + len(row) + 1) > MAX_TABLE_CELLS:
                        raise too_large
                    sheets[-1].append([unescape_cell(_as_shown(cell.value, cell.number_format)) for cell in row])
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise InputError("it is damaged or not an XLSX workbook. Open it and save it again.") from error
    return sheets


def _as_shown(value: object, number_format: str | None) -> str:
    """A cell's text as the spreadsheet shows it, so that 7 in the format 000 is the case 007."""
    if isinstance(value, int | float) and not isinstance(value, bool) and value == int(value):
        return str(int(value)).zfill(len(number_format) if number_format and not number_format.strip("0") else 0)
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else str(value)
