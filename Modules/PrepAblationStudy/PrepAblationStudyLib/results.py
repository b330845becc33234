"""Reads a finished experiment's folder for the panel."""

import csv
import json
import math
from collections import defaultdict
from pathlib import Path

from slicer.i18n import tr as _

from SlicerPrepAblation.bridge.schemes import scheme_covering
from SlicerPrepAblation.core.errors import InputError
from SlicerPrepAblation.io.cells import unescape_cell
from SlicerPrepAblation.storage import file_names

FORMAT_VERSION = 1
_TEXT_COLUMNS = ("case", "patient", "group", "arm", "seed", "region", "outcome", "failure", "verdict")


class Results:
    """An experiment's record, its scores for each case, and its comparisons of arms."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            self.record = json.loads((folder / file_names.STUDY).read_bytes())
            if self.record["format_version"] != FORMAT_VERSION:
                raise InputError(_("This experiment was run by a later release. Upgrade PrepAblation."))
            self.scores, self.comparisons = (
                _rows(folder / name) for name in (file_names.SCORES, file_names.COMPARISON_TABLE)
            )
            self.regions = list(dict.fromkeys(row["region"] for row in self.comparisons))
            self.scheme = scheme_covering(self.regions, self.record)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                _("This experiment's tables are missing or were edited. Run it again to rewrite them.")
            ) from error
        self.baseline: str = self.record["baseline"]
        self.arms: list[str] = list(self.record["arms"])

    def dice(self, region: str) -> dict[str, dict[str, float]]:
        """By case and arm, the Dice of the mask that is kept: the first seed's."""
        found: dict[str, dict[str, float]] = defaultdict(dict)
        for row in self.scores:
            if row["region"] == region:
                found[row["case"]].setdefault(row["arm"], row["dice"])
        return found


def _rows(path: Path) -> list[dict]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [
            {
                name: unescape_cell(cell) if name in _TEXT_COLUMNS else float(cell or math.nan)
                for name, cell in row.items()
            }
            for row in csv.DictReader(file)
        ]
