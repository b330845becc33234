"""Text that a spreadsheet would take for a formula is written behind an apostrophe."""

import re

_FORMULA = r"'*[=+\-@\t\r]"


def guarded(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and re.match(_FORMULA, value) else value


def unguarded(cell: str) -> str:
    cell = cell.strip().rstrip("\0")
    return cell[1:] if re.match(f"'{_FORMULA}", cell) else cell
