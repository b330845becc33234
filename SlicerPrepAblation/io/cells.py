"""Keeping spreadsheets from running the text in a table's cell as a formula."""

import re

_FORMULA = r"'*[=+\-@\t\r]"


def escape_cell(value: object) -> object:
    """Put an apostrophe in front of text that a spreadsheet would take for a formula."""
    return f"'{value}" if isinstance(value, str) and re.match(_FORMULA, value) else value


def unescape_cell(cell: str) -> str:
    """Trim a cell's text, and remove the apostrophe that `escape_cell` added."""
    cell = cell.strip().rstrip("\0")
    return cell[1:] if re.match(f"'{_FORMULA}", cell) else cell
